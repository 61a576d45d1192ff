package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/knative/instance"
)

// storeChecks say what the manager proves of each store, and what to do about a failure that it has no fix for.
var storeChecks = map[string]struct{ proof, fix string }{
	"postgres": {
		"the manager hears a notification that it sends",
		"start Postgres, or correct the chart's database.url and listenURL; running instances serve meanwhile",
	},
	"redis": {
		"the manager subscribes, publishes and appends to a stream",
		"start Redis 5 or later, or correct the chart's redis.url and its user's rights; " +
			"only the Python API's events need it",
	},
	"s3": {
		"the manager's conditional writes are enforced",
		"start the S3 server, or correct the chart's sandboxes.s3: " +
			"the bucket must exist, and allow conditional writes with this key",
	},
	"registry": {
		"the manager pushes an image to the packages' repository",
		"do as that says, or correct the chart's packages.registry; only new npx and uvx packages need it",
	},
}

func storeFinding(store client.Store) Finding {
	c, known := check(store.Name), storeChecks[store.Name]
	fix := cmp.Or(store.Fix, known.fix, "start it, or correct its chart values")
	switch {
	case store.Error != "":
		return c.fail(store.Error, fix)
	case store.Warning != "":
		return c.warn(store.Warning, fix)
	}
	return c.ok("%s", cmp.Or(known.proof, "it answers the manager"))
}

// api asks the manager about what only it can reach.
func (e exam) api(ctx context.Context, connect func(context.Context) (*client.Client, error)) []Finding {
	const c = check("api")
	var stores []client.Store
	api, err := connect(ctx)
	if err == nil {
		stores, err = api.Stores(ctx)
	}
	if err != nil {
		fix := "do as that says; the stores are checked once the manager answers"
		if client.Unavailable(err) {
			fix = "fix the failures above, and check PILOTLIGHT_URL if it is set; the stores are checked once the manager answers"
		}
		return []Finding{c.fail(err.Error(), fix)}
	}
	findings := []Finding{c.ok("the gateway and the manager answer, and accept the secret")}
	for _, store := range stores {
		findings = append(findings, storeFinding(store))
	}
	findings = append(findings, admission(ctx, api))
	return slices.Concat(findings, e.defaults(ctx, api), failedInstances(ctx, api))
}

func admission(ctx context.Context, api *client.Client) Finding {
	const c = check("admission")
	if err := api.Ready(ctx); err != nil {
		return c.fail(err.Error(), "fix the failures above; if the webhook's configurations or Secrets were deleted, `helm upgrade` restores them")
	}
	return c.ok("the webhook confines and attests new pods")
}

// failedInstances is only a warning, since a tenant's broken server is no fault of the installation.
func failedInstances(ctx context.Context, api *client.Client) []Finding {
	// The checks above name what could keep it from being read.
	all, _ := api.Instances(ctx, client.Filter{Phases: []instance.Phase{instance.Failed, instance.Starting}})
	failed := slices.DeleteFunc(all, func(i client.Instance) bool { return i.Error == "" })
	if len(failed) == 0 {
		return nil
	}
	first := failed[0]
	return []Finding{check("instances").warn(
		fmt.Sprintf("%d fail to start; %s: %s", len(failed), first.Name, first.Error),
		"see `pilotlight instance list --phase failed,starting`, "+
			"and `pilotlight instance logs "+first.ID+" --previous`")}
}

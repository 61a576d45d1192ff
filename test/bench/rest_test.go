//go:build e2e

package bench

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/test/bench/figures"
	"github.com/agentarea/pilotlight/test/harness"
)

const rest = 20 * time.Second

// atRest counts what the installation does while nobody calls it.
func atRest(b *testing.B) {
	reportWrites, reportQueries := countWrites(b), countQueries(b)
	time.Sleep(rest)
	reportQueries()
	reportWrites()
}

// countQueries has Postgres count its work in the whole database, until report is called.
func countQueries(b *testing.B) (report func()) {
	read := func(counter string) float64 {
		const sql = "SELECT (%s)::float8 FROM pg_stat_database WHERE datname = current_database()"
		return stack.SQL(b, fmt.Sprintf(sql, counter)).(float64)
	}
	counters := []struct {
		name, sql, unit string
		before          float64
	}{
		{name: "transactions", sql: "xact_commit + xact_rollback", unit: "a second"},
		{name: "rows_read", sql: "tup_returned", unit: "a second"},
		{name: "rows_written", sql: "tup_inserted + tup_updated + tup_deleted", unit: "a second"},
		{name: "busy", sql: "active_time", unit: "ms a second"},
	}
	for n := range counters {
		counters[n].before = read(counters[n].sql)
	}
	began := time.Now()
	return func() {
		for _, c := range counters {
			rate := (read(c.sql) - c.before) / time.Since(began).Seconds()
			sheet.Reports["postgres_at_rest_"+c.name] = figures.Summarise(samples{rate}, c.unit, nil)
		}
	}
}

// countWrites has the API server count the writes of Pilotlight's service accounts, those that change nothing
// included. Its metrics name no caller, but they do name the FlowSchema that a request matched first.
func countWrites(b *testing.B) (report func()) {
	kinds := []struct {
		name, resource, namespace string
		limit                     *float64
	}{
		{"leases", "leases", "*", nil},
		{"canary", "*", harness.Namespace + "-canary", nil},
		{"other", "*", "*", new(0.0)},
	}
	var names []string
	schemas := stack.Kube.FlowcontrolV1().FlowSchemas()
	for n, kind := range kinds {
		schema, err := schemas.Create(b.Context(), writesSchema(int32(8000+n), kind.resource, kind.namespace), metav1.CreateOptions{})
		must(b, err)
		b.Cleanup(func() { must(b, schemas.Delete(context.Background(), schema.Name, metav1.DeleteOptions{})) })
		names = append(names, schema.Name)
	}
	return func() {
		metrics := stack.Kubectl(b, "get", "--raw=/metrics")
		for n, kind := range kinds {
			var count float64
			const metric = "apiserver_flowcontrol_dispatched_requests_total"
			line := regexp.MustCompile(metric + `\{flow_schema="` + names[n] + `".*\} (\d+)`)
			if found := line.FindStringSubmatch(metrics); found != nil {
				var err error
				count, err = strconv.ParseFloat(found[1], 64)
				must(b, err)
			} else if kind.limit == nil {
				b.Fatalf("no writes of %s were counted, so the count of the others proves nothing", kind.name)
			}
			unit := "in " + rest.String()
			sheet.Reports["writes_at_rest_"+kind.name] = figures.Summarise(samples{count}, unit, kind.limit)
		}
	}
}

func writesSchema(precedence int32, resource, namespace string) *flowcontrolv1.FlowSchema {
	return &flowcontrolv1.FlowSchema{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"},
		Spec: flowcontrolv1.FlowSchemaSpec{
			MatchingPrecedence:         precedence,
			PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: "workload-low"},
			Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
				Subjects: []flowcontrolv1.Subject{{
					Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: "system:serviceaccounts:" + harness.Namespace},
				}},
				ResourceRules: []flowcontrolv1.ResourcePolicyRule{{
					Verbs:     []string{"create", "update", "patch", "delete", "deletecollection"},
					APIGroups: []string{"*"}, Resources: []string{resource}, Namespaces: []string{namespace}, ClusterScope: namespace == "*",
				}},
			}},
		},
	}
}

package door

import (
	"context"
	"errors"
	"time"

	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/internal/fair"
	"github.com/agentarea/pilotlight/knative/store"
)

const (
	// reserveTimeout keeps a slow database from holding up a wake that can do without it.
	reserveTimeout = 2 * time.Second
	// idleTimeout is how long a wake waits for a pod that has just had a call to become idle.
	idleTimeout      = 2 * fair.MinIdle
	idlePollInterval = 250 * time.Millisecond
)

// wake takes a place for the pod of an instance that is asleep, and ends its hibernation.
func (d *Door) wake(ctx context.Context, i *instance.Instance) error {
	ctx = context.WithoutCancel(ctx) // It serves every waiting call.
	_, err, _ := d.wakes.Do(i.ID+" "+string(i.Current().Phase), func() (any, error) {
		for began := time.Now(); ; time.Sleep(idlePollInterval) {
			if err := d.takePlace(ctx, i); !errors.Is(err, store.ErrIdleSoon) || time.Since(began) > idleTimeout {
				return nil, err
			}
		}
	})
	switch {
	case errors.Is(err, store.ErrFull):
		return cannotStart(err.Error())
	case err != nil && i.Hibernated:
		d.log.Warn("cannot restore a hibernated instance", "instance", i.ID, "error", err)
		return cannotStart("it is hibernated, and the database does not answer")
	case err != nil:
		d.log.Warn("waking an instance without counting it against MAX_CONTAINERS", "instance", i.ID, "error", err)
	}
	return nil
}

func (d *Door) takePlace(ctx context.Context, i *instance.Instance) error {
	if !i.Hibernated {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, reserveTimeout)
		defer cancel()
	}
	restored, err := d.store.Wake(ctx, i.ID, d.settings.MaxPods)
	if err == nil && (restored || i.Hibernated) {
		d.instances.Changed(i.ID) // The call must not go by a copy from before, whenever the notification comes.
	}
	return err
}

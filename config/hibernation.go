package config

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	// DefaultMaxServices is the budget of Knative Services in an installation that began with hibernation.
	DefaultMaxServices = 500
	maxServiceBudget   = 1_000_000
	maxHibernationAge  = 365 * 24 * time.Hour
)

// Hibernation decides which sleeping instances give up their cluster objects. With both bounds zero it is off.
type Hibernation struct {
	// MaxServices is the budget of Knative Services.
	MaxServices int
	// Chosen says that the admin has set MaxServices. If not, the release that the installation began with decides.
	Chosen bool
	// After is how long an instance may be unused.
	After time.Duration
}

func (h *Hibernation) settings() []setting {
	return []setting{
		{
			names: names("MAX_KNATIVE_SERVICES"),
			doc: "Above this many Knative Services, the sleeping instances that were unused for longest are " +
				"[hibernated](../hibernation.md). 0 is no budget. Unset, it is " + strconv.Itoa(DefaultMaxServices) +
				", or 0 in an installation that began with the first release.",
			parse: func(value string) (err error) {
				h.Chosen = true
				h.MaxServices, err = integer(0, maxServiceBudget)(value)
				return err
			},
		},
		{
			names: names("HIBERNATE_AFTER"), fallback: "0",
			doc: "Above 0, a sleeping instance is hibernated once it has been unused for this long, " +
				"such as `12h` or `7d`.",
			parse: into(&h.After, hibernationAge),
		},
	}
}

// hibernationAge reads a duration, or a whole number of days such as 7d.
func hibernationAge(value string) (time.Duration, error) {
	if number, inDays := strings.CutSuffix(strings.ToLower(value), "d"); inDays {
		days, err := integer(0, int(maxHibernationAge.Hours()/24))(strings.TrimSpace(number))
		if err != nil {
			return 0, fmt.Errorf("the number of days %w", err)
		}
		return time.Duration(days) * 24 * time.Hour, nil
	}
	return duration(0, maxHibernationAge)(value)
}

package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/mcpwire"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/gateway/upstream"
	"github.com/agentarea/pilotlight/knative/instance"
)

const (
	// A server may have any number of resources, so their list has limits of its own.
	maxResourceBytes = 1 << 20
	resourcesTimeout = 5 * time.Second
	// latestKey is no digest, so no caller's entry has it.
	latestKey = "latest"
)

// Listing is all that a server offers, for a workspace's endpoint. It is shared: do not change it.
type Listing struct {
	Summary
	Resources []json.RawMessage `json:"resources,omitempty"`
	// Problem says which lists are incomplete, and why.
	Problem string    `json:"problem,omitempty"`
	ReadAt  time.Time `json:"read_at"`
}

// resources is the outcome of reading resources/list.
type resources struct {
	Items   []json.RawMessage `json:"items,omitempty"`
	Problem string            `json:"problem,omitempty"`
}

// readResources keeps the pages that came in time and fit.
func (c *reading) readResources(ctx context.Context) (r resources) {
	ctx, cancel := context.WithTimeout(ctx, resourcesTimeout)
	defer cancel()
	apart := &reading{reader: c.reader, conn: c.conn, params: c.params}
	apart.bytes.Store(MaxEntryBytes - maxResourceBytes)
	pages, err := apart.readList(ctx, mcpwire.ResourceList, true)
	for _, page := range pages {
		r.Items = append(r.Items, page.items(mcpwire.ResourceList)...)
	}
	if errors.Is(err, errTooLarge) {
		err = fmt.Errorf("the list exceeds %d MiB", maxResourceBytes>>20)
	}
	if err != nil {
		r.Problem = mcpwire.ResourceList.Method + ": " + err.Error()
	}
	return r
}

func newListing(summary Summary, leftOut string, r resources) *Listing {
	problem := strings.Trim(leftOut+"; "+r.Problem, "; ")
	return &Listing{Summary: summary, Resources: r.Items, Problem: problem, ReadAt: time.Now()}
}

// Read asks a server what it offers a caller, in a conversation of its own.
func Read(ctx context.Context, server upstream.Server, caller Caller) (*Listing, error) {
	reader := newReader(server)
	defer reader.hold.Release()
	reader.withResources = true
	entry, err := reader.read(ctx, caller)
	if err != nil {
		return nil, err
	}
	return newListing(entry.summary(), entry.leftOut, entry.resources), nil
}

// ReadIn is Read in a conversation that has begun, with a server that has declared these features.
func ReadIn(ctx context.Context, server upstream.Server, conn *upstream.Conn, features []string) *Listing {
	c := &reading{reader: newReader(server), conn: conn}
	defer c.hold.Release()
	c.withResources = true
	var greeting mcpwire.Object
	for _, feature := range features {
		greeting = greeting.With(json.RawMessage("{}"), "capabilities", feature)
	}
	entry := &Entry{
		Greeting: Answer{Status: http.StatusOK, Result: greeting.JSON()},
		Lists:    map[string][]Page{}, pagesRead: map[string][]Page{},
	}
	c.readLists(ctx, entry)
	return newListing(entry.summary(), entry.leftOut, entry.resources)
}

// Latest returns what the recorder last read of an instance, from whichever Revision, so also of one that is stopped.
// Without that it returns nil, and why if that is known.
func (c *Cache) Latest(ctx context.Context, i *instance.Instance) (listing *Listing, problem string) {
	f, ok := c.load(ctx, i, latestKey, func(ctx context.Context) (found, error) { return c.store.latest(ctx, i) })
	switch {
	case !ok:
		return nil, "the gateway cannot read its database"
	case f.entry == nil:
		return nil, ""
	}
	return f.entry.Listing, f.entry.leftOut
}

func (s *Store) latest(ctx context.Context, i *instance.Instance) (found, error) {
	scan := func(row pgx.CollectableRow) (found, error) {
		var (
			summaryJSON, resourcesJSON []byte
			summary                    Summary
			listed                     resources
			entry                      Entry
		)
		err := row.Scan(&summaryJSON, &resourcesJSON, &entry.leftOut)
		if err == nil && json.Unmarshal(summaryJSON, &summary) == nil {
			// An earlier release recorded none.
			declared := mcpwire.AsObject(summary.Capabilities).Get("resources") != nil
			if json.Unmarshal(resourcesJSON, &listed) != nil && declared {
				listed.Problem = "its resources are not known until it next runs"
			}
			entry.Listing = newListing(summary, entry.leftOut, listed)
		}
		return found{entry: &entry, size: len(summaryJSON) + len(resourcesJSON)}, err
	}
	f, _, err := postgres.One(ctx, s.db, scan,
		`SELECT summary, resources, error FROM pilotlight.catalogs WHERE instance = $1`, i.ID)
	return f, err
}

// Saved returns what Save has saved for a kind of caller, or nil. current is false once the recorder has read the
// server again. indifferent says that Latest serves as well, as the server is known to list alike for such callers.
func (c *Cache) Saved(ctx context.Context, i *instance.Instance, kind Kind,
) (saved *Listing, current, indifferent bool) {
	if kind.plain {
		return nil, false, true
	}
	f, _ := c.load(ctx, i, kind.name, func(ctx context.Context) (found, error) {
		return c.store.find(ctx, i, kind.key(i), kind.commonKey)
	})
	if f.entry == nil {
		return nil, false, false
	}
	return f.entry.Listing, !f.aged, f.entry.Listing == nil
}

// Save keeps a listing for a kind of caller, for every replica. It counts among the instance's MaxLearned entries.
func (c *Cache) Save(ctx context.Context, i *instance.Instance, kind Kind, listing *Listing) error {
	ctx = postgres.WithWorkspace(ctx, i.WorkspaceID)
	before, err := c.store.find(ctx, i)
	if err != nil {
		return err
	}
	defer c.drop(ctx, i.ID)
	return c.store.learn(ctx, i, kind.key(i), before.epoch, &Entry{Listing: listing})
}

// MayRead reports whether an instance may be read for one more kind of caller, within MaxLearnedPerMinute.
func (c *Cache) MayRead(i *instance.Instance, kind Kind) bool { return c.mayLearn(i.ID, kind.key(i)) }

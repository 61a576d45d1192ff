package endpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/agentarea/pilotlight/internal/mcpwire"
)

const (
	// maxPageBytes is generous, since some clients read only a list's first page.
	maxPageBytes = 4 << 20
	// problemsField is the member of a list's _meta that names the servers that are missing from it, or in trouble.
	problemsField = "pilotlight/problems"
)

// list returns one page. A cursor is the number of items before it.
func (cl *Client) list(ctx context.Context, l int, request mcpwire.Message) (json.RawMessage, error) {
	if l == tools && cl.searches {
		return searchTools, nil
	}
	skip := 0
	if cursor := request.Get("params", "cursor"); !slices.Contains([]string{"", "null", `""`}, string(cursor)) {
		var err error
		if skip, err = strconv.Atoi(request.Text("params", "cursor")); err != nil || skip < 1 {
			return nil, invalidParams("params.cursor: is none that this endpoint gave")
		}
	}
	v, err := cl.view(ctx, asked)
	if err != nil {
		return nil, err
	}
	var (
		page        [][]byte
		size, place int
		result      mcpwire.Object
	)
	for o, it := range v.items(l) {
		place++
		if place <= skip {
			continue
		}
		size += len(it.json)
		if size > maxPageBytes && len(page) > 0 {
			result = result.With(mcpwire.Quote(strconv.Itoa(place-1)), "nextCursor")
			break
		}
		page = append(page, v.encode(l, o, it))
	}
	if problems := v.problems(); problems != nil {
		encoded, _ := json.Marshal(problems) // They are strings.
		result = result.With(encoded, "_meta", problemsField)
	}
	return result.With(array(page), lists[l].Items).JSON(), nil
}

// encode gives a resource or a template the URI that leads back to its server.
func (v *view) encode(l int, o *offer, it item) json.RawMessage {
	if l == resources || l == templates {
		if joined := v.joinURI(o.server, it.name); joined != it.name {
			return mcpwire.AsObject(it.json).With(mcpwire.Quote(joined), lists[l].Key).JSON()
		}
	}
	return it.json
}

type problem struct {
	Server  string `json:"server,omitempty"`
	Problem string `json:"problem"`
}

func (v *view) problems() (problems []problem) {
	for _, o := range v.offers {
		if o.problem != "" {
			problems = append(problems, problem{o.prefix, o.problem})
		}
	}
	if v.roster.leftOut > 0 {
		text := fmt.Sprintf("only the workspace's oldest %d instances are served here", MaxServers)
		problems = append(problems, problem{Problem: text})
	}
	return problems
}

func array(items [][]byte) json.RawMessage {
	return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
}

package client

import (
	"context"
	"net/http"
	"time"
)

// Logs is the end of what an instance's pods wrote, with secrets masked.
type Logs struct {
	// Current is of the pod that runs, and Previous of the last that is gone. Either may be nil.
	Current, Previous *PodOutput
	// Stderr is the output of the last start that failed.
	Stderr string
}

// PodOutput is the end of what one pod wrote.
type PodOutput struct {
	Pod      string    `json:"pod,omitempty"`
	Revision string    `json:"revision,omitempty"`
	EndedAt  time.Time `json:"ended_at,omitzero"`
	// Exit says how the server ended, if it did so by itself.
	Exit   string `json:"exit,omitempty"`
	Output string `json:"output"`
	// Truncated says that earlier lines were asked for, and are not kept.
	Truncated bool `json:"truncated,omitempty"`
}

// LogLines chooses lines. Its zero value is the last hundred.
type LogLines struct {
	Tail, Since string
	Timestamps  bool
}

// Logs returns the chosen lines. It wakes nothing.
func (c *Client) Logs(ctx context.Context, id string, lines LogLines) (logs Logs, err error) {
	r := onInstance(http.MethodGet, id, "/logs")
	r.query = nonEmpty(map[string]string{"tail": lines.Tail, "since": lines.Since})
	if lines.Timestamps {
		r.query.Set("timestamps", "true")
	}
	err = c.do(ctx, r, &logs)
	return logs, err
}

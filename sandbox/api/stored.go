package api

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/sandbox/internal/member"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

const (
	defaultPageSize = 1000
	maxPageSize     = 10_000
	// archiveBufferBytes saves a call to the network for each header and small file.
	archiveBufferBytes = 64 << 10
	// transferTimeout bounds a request on stored files, since it keeps others waiting: a change holds the task's
	// lock, and a read holds back the collector.
	transferTimeout = 2 * time.Hour
)

// storedRequest is what the routes below /sandbox/stored have in common. None of them starts a sandbox.
type storedRequest struct {
	query
	task workspace.Task
	path protocol.Path
	// save asks for the task's sandbox, if it has one, to be saved first.
	save bool
}

// onStored parses a request for its handler, and bounds its time.
func onStored(handler func(context.Context, *gin.Context, storedRequest) error) func(*gin.Context) error {
	return func(c *gin.Context) error {
		q, task, err := taskQuery(c)
		if err != nil {
			return err
		}
		request := storedRequest{query: q, task: task}
		if request.path, err = workspace.CleanPath(q.Get("path")); err != nil {
			return err
		}
		if request.save, err = q.flag("save", false); err != nil {
			return err
		}
		if request.save {
			if _, err := member.Workspace(c, access.User, task.WorkspaceID); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(c.Request.Context(), transferTimeout)
		defer cancel()
		return handler(ctx, c, request)
	}
}

func (a *API) saveIfAsked(ctx context.Context, r storedRequest) error {
	if !r.save {
		return nil
	}
	err := a.Leases.Save(ctx, r.task)
	if err == nil || errors.Is(err, workspace.ErrUpgrading) {
		return nil // During an upgrade dependency folders are not stored, and all else is saved.
	} else if is[*schema.Error](err) {
		return err
	}
	return refuse(http.StatusConflict, "unsaved_files",
		fmt.Errorf("the task's sandbox could not be saved first: %w", err))
}

func (a *API) readStored(
	ctx context.Context, r storedRequest, read func(context.Context, *workspace.Stored) error,
) error {
	if err := a.saveIfAsked(ctx, r); err != nil {
		return err
	}
	return a.Storage.Read(ctx, r.task, read)
}

type storedView struct {
	Path string `json:"path"`
	// PathBase64 has a name that is not UTF-8, which JSON cannot hold.
	PathBase64 []byte        `json:"path_base64,omitempty"`
	Kind       protocol.Kind `json:"kind"`
	Mode       string        `json:"mode"`
	Size       int64         `json:"size"`
	ModifiedAt time.Time     `json:"modified_at,omitzero"`
	Target     string        `json:"target,omitempty"`
}

func viewStored(entry protocol.Entry) storedView {
	view := storedView{
		Path: string(entry.Path), Kind: entry.Kind, Mode: fmt.Sprintf("%03o", entry.Mode),
		Size: entry.Size, Target: string(entry.Target),
	}
	if !utf8.ValidString(view.Path) {
		view.PathBase64 = []byte(entry.Path)
	}
	if entry.ModTime != 0 {
		view.ModifiedAt = time.Unix(0, entry.ModTime).UTC()
	}
	return view
}

func (a *API) listStored(ctx context.Context, c *gin.Context, r storedRequest) error {
	recursive, err := r.flag("recursive", false)
	if err != nil {
		return err
	}
	limit, err := scalar(r.Get("limit")).whole("limit", defaultPageSize, maxPageSize)
	if err != nil {
		return err
	}
	after, err := base64.RawURLEncoding.DecodeString(r.Get("cursor"))
	if err != nil || len(after) > 0 && protocol.Path(after).Check() != nil {
		return invalid("cursor", "must be the next_cursor of the page before")
	}
	page := workspace.Page{Recursive: recursive, After: protocol.Path(after), Limit: int(limit)}
	return a.readStored(ctx, r, func(ctx context.Context, files *workspace.Stored) error {
		entries, more, err := files.List(ctx, r.path, page)
		if err != nil {
			return err
		}
		items := make([]storedView, len(entries))
		for i, entry := range entries {
			items[i] = viewStored(entry)
		}
		answer := gin.H{"items": items}
		if more {
			answer["next_cursor"] = base64.RawURLEncoding.EncodeToString([]byte(entries[len(entries)-1].Path))
		}
		c.JSON(http.StatusOK, answer)
		return nil
	})
}

func (a *API) getStoredContent(ctx context.Context, c *gin.Context, r storedRequest) error {
	return a.readStored(ctx, r, func(ctx context.Context, files *workspace.Stored) error {
		content, size, err := files.Open(ctx, r.path)
		if err != nil {
			return err
		}
		defer content.Close()
		answer := download{c, "application/octet-stream", strconv.FormatInt(size, 10)}
		if _, err := io.Copy(answer, content); err != nil {
			return err
		}
		answer.begin() // For an empty file, no write has sent the headers.
		return nil
	})
}

func (a *API) getArchive(ctx context.Context, c *gin.Context, r storedRequest) error {
	return a.readStored(ctx, r, func(ctx context.Context, files *workspace.Stored) error {
		answer := bufio.NewWriterSize(download{c: c, contentType: "application/x-tar"}, archiveBufferBytes)
		if err := files.WriteArchive(ctx, answer, r.path); err != nil {
			return err
		}
		return answer.Flush()
	})
}

// download is an answer that begins with its first bytes, so a failure before those still gets its status.
// It drops a client that has stopped reading, which would keep the manager's buffers from others.
type download struct {
	c           *gin.Context
	contentType string
	length      string // empty if it is not known
}

func (d download) begin() {
	if !d.c.Writer.Written() {
		d.c.Header("Content-Type", d.contentType)
		d.c.Header("Content-Length", d.length)
		d.c.Header("X-Content-Type-Options", "nosniff")
		d.c.Writer.WriteHeaderNow()
	}
}

func (d download) Write(p []byte) (int, error) {
	d.begin()
	connection := http.NewResponseController(d.c.Writer)
	_ = connection.SetWriteDeadline(time.Now().Add(writeTimeout)) // The write reports a broken connection.
	defer func() { _ = connection.SetWriteDeadline(time.Time{}) }()
	return d.c.Writer.Write(p)
}

func (a *API) putArchive(ctx context.Context, c *gin.Context, r storedRequest) error {
	if err := a.saveIfAsked(ctx, r); err != nil {
		return err
	}
	unpacked, err := a.Storage.Unpack(ctx, r.task, r.path, bufio.NewReaderSize(c.Request.Body, archiveBufferBytes))
	if err == nil {
		c.JSON(http.StatusOK, gin.H{"path": string(r.path), "files": unpacked.Files, "size": unpacked.Bytes})
	}
	return err
}

func (a *API) deleteStored(ctx context.Context, c *gin.Context, r storedRequest) error {
	recursive, err := r.flag("recursive", false)
	if err != nil {
		return err
	}
	if err := a.saveIfAsked(ctx, r); err != nil {
		return err
	}
	err = a.Storage.Remove(ctx, r.task, r.path, recursive)
	if err == nil {
		c.Status(http.StatusNoContent)
	}
	return err
}

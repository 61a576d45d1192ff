package server

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// batchBufferBytes makes small files share packets and system calls.
const batchBufferBytes = 128 << 10

func (c call) putFile(file protocol.Entry) error {
	return c.answer(struct{}{}, c.workspace.Put(file, c.content))
}

func (c call) getFile(request protocol.FileRequest) error {
	head, file, err := c.workspace.Get(request.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	c.must(sendFile(c.w, head, file))
	return nil
}

func (c call) list(request protocol.ListRequest) error {
	return c.answer(c.workspace.List(c.ctx, request))
}

func (c call) scan(request protocol.ScanRequest) error {
	return c.answer(c.workspace.Scan(c.ctx, request))
}

func (c call) changes(request protocol.ChangesRequest) error {
	changes, list, err := c.workspace.Changes(c.ctx, request)
	if err != nil {
		return err
	}
	c.must(json.NewEncoder(c.w).Encode(changes))
	_, err = c.w.Write(list)
	c.must(err)
	return nil
}

func (c call) read(request protocol.ReadRequest) error {
	if len(request.Paths) > protocol.MaxEntries {
		return protocol.Errorf(protocol.TooLarge, "a batch has at most %d paths", protocol.MaxEntries)
	}
	for _, path := range request.Paths {
		if err := path.Check(); err != nil {
			return err
		}
	}
	// The response's ReadFrom is hidden, or each file would bypass the buffer.
	w := bufio.NewWriterSize(struct{ io.Writer }{c.w}, batchBufferBytes)
	c.must(c.workspace.ReadAll(request.Paths, func(head protocol.FileHead, content io.Reader) error {
		return sendFile(w, head, content)
	}))
	c.must(w.Flush())
	return nil
}

func sendFile(w io.Writer, head protocol.FileHead, content io.Reader) error {
	if err := json.NewEncoder(w).Encode(head); err != nil || head.Size == 0 {
		return err
	}
	_, err := io.CopyN(w, content, head.Size)
	return err
}

func (c call) write(request protocol.WriteRequest) error {
	return c.answer(struct{}{}, c.workspace.Write(request, c.content))
}

func (c call) apply(request protocol.ApplyRequest) error {
	entries, err := protocol.ParseEntries(request.List, min(request.Count, protocol.MaxEntries))
	if err != nil {
		return err
	}
	batch := protocol.WriteRequestOf(entries)
	id, err := c.workspace.Apply(batch, request.Dependencies, bufio.NewReaderSize(c.content, batchBufferBytes))
	return c.answer(protocol.Applied{ID: id}, err)
}

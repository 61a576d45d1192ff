package live

import (
	"slices"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// chunkOverheadBytes is what a chunk counts beside its data, so that tiny ones are bounded too.
const chunkOverheadBytes = 64

// queue holds chunks of output, whose data it shares with other queues.
type queue struct {
	chunks []protocol.ProcessEvent
	size   int
}

// push joins small chunks, so that a listener that is behind catches up with few events.
func (q *queue) push(chunk protocol.ProcessEvent) {
	const joinedBytes = 4 << 10
	q.size += len(chunk.Data)
	if len(q.chunks) > 0 {
		last := &q.chunks[len(q.chunks)-1]
		if last.Stream == chunk.Stream && len(last.Data)+len(chunk.Data) <= joinedBytes {
			last.Data = append(last.Data, chunk.Data...)
			return
		}
	}
	chunk.Data = slices.Clip(chunk.Data) // so that joining copies it, and writes to nothing that is shared
	q.chunks = append(q.chunks, chunk)
	q.size += chunkOverheadBytes
}

func (q *queue) pop() protocol.ProcessEvent {
	chunk := q.chunks[0]
	q.chunks[0] = protocol.ProcessEvent{} // frees its data
	q.chunks = q.chunks[1:]
	q.size -= len(chunk.Data) + chunkOverheadBytes
	return chunk
}

func (q *queue) keepLast(limit int) {
	for q.size > limit {
		q.pop()
	}
}

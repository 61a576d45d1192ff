package hub

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/agentarea/pilotlight/internal/mcpwire"
)

// ownedID records which session the id of a task or of a URL elicitation belongs to.
// A child makes these ids up, and they outlive the call that returned them.
type ownedID struct {
	child   *child
	key     ownedKey
	session *Session

	// A task goes on reporting progress under the token of the call that made it.
	callID int64
	token  json.RawMessage
}

type ownedKey struct{ kind, name string }

func taskKey(id string) ownedKey        { return ownedKey{"task", id} }
func elicitationKey(id string) ownedKey { return ownedKey{"elicitation", id} }

func relatedTask(m mcpwire.Message) string {
	return m.Text("params", "_meta", "io.modelcontextprotocol/related-task", "taskId")
}

// recordOwned records the names that a call's answer hands to its session.
func (c *call) recordOwned(answer mcpwire.Message) {
	if !answer.Failed() {
		if c.makesTask {
			key := taskKey(answer.Text("result", "task", "taskId"))
			c.session.own(&ownedID{child: c.child, key: key, callID: c.id, token: c.token})
		}
		return
	}
	var required []json.RawMessage
	if json.Unmarshal(answer.Get("error", "data", "elicitations"), &required) == nil {
		for _, elicitation := range required {
			key := elicitationKey(mcpwire.AsObject(elicitation).Text("elicitationId"))
			c.session.own(&ownedID{child: c.child, key: key})
		}
	}
}

func (s *Session) own(id *ownedID) {
	if id.key.name == "" || len(id.key.name) > maxNameBytes {
		return
	}
	if len(s.owned) == maxOwnedIDs {
		s.owned[0].release()
		s.owned = slices.Delete(s.owned, 0, 1)
	}
	id.session, s.owned = s, append(s.owned, id)
	id.child.owned[id.key] = id
	if id.token != nil {
		id.child.taskTokens[id.callID] = id
	}
}

func (id *ownedID) release() {
	if id.child.owned[id.key] == id {
		delete(id.child.owned, id.key)
	}
	delete(id.child.taskTokens, id.callID)
}

func (ch *child) ownerOf(key ownedKey) *Session {
	if id := ch.owned[key]; id != nil {
		return id.session
	}
	return nil
}

// onlyTasksOf removes other sessions' tasks from an answer to tasks/list.
func (ch *child) onlyTasksOf(s *Session, answer mcpwire.Object) mcpwire.Object {
	var tasks []json.RawMessage
	_ = json.Unmarshal(answer.Get("result", "tasks"), &tasks) // anything but a list counts as an empty one
	var own [][]byte
	for _, task := range tasks {
		if ch.ownerOf(taskKey(mcpwire.AsObject(task).Text("taskId"))) == s {
			own = append(own, task)
		}
	}
	return answer.With(slices.Concat([]byte("["), bytes.Join(own, []byte(",")), []byte("]")), "result", "tasks")
}

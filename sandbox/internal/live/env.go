package live

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/agentarea/pilotlight/internal/seal"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

// envRow, followed by a sandbox's id, binds its encrypted variables to its row: no other row can decrypt them.
const envRow = "pilotlight sandbox environment v1 "

// ErrUndecryptable means that a sandbox cannot run again. Its files can still be read.
var ErrUndecryptable = errors.New(
	"the sandbox's environment cannot be decrypted; has SANDBOX_POD_TOKEN_SECRET changed? Its stored files can be read")

func (s *Sandboxes) sealEnv(id string, env map[string]string) ([]byte, error) {
	if len(env) == 0 {
		return nil, nil
	}
	plain, _ := json.Marshal(env) // Text always encodes.
	return seal.Encrypt(s.Settings.Pool.TokenSecret, envRow+id, plain)
}

func (s *Sandboxes) openEnv(r record) (env map[string]string, _ error) {
	if r.sealedEnv == nil {
		return nil, nil
	}
	plain, err := seal.Decrypt(s.Settings.Pool.TokenSecret, envRow+r.ID, r.sealedEnv)
	if err != nil || json.Unmarshal(plain, &env) != nil {
		return nil, ErrUndecryptable
	}
	return env, nil
}

// Env returns the variables that a task's live sandbox was created with. A plain task has none.
func (s *Sandboxes) Env(ctx context.Context, task workspace.Task) (map[string]string, error) {
	r, found, err := s.readTask(ctx, task)
	if !found {
		return nil, err
	}
	return s.openEnv(r)
}

package execution

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/internal/clock"
	"github.com/agentarea/pilotlight/internal/seal"
	"github.com/agentarea/pilotlight/sandbox/schema"
)

var errUndecryptable = errors.New(
	"its environment and input cannot be decrypted; has SANDBOX_POD_TOKEN_SECRET changed?")

// PrivateInput is the part of a Request that may hold secrets. It is in no Record:
// Postgres holds it encrypted, in a column of its own, until the command starts.
type PrivateInput struct {
	Environment map[string]string `json:"environment,omitempty"`
	Stdin       []byte            `json:"stdin,omitempty"`
}

// privateInputRow, followed by an execution's id, binds an encrypted input to its row: no other row can decrypt it.
const privateInputRow = "pilotlight private input v1 "

func (p PrivateInput) encrypt(secret, executionID string) ([]byte, error) {
	plain, _ := json.Marshal(p) // Text and bytes always encode.
	return seal.Encrypt(secret, privateInputRow+executionID, plain)
}

func decrypt(secret, executionID string, encrypted []byte) (*PrivateInput, error) {
	var input PrivateInput
	plain, err := seal.Decrypt(secret, privateInputRow+executionID, encrypted)
	if err != nil || json.Unmarshal(plain, &input) != nil {
		return nil, errUndecryptable
	}
	return &input, nil
}

// readPrivateInput returns nil if the input has been erased. It waits for the database as long as it takes.
func (j *job) readPrivateInput(ctx context.Context) (*PrivateInput, error) {
	for {
		encrypted, _, err := schema.One(ctx, j.db, pgx.RowTo[[]byte],
			`SELECT private_input FROM pilotlight.executions WHERE id = $1`, j.record.ID)
		switch {
		case err == nil && encrypted == nil:
			return nil, nil
		case err == nil:
			return decrypt(j.settings.Pool.TokenSecret, j.record.ID, encrypted)
		case !clock.Sleep(ctx, retryInterval):
			return nil, err
		}
	}
}

// erasePrivateInput reports whether it succeeded.
func (j *job) erasePrivateInput(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, longPollTimeout)
	defer cancel()
	_, err := j.db.Exec(ctx, `UPDATE pilotlight.executions SET private_input = NULL WHERE id = $1`, j.record.ID)
	if err != nil {
		j.log.Warn("cannot erase a started command's environment yet", "execution", j.record.ID, "error", err)
	}
	return err == nil
}

package instance

import (
	"crypto/sha256"

	"github.com/google/uuid"
)

// MemberID derives the id of an instance that a key or a login creates from seed, which is usually its name.
// An id selects secrets, a volume and a row of the Python API, so no seed may give one that is used elsewhere.
func MemberID(workspaceID, seed string) string {
	const customVersion = 8 // The Python API's ids are of version 4.
	// A workspace's id has no NUL.
	text := "pilotlight instance\x00" + workspaceID + "\x00" + seed
	return uuid.NewHash(sha256.New(), uuid.Nil, []byte(text), customVersion).String()
}

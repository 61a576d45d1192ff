package protocol

import (
	"bufio"
	"errors"
	"io"
)

// Route is one call. Each is a POST whose body starts with its head, one line of JSON.
// The token signs the head. The head gives the size and digest of any content that
// follows it, so a stream is signed without being read twice.
type Route struct {
	Path  string
	Scope Scope
}

// The routes. The Client's method of the same name describes each.
var (
	ActivateRoute      = Route{"/v1/activate", ScopeActivate}
	InspectRoute       = Route{"/v1/inspect", ScopeActivate}
	AssignRoute        = Route{"/v1/assign", ScopeActivate}
	StopProcessesRoute = Route{"/v1/processes/stop", ScopeExecute}
	ReleaseRoute       = Route{"/v1/release", ScopeExecute}
	ExecuteRoute       = Route{"/v1/executions/start", ScopeExecute}
	WaitRoute          = Route{"/v1/executions/wait", ScopeExecute}
	KillRoute          = Route{"/v1/executions/kill", ScopeExecute}
	OutputRoute        = Route{"/v1/executions/output", ScopeExecute}
	PutFileRoute       = Route{"/v1/files/put", ScopeFiles}
	GetFileRoute       = Route{"/v1/files/get", ScopeFiles}
	ListRoute          = Route{"/v1/files/list", ScopeFiles}
	ScanRoute          = Route{"/v1/workspace/scan", ScopeWriteback}
	ReadRoute          = Route{"/v1/workspace/read", ScopeWriteback}
	WriteRoute         = Route{"/v1/workspace/write", ScopeWriteback}
	ChangesRoute       = Route{"/v1/workspace/changes", ScopeWriteback}
	ApplyRoute         = Route{"/v1/workspace/apply", ScopeWriteback}
)

// ExecuteV2Route is ExecuteRoute for a command with Dir, Stdin or KeepEnd. The first release of the service would
// ignore those fields and run the command all the same, but it refuses a route that it does not know.
var ExecuteV2Route = Route{"/v2/executions/start", ScopeExecute}

// firstRoutes are those that a pod of the first release has. A pod may lack any other.
var firstRoutes = []Route{
	ActivateRoute, InspectRoute, AssignRoute, ExecuteRoute, WaitRoute, KillRoute, OutputRoute,
	PutFileRoute, GetFileRoute, ListRoute, ScanRoute, ReadRoute, WriteRoute,
}

// TokenHeader carries the token in the place of Authorization, through a proxy that drops that.
const TokenHeader = "Pilotlight-Token"

// MaxHeadBytes bounds a line of JSON, in either direction.
const MaxHeadBytes = 32 << 20

// ReadHead returns the next line, with its line break.
func ReadHead(r *bufio.Reader, limit int) ([]byte, error) {
	var head []byte
	for {
		part, err := r.ReadSlice('\n')
		if len(head)+len(part) > limit {
			return nil, Errorf(TooLarge, "a message between the manager and the sandbox is longer than %d bytes", limit)
		}
		head = append(head, part...)
		if errors.Is(err, io.EOF) {
			return nil, io.ErrUnexpectedEOF
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return head, err
		}
	}
}

package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/agentarea/pilotlight/hack/netns"
	"github.com/agentarea/pilotlight/hack/postgres"
)

// The machine-wide state. Its place is fixed so that every checkout finds it, and so that the socket's
// path stays short. The directory itself is the lock: the keeper holds it for as long as it lives.
const (
	runDir        = "/run/pilotlight-stack"
	recordFile    = runDir + "/node.json"
	controlSocket = runDir + "/control.sock"
)

// ErrNotRunning says that this machine has no node.
var ErrNotRunning = errors.New("the local stack is not running; start it with `make up`")

var errLocked = errors.New("another local stack is running on this machine")

// Node is the record of a running node.
type Node struct {
	Config
	Password    string // of Postgres, Redis, S3 and the private registry
	KeeperPID   int
	InitPID     int      // process 1 of the namespaces, as the host numbers it
	Controllers []string // the cgroup controllers that were enabled for this node
}

// Find returns the node that runs on this machine, whichever checkout started it.
func Find() (*Node, error) {
	lock, err := tryLock()
	switch {
	case err == nil:
		lock.Close()
		return nil, ErrNotRunning
	case errors.Is(err, fs.ErrNotExist):
		return nil, ErrNotRunning
	case !errors.Is(err, errLocked):
		return nil, err
	}
	n, err := readRecord()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotRunning // not yet
	}
	return n, err
}

// Network returns the node's network namespace.
func (n *Node) Network() netns.Namespace { return netns.Namespace{PID: n.InitPID, DNS: dns} }

// DatabaseURL returns the URL of the node's database at Postgres or HostPostgres.
func (n *Node) DatabaseURL(address string) string { return postgres.URL(n.Password, address) }

// RedisURL returns the URL of the node's Redis at Redis or HostRedis.
func (n *Node) RedisURL(address string) string {
	return fmt.Sprintf("redis://:%s@%s/0", n.Password, address)
}

// BelongsTo fails, with advice, if another checkout started the node.
func (n *Node) BelongsTo(layout Layout) error {
	if n.Layout != layout {
		return fmt.Errorf("a machine has room for one local stack, and that of %s is running; run `make down` there first", n.Layout.Checkout())
	}
	return nil
}

// Abandoned reports whether the node's state was deleted from under it, with its checkout for example.
func (n *Node) Abandoned() bool {
	_, err := os.Stat(n.Layout.Kubeconfig())
	return errors.Is(err, fs.ErrNotExist)
}

func readRecord() (*Node, error) {
	content, err := os.ReadFile(recordFile)
	if err != nil {
		return nil, err
	}
	var n Node
	if err := json.Unmarshal(content, &n); err != nil {
		return nil, fmt.Errorf("read %s: %w", recordFile, err)
	}
	return &n, nil
}

func (n *Node) writeRecord() error {
	content, err := json.Marshal(n)
	if err != nil {
		return err
	}
	if err := os.WriteFile(recordFile+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(recordFile+".new", recordFile)
}

func tryLock() (*os.File, error) {
	dir, err := os.Open(runDir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errLocked
		}
		return nil, err
	}
	return dir, nil
}

// lock takes the machine-wide lock, giving its holder some time to let go.
func lock(ctx context.Context, timeout time.Duration) (held *os.File, err error) {
	err = retry(ctx, timeout, func() error {
		if err := os.MkdirAll(runDir, 0o700); err != nil {
			return err
		}
		held, err = tryLock()
		return err
	})
	return held, err
}

// retry calls try until it succeeds, and returns its last error when the timeout has passed.
func retry(ctx context.Context, timeout time.Duration, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

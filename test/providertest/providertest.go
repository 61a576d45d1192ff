// Package providertest is the one suite that every sandbox provider must pass.
package providertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/test/ensure"
)

var must = ensure.NoError

const patience = 3 * time.Minute

// Subject is a kind of provider, and the place where it runs sandboxes.
type Subject struct {
	// New returns a replica of the installation "ours" or "theirs".
	New func(t *testing.T, installation string, leads bool) provider.Provider
	// Destroy ends a sandbox behind the provider's back.
	Destroy func(*testing.T, provider.Sandbox)
	// Secrets are what the provider knows, and a sandbox must not.
	Secrets []string
}

// Run takes three sandboxes through their lives. Each step builds on those before it.
func Run(t *testing.T, subject Subject) {
	start := func(installation string, leads bool) provider.Provider {
		p := subject.New(t, installation, leads)
		var running sync.WaitGroup
		running.Go(func() { p.Run(t.Context()) })
		t.Cleanup(running.Wait)
		return p
	}
	s := &suite{Subject: subject, leader: start("ours", true), follower: start("ours", false), stranger: start("theirs", false)}
	t.Cleanup(func() {
		for _, sandbox := range s.sandboxes {
			if sandbox.Name != "" {
				must(t, s.leader.Release(context.Background(), sandbox))
			}
		}
	})
	for _, step := range []struct {
		promise string
		check   func(*testing.T)
	}{
		{"claims at once get a sandbox each", s.claim},
		{"any replica runs commands and moves files", s.work},
		{"output arrives while a command runs", s.stream},
		{"a sandbox serves its task alone", s.refuse},
		{"a sandbox holds no secret", s.holdNoSecret},
		{"the runtime is that of the sandboxes", s.describe},
		{"the list has this installation's sandboxes and their marks", s.list},
		{"a destroyed sandbox is lost", s.lose},
		{"a release ends one sandbox and can be repeated", s.release},
	} {
		if !t.Run(step.promise, step.check) {
			return
		}
	}
}

type suite struct {
	Subject
	leader, follower, stranger provider.Provider
	sandboxes                  [3]provider.Sandbox
}

func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", patience, what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func command(script string) protocol.Command {
	return protocol.Command{ID: rand.Text(), Script: script, Timeout: patience, StdoutMaxBytes: protocol.InlineBytes, StderrMaxBytes: protocol.InlineBytes}
}

func output(t *testing.T, client protocol.Client, script string) string {
	t.Helper()
	execution, err := client.Execute(t.Context(), command(script), protocol.MaxWait)
	if must(t, err); execution.State != protocol.Exited || execution.ExitCode != 0 {
		t.Fatalf("%s: %s with code %d: %s", script, execution.State, execution.ExitCode, execution.Stderr.Data)
	}
	return string(execution.Stdout.Data)
}

func (s *suite) claim(t *testing.T) {
	var claims sync.WaitGroup
	for i := range s.sandboxes {
		claims.Go(func() {
			// The ids are no valid labels.
			p, task := []provider.Provider{s.leader, s.follower}[i%2], protocol.Task{WorkspaceID: "Acme & Söhne", TaskID: fmt.Sprint(strings.Repeat("t", 100), i)}
			leaseID := rand.Text()
			claimed, err := p.Claim(t.Context(), leaseID, task)
			if err == nil {
				err = p.Client(claimed).Assign(t.Context())
			}
			if err != nil || claimed.LeaseID != leaseID || claimed.Task != task || claimed.CPU == "" || claimed.Memory == "" || claimed.Isolation == "" {
				t.Errorf("claimed %+v: %v", claimed, err)
			}
			// From here on it is known only as a lease stores it.
			stored, err := json.Marshal(claimed)
			if err = errors.Join(err, json.Unmarshal(stored, &s.sandboxes[i])); err != nil {
				t.Error(err)
			}
		})
	}
	claims.Wait()
	names, uids := map[string]bool{}, map[string]bool{}
	for _, sandbox := range s.sandboxes {
		names[sandbox.Name], uids[sandbox.UID] = true, true
	}
	if len(names) != len(s.sandboxes) || len(uids) != len(s.sandboxes) {
		t.Errorf("the sandboxes are not all different: %+v", s.sandboxes)
	}
}

func (s *suite) work(t *testing.T) {
	content := make([]byte, 3<<20)
	_, _ = rand.Read(content) // It never fails.
	file := protocol.Entry{Path: "in", Mode: 0o644, Size: int64(len(content)), SHA256: protocol.Digest(content)}
	must(t, s.leader.Client(s.sandboxes[0]).PutFile(t.Context(), file, bytes.NewReader(content)))
	client := s.follower.Client(s.sandboxes[0])
	output(t, client, "cat in in >out")
	_, body, err := client.GetFile(t.Context(), "out")
	must(t, err)
	defer body.Close()
	if got, err := io.ReadAll(body); err != nil || !bytes.Equal(got, bytes.Repeat(content, 2)) {
		t.Errorf("got %d bytes that are not the file: %v", len(got), err)
	}
	if _, _, err := s.follower.Client(s.sandboxes[1]).GetFile(t.Context(), "out"); protocol.CodeOf(err) != protocol.NotFound {
		t.Errorf("the file in another sandbox: %v", err)
	}
	if reason := s.follower.Lost(t.Context(), s.sandboxes[1]); reason != "" {
		t.Errorf("a sandbox that only refused a call is lost: %s", reason)
	}
}

func (s *suite) stream(t *testing.T) {
	client, endless := s.leader.Client(s.sandboxes[0]), command("echo early; sleep 600")
	_, err := client.Execute(t.Context(), endless, 0)
	must(t, err)
	body, err := client.Output(t.Context(), protocol.OutputRequest{ID: endless.ID, Stream: protocol.Stdout, Follow: true})
	must(t, err)
	defer body.Close()
	early := make([]byte, len("early"))
	_, err = io.ReadFull(body, early)
	must(t, err)
	if execution, err := client.Kill(t.Context(), endless.ID); err != nil || execution.State != protocol.Killed || string(early) != "early" {
		t.Errorf("read %q, and then the command was %s: %v", early, execution.State, err)
	}
}

func (s *suite) refuse(t *testing.T) {
	activationtest.CheckRefusals(t, s.follower.Client(s.sandboxes[0]))
	taken := s.sandboxes[0]
	taken.Task = s.sandboxes[1].Task
	if err := s.leader.Client(taken).Assign(t.Context()); protocol.CodeOf(err) != protocol.Unauthorized {
		t.Errorf("a second task: %v", err)
	}
}

func (s *suite) holdNoSecret(t *testing.T) {
	seen := output(t, s.leader.Client(s.sandboxes[0]), "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; [ $UID != 0 ]")
	if !strings.Contains(seen, "HOME=") || slices.ContainsFunc(s.Secrets, func(secret string) bool { return strings.Contains(seen, secret) }) {
		t.Errorf("a command sees %q", seen)
	}
}

func (s *suite) describe(t *testing.T) {
	runtime, err := s.follower.Runtime(t.Context())
	must(t, err)
	bash := output(t, s.leader.Client(s.sandboxes[0]), `echo -n "${BASH_VERSION%%(*}"`)
	if runtime.Tools["bash"] != bash || runtime.Image == "" {
		t.Errorf("the runtime is %+v, but bash is %s", runtime, bash)
	}
}

// awaitList waits until both replicas list exactly these states, by lease.
func (s *suite) awaitList(t *testing.T, want map[string]provider.State) {
	t.Helper()
	for _, p := range []provider.Provider{s.leader, s.follower} {
		eventually(t, fmt.Sprint("the list ", want), func() error {
			listed, err := p.List(t.Context())
			wrong := func(sandbox provider.Listed) bool {
				return sandbox.State == "" || want[sandbox.LeaseID] != sandbox.State
			}
			if err == nil && (len(listed) != len(want) || slices.ContainsFunc(listed, wrong)) {
				err = fmt.Errorf("it is %+v", listed)
			}
			return err
		})
	}
}

func (s *suite) list(t *testing.T) {
	theirs, err := s.stranger.Claim(t.Context(), "their-lease", s.sandboxes[0].Task)
	must(t, err)
	defer func() { must(t, s.stranger.Release(t.Context(), theirs)) }()
	for _, state := range provider.Activating.PathTo(provider.Idle) {
		must(t, s.leader.Mark(t.Context(), s.sandboxes[0], state))
	}
	s.awaitList(t, map[string]provider.State{
		s.sandboxes[0].LeaseID: provider.Idle, s.sandboxes[1].LeaseID: provider.Activating, s.sandboxes[2].LeaseID: provider.Activating,
	})
	eventually(t, "the other installation's list", func() error {
		listed, err := s.stranger.List(t.Context())
		if err == nil && (len(listed) != 1 || listed[0].Name != theirs.Name) {
			err = fmt.Errorf("it is %+v", listed)
		}
		return err
	})
}

// awaitLoss waits until a sandbox is silent, and both replicas know why.
func (s *suite) awaitLoss(t *testing.T, sandbox provider.Sandbox) {
	t.Helper()
	for _, p := range []provider.Provider{s.leader, s.follower} {
		eventually(t, "the loss of "+sandbox.Name, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if p.Client(sandbox).Assign(ctx) == nil || p.Lost(t.Context(), sandbox) == "" {
				return errors.New("it answers, or is not said to be lost")
			}
			return nil
		})
	}
}

func (s *suite) lose(t *testing.T) {
	s.Destroy(t, s.sandboxes[2])
	s.awaitLoss(t, s.sandboxes[2])
	must(t, errors.Join(s.leader.Mark(t.Context(), s.sandboxes[2], provider.Ready), s.leader.Release(t.Context(), s.sandboxes[2])))
}

func (s *suite) release(t *testing.T) {
	// The sweep releases a sandbox that has no lease by what the list says of it.
	listed, err := s.leader.List(t.Context())
	must(t, err)
	for _, sandbox := range listed {
		if sandbox.LeaseID == s.sandboxes[1].LeaseID {
			must(t, errors.Join(s.leader.Release(t.Context(), sandbox.Sandbox), s.follower.Release(t.Context(), sandbox.Sandbox)))
		}
	}
	s.awaitLoss(t, s.sandboxes[1])
	s.awaitList(t, map[string]provider.State{s.sandboxes[0].LeaseID: provider.Idle})
	output(t, s.follower.Client(s.sandboxes[0]), "[ -s out ]")
}

package server

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/agentarea/pilotlight/activation/execution"
	"github.com/agentarea/pilotlight/activation/internal/live"
	"github.com/agentarea/pilotlight/activation/inventory"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/supervisor"
	"github.com/agentarea/pilotlight/activation/tree"
)

// sandbox is what activation makes.
type sandbox struct {
	image      *protocol.Image // nil in image mode
	userHome   string          // protocol.UserHomeDir, which outside a pod lies below EnvRoot
	runtime    protocol.Runtime
	executions *execution.Table
	processes  *live.Table
	workspace  *tree.Tree
}

func (s *server) activate(c call, request protocol.ActivateRequest) error {
	ready, err := s.activateOnce(request, c.content)
	if err != nil {
		return err
	}
	if request.Image != nil && request.Image.Digest != ready.image.Digest {
		return protocol.Errorf(protocol.Conflict, "this pod runs the image %s", ready.image.Digest)
	}
	return c.answer(ready.runtime, nil)
}

func (s *server) activateOnce(request protocol.ActivateRequest, layers io.Reader) (*sandbox, error) {
	image := request.Image
	if image != nil && s.mode != protocol.ChrootMode {
		return nil, protocol.Errorf(protocol.Invalid, "image must be absent in image mode")
	}
	s.activating.Lock()
	defer s.activating.Unlock()
	if ready := s.sandbox.Load(); ready != nil || s.failure != nil {
		return ready, s.failure
	}
	if image == nil && s.mode == protocol.ChrootMode {
		return nil, protocol.Errorf(protocol.Conflict, "this pod is in chroot mode, and has not been given its image")
	}
	ready, err := s.prepare(request, layers)
	if err != nil {
		s.failure = protocol.Errorf(protocol.Failed, "activation failed: %v", err)
		return nil, s.failure
	}
	s.sandbox.Store(ready)
	s.log.Info("activated")
	return ready, nil
}

// prepare takes no context: a caller that hangs up finds the work done when it calls again.
func (s *server) prepare(request protocol.ActivateRequest, layers io.Reader) (*sandbox, error) {
	image, root := request.Image, s.root
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if image != nil {
		if err := s.confine(image, layers); err != nil {
			return nil, err
		}
		root, program = "/", protocol.InstalledProgram
	}
	inherited := imageEnvironment(s.environ, image)
	launcher := supervisor.Launcher{
		Reaper: s.reaper, Program: program,
		Env: environment(inherited, root, protocol.HomeDir), Dir: filepath.Join(root, protocol.WorkspaceDir),
	}.WithSpare()
	ready := &sandbox{image: image, userHome: filepath.Join(root, protocol.UserHomeDir)}
	if ready.workspace, err = tree.Open(launcher.Dir); err != nil {
		return nil, err
	}
	if ready.executions, err = execution.NewTable(launcher, s.memory, filepath.Join(root, protocol.TempDir)); err != nil {
		return nil, err
	}
	inUserHome := launcher
	inUserHome.Env, inUserHome.Dir = processEnvironment(inherited, root), ready.userHome
	ready.processes = live.NewTable(inUserHome, s.memory, filepath.Join(root, protocol.HomeDir))
	if !request.SkipMeasuring {
		if ready.runtime, err = inventory.Take(context.Background(), launcher); err != nil {
			return nil, err
		}
	}
	if image != nil {
		err = s.startEntrypoint(launcher, image)
	}
	return ready, err
}

func (s *server) assign(task protocol.Task) error {
	if task.WorkspaceID == "" || task.TaskID == "" {
		return protocol.Errorf(protocol.Invalid, "the token must name a workspace and a task")
	}
	if s.sandbox.Load() == nil {
		return protocol.Errorf(protocol.Conflict, "this pod has not been activated")
	}
	if s.task.CompareAndSwap(nil, &task) {
		s.log.Info("assigned", "workspace_id", task.WorkspaceID, "task_id", task.TaskID)
	}
	return s.checkTask(task)
}

func (s *server) checkTask(task protocol.Task) error {
	switch own := s.task.Load(); {
	case own == nil:
		return protocol.Errorf(protocol.Conflict, "this pod has not been assigned a task")
	case *own != task:
		return protocol.Errorf(protocol.Unauthorized, "the token is for another task")
	}
	return nil
}

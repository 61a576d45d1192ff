//go:build e2e

package release

import (
	"net/http"
	"testing"

	"github.com/agentarea/pilotlight/test/harness"
)

const (
	// makeOddTree writes what a manifest of the Python API cannot express.
	makeOddTree = `mkdir -p src/deep empty/inside private && chmod 700 private
echo plain >src/deep/plain.txt && echo run >tool && chmod 755 tool && : >nothing
echo spaces >'a b.txt' && echo slash >'back\slash' && echo bytes >$'\xff\xfe' && echo line >$'two\nlines' && echo wide >'日本語'
ln -s src/deep/plain.txt link && ln -s /nowhere dangling && ln -s src folder-link
head -c 3000000 /dev/urandom >large.bin`
	// describeTree prints the workspace. It uses Python, since the two releases' images have different shell tools.
	describeTree = `python3 - <<'PY'
import hashlib, os, stat
paths = [os.path.join(top, name) for top, folders, files in os.walk(b".") for name in folders + files]
for path in sorted(paths):
    mode = os.lstat(path).st_mode
    digest = hashlib.sha256(open(path, "rb").read()).hexdigest() if stat.S_ISREG(mode) else ""
    print(path, oct(mode), os.readlink(path) if stat.S_ISLNK(mode) else digest)
PY`
	projectFile, projectNeighbour = "inputs/project/main.py", "inputs/project/old.py"
)

// storedTasks are made by the first release.
type storedTasks struct {
	// released and untouched have no pod at the upgrade, and untouched is not opened while publishing is on.
	// leased keeps the pod that the first release gave it.
	released, untouched, leased *harness.Task
	trees                       map[*harness.Task]string
	// project was given files by the Python API, and has changed them.
	project    *harness.Task
	artifactID string
}

func storeTasks(t *testing.T, stack *harness.Stack) storedTasks {
	tasks := storedTasks{
		released: stack.Task(t), untouched: stack.Task(t), leased: stack.Task(t), project: stack.Task(t),
		trees: map[*harness.Task]string{},
	}
	for _, task := range []*harness.Task{tasks.released, tasks.untouched, tasks.leased} {
		task.Output("set -e; " + makeOddTree)
		tasks.trees[task] = task.Output(describeTree)
	}
	var artifact struct{ ID string }
	tasks.released.Files(http.MethodPost, "/sandbox/artifacts", harness.Object{"path": "a b.txt"}).
		Expect(t, http.StatusCreated).Decode(t, &artifact)
	tasks.artifactID = artifact.ID

	tasks.supplyProject()
	tasks.project.Output("echo edited >" + projectFile + " && rm " + projectNeighbour)
	for _, task := range []*harness.Task{tasks.released, tasks.untouched, tasks.project} {
		task.Delete(true)
	}
	return tasks
}

func (tasks storedTasks) supplyProject() {
	tasks.project.Python().Commit(map[string]string{projectFile: "as supplied", projectNeighbour: "as supplied"})
}

func (tasks storedTasks) expectWhole(t *testing.T) {
	t.Helper()
	for _, task := range []*harness.Task{tasks.released, tasks.leased} {
		tasks.expectTree(t, task)
	}
	artifact := tasks.released.Files(http.MethodGet, "/sandbox/artifacts/"+tasks.artifactID+tasks.released.Query(), nil)
	expect(t, "the artifact", artifact.Expect(t, http.StatusOK).Body, "spaces")

	tasks.supplyProject()
	expectOnNewPod(t, tasks.project, "cat inputs/project/*", "edited")
}

func (tasks storedTasks) expectUntouchedWhole(t *testing.T) {
	t.Helper()
	tasks.expectTree(t, tasks.untouched)
}

// expectTree also changes the tree, to see that what the first release stored can be saved again.
func (tasks storedTasks) expectTree(t *testing.T, task *harness.Task) {
	t.Helper()
	if got := task.Output(describeTree); got != tasks.trees[task] {
		t.Errorf("the task's files are\n%s\nwant\n%s", got, tasks.trees[task])
	}
	tasks.trees[task] = task.Output("echo more >>src/deep/plain.txt; " + describeTree)
	expectOnNewPod(t, task, describeTree, tasks.trees[task])
}

// expectPublishing checks that the Python API still finds a command's files, as it did before the upgrade.
func (tasks storedTasks) expectPublishing(t *testing.T) {
	t.Helper()
	tasks.project.Output("echo done >result.txt")
	expect(t, "the Python API's copy of the result", tasks.project.Python().Files()["result.txt"], "done")
}

func expectOnNewPod(t *testing.T, task *harness.Task, script, want string) {
	t.Helper()
	task.Delete(true)
	if got := task.Output(script); got != want {
		t.Errorf("on a new pod, %s prints\n%s\nwant\n%s", script, got, want)
	}
}

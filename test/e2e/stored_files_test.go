//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// shell runs a script in the operator's folder, and returns what it printed.
func (o operator) shell(script string) string {
	o.t.Helper()
	cmd := exec.CommandContext(o.t.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir = o.dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		o.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestCLIMovesARepositoryBothWaysWithoutAPodAndPurgesIt(t *testing.T) {
	t.Parallel()
	o, workspace := withVariables(t), ownWorkspace(t)
	sandbox := func(args ...string) string { return o.run(append([]string{"sandbox", workspace}, args...)...) }
	o.shell(`git init -q repo; cd repo; mkdir -m 750 empty; echo one > a.txt; echo 'exit 0' > run.sh; chmod 755 run.sh
		ln -s a.txt link; touch -d 2020-02-03T04:05:06Z a.txt
		git add -A; git -c user.name=t -c user.email=t@example.com commit -qm first; git gc -q`)
	const describe = `find . -type l -printf '%p %l\n' -o -printf '%p %y %m %T@\n' | sort`

	sandbox("cp", "repo", "fix:repo")
	sandbox("cp", "fix:repo", "back")
	equal(t, "the folder that came back", o.shell("cd back; "+describe), o.shell("cd repo; "+describe))
	contains(t, "the listing", strings.Join(strings.Fields(sandbox("ls", "--output=json", "fix:repo")), ""),
		`{"path":"repo/a.txt","kind":"file","mode":"644","size":4,"modified_at":"2020-02-03T04:05:06Z"}`)
	equal(t, "a file behind a link", sandbox("cat", "fix:repo/link"), "one\n")
	equal(t, "the sandboxes so far", sandbox("list", "--output=json"), "[]\n")

	run := func(script string) string { return sandbox("run", "--task=fix", "--", script) }
	equal(t, "git's view", run("cd repo && git fsck && git status --short && ./run.sh && ls -d empty"), "empty\n")
	o.write("note.txt", "new\n")
	sandbox("cp", "note.txt", "fix:repo/")
	sandbox("rm", "fix:repo/run.sh")
	equal(t, "the live sandbox's view", run("cd repo && git status --short"), " D run.sh\n?? note.txt\n")

	sandbox("delete", "--purge", "fix")
	equal(t, "the purged task's files", sandbox("ls", "--output=json", "fix:"), "[]\n")
	equal(t, "the purged task's next sandbox", run("ls -A; echo again > file"), "")
	id := strings.TrimPrefix(workspace, "--workspace=")
	stack.Purge(t, id)
	equal(t, "the purged workspace's files", sandbox("ls", "--output=json", "fix:"), "[]\n")
}

func TestCLIMovesAFileOf300MBThroughTheGateway(t *testing.T) {
	t.Parallel()
	o, workspace := withVariables(t), ownWorkspace(t)
	sandbox := func(args ...string) string { return o.run(append([]string{"sandbox", workspace}, args...)...) }
	t.Cleanup(func() { sandbox("delete", "--purge", "large") })
	file, err := os.Create(filepath.Join(o.dir, "large"))
	must(t, err)
	defer file.Close()
	digest := sha256.New()
	_, err = io.CopyN(io.MultiWriter(file, digest), rand.NewChaCha8([32]byte{}), 300e6)
	must(t, err)

	sandbox("cp", "large", "large:folder/")
	// The refusal comes while nearly all of the body is still to be sent.
	_, stderr := o.expect(1, "sandbox", workspace, "cp", "large", "large:folder")
	contains(t, "a file in a folder's place", stderr, `"folder" is a folder`)
	sandbox("cp", "large:folder/large", "back")
	equal(t, "the file that came back", o.shell("sha256sum back"), fmt.Sprintf("%x  back\n", digest.Sum(nil)))
}

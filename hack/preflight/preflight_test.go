// Package preflight tests preflight.sh, which checks the machine before `make demo` starts.
package preflight

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/hack/node"
)

// machine is a folder that stands for /. Its bin is all of the PATH.
type machine struct {
	t    *testing.T
	root string
}

// bareMachine has only the programs that the script itself needs.
func bareMachine(t *testing.T) machine {
	m := machine{t, t.TempDir()}
	m.program("uname", `[ "$1" = -m ] && echo aarch64 || echo 6.1.0-18-arm64`)
	m.program("id", "echo 1000")
	for _, name := range []string{"grep", "sort"} {
		program, err := exec.LookPath(name)
		if err := errors.Join(err, os.Symlink(program, filepath.Join(m.root, "bin", name))); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func readyMachine(t *testing.T) machine {
	m := bareMachine(t)
	m.program("uname", `[ "$1" = -m ] && echo x86_64 || echo 6.12.9-amd64`)
	m.program("id", "echo 0")
	m.program("go", "echo go1.26.8")
	for _, name := range []string{"micromamba", "git", "apt-get", "unshare"} {
		m.program(name, "")
	}
	m.write("usr/share/keyrings/debian-archive-keyring.gpg", "")
	m.write("proc/sys/net/ipv6/conf", "")
	m.write("sys/fs/cgroup/cgroup.procs", "")
	return m
}

func (m machine) write(name, content string) {
	file := filepath.Join(m.root, name)
	err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(content), 0o755))
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) program(name, script string) { m.write("bin/"+name, "#!/bin/sh\n"+script+"\n") }

// expect runs the script, which must name exactly that many problems, and say each of the texts.
func (m machine) expect(cluster string, problems int, texts ...string) {
	m.t.Helper()
	// Reading the script here also tells Go's test cache about it.
	script, err := os.ReadFile("preflight.sh")
	if err != nil {
		m.t.Fatal(err)
	}
	bash := exec.CommandContext(m.t.Context(), "bash", "-c", string(script), "preflight", cluster)
	bash.Env = []string{"PATH=" + m.root + "/bin", "PREFLIGHT_ROOT=" + m.root, "XDG_CACHE_HOME=" + m.root + "/cache"}
	printed, err := bash.CombinedOutput()
	output := string(printed)
	if strings.Count(output, "\n  Fix: ") != problems || (err != nil) != (problems > 0) {
		m.t.Errorf("want %d problems, and got the error %v after:\n%s", problems, err, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			m.t.Errorf("%q is missing from:\n%s", text, output)
		}
	}
}

func TestEveryMissingPrerequisiteIsNamedAtOnceWithItsFix(t *testing.T) {
	m := bareMachine(t)
	m.expect("local", 9, "go.dev/dl", "mamba.readthedocs.io", "install git", "Use Debian", "debian-archive-keyring",
		"x86-64", "Linux 6.3", "ipv6.disable=1", `sudo env "PATH=$PATH" make demo`)
	m.expect("existing", 5, "go.dev/dl")
}

func TestAnOldGoAndAnUnprivilegedContainerAreNamed(t *testing.T) {
	m := readyMachine(t)
	m.program("go", "echo go1.9.7")
	m.program("unshare", "exit 1")
	if err := os.RemoveAll(filepath.Join(m.root, "sys")); err != nil {
		t.Fatal(err)
	}
	m.expect("local", 3, "Go 1.26", "Namespaces", "/sys/fs/cgroup", "--privileged")
}

func TestTheStacksPortsMustBeFreeUnlessItRuns(t *testing.T) {
	var table string
	for address := range node.Forwards() {
		table += fmt.Sprintf("0: 0100007F:%04X 00000000:0000 0A\n", netip.MustParseAddrPort(address).Port())
	}
	m := readyMachine(t)
	m.write("proc/net/tcp", table)
	m.expect("local", len(node.Forwards()), "Port 18000 is in use")
	m.write("run/pilotlight-stack/node.json", "{}")
	m.expect("local", 0)
}

func TestTheExpectedTimeDependsOnTheCache(t *testing.T) {
	m := readyMachine(t)
	m.expect("local", 0, "first run compiles Knative", "minutes")
	m.expect("existing", 0, "first run compiles Pilotlight", "minutes")
	m.write("cache/pilotlight/tools/knative-1.done", "")
	m.write("cache/pilotlight/tools/runtimes-1.done", "")
	m.expect("local", 0, "earlier run", "minutes")
}

package server_test

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/agentarea/pilotlight/activation/activationtest"
	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/hack/step"
	"github.com/agentarea/pilotlight/hack/tools"
)

const chrootCapabilities = "+sys_chroot,+setuid,+setgid,+chown"

// chrootPod starts the service as a pod in chroot mode has it: as root with only the
// given capabilities, and with devices beside its volumes.
func chrootPod(t *testing.T, capabilities string) box {
	t.Helper()
	if os.Getuid() != 0 {
		t.Fatal("this test needs root, as the local stack does")
	}
	root := activationtest.Volumes(t)
	const setUp = `chmod 755 "$0"; for d in null zero urandom tty; do touch "$0/$d"; mount --bind /dev/$d "$0/$d"; done
		mkdir "$0/pts"; mount -t devpts -o newinstance,ptmxmode=666 devpts "$0/pts"; ln -s pts/ptmx "$0/ptmx"; exec "$@"`
	wrapper := []string{"sh", "-ec", setUp, root, "setpriv", "--inh-caps=-all", "--bounding-set=-all," + capabilities}
	pod := activationtest.StartUnder(t, wrapper, root, activationtest.NewSigner(t), "uid", protocol.EnvRootMode+"=chroot", "MIRROR=pod's")
	return box{pod.Client(task), t, pod}
}

func layerOf(t *testing.T, fill func(*tar.Writer) error) protocol.Layer {
	t.Helper()
	var blob bytes.Buffer
	archive := tar.NewWriter(&blob)
	if err := fill(archive); err != nil {
		t.Fatal(err)
	}
	_ = archive.Close()
	return protocol.Layer{
		SHA256: protocol.Digest(blob.Bytes()), Size: int64(blob.Len()),
		Open: func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(blob.Bytes())), nil },
	}
}

func shellImage(t *testing.T) *protocol.Image {
	t.Helper()
	shell := ok(tools.Shell.Ensure(t.Context(), step.NewReporter(io.Discard, t.TempDir())))
	return &protocol.Image{
		Digest: "sha256:test", WorkingDir: "/app", Env: []string{"PATH=/usr/bin", "COLOR=green", "MIRROR=image's"},
		Entrypoint: []string{"sh", "-c"}, Cmd: []string{`echo "$(id -u) $COLOR $(ls)" >/tmp/part; mv /tmp/part /tmp/started; exec sleep 900`},
		Layers: []protocol.Layer{
			layerOf(t, func(w *tar.Writer) error { return w.AddFS(os.DirFS(shell)) }),
			layerOf(t, headers(
				tar.Header{Name: "app/marker", Mode: 0o644},
				tar.Header{Name: "home/other/", Mode: 0o500, Uid: 1000, Gid: 1000},
				tar.Header{Name: "home/other/old", Mode: 0o400, Uid: 1000, Gid: 1000},
				tar.Header{Name: "opt/closed/", Mode: 0o555, Uid: 1000},
				tar.Header{Name: "opt/closed/old", Mode: 0o400, Uid: 1000},
				tar.Header{Name: "workspace/hidden", Mode: 0o644},
				tar.Header{Name: "etc/resolv.conf", Typeflag: tar.TypeSymlink, Linkname: "/run/none"},
			)),
			// Changes below folders that root without DAC_OVERRIDE could not enter.
			layerOf(t, headers(
				tar.Header{Name: "opt/closed/link", Typeflag: tar.TypeLink, Linkname: "home/other/old", Mode: 0o400, Uid: 1000},
				tar.Header{Name: "opt/closed/.wh.old"},
			)),
		},
	}
}

func headers(all ...tar.Header) func(*tar.Writer) error {
	return func(w *tar.Writer) error {
		for _, header := range all {
			if err := w.WriteHeader(&header); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestChrootModeRunsTheImageConfined(t *testing.T) {
	t.Parallel()
	b, image := chrootPod(t, chrootCapabilities), shellImage(t)
	_, err := b.Activate(t.Context(), nil)
	expectCode(t, "no image", err, protocol.Conflict)
	runtime := ok(b.Activate(t.Context(), image))
	expectCode(t, "assigning", b.Assign(t.Context()), "")
	if runtime.Python.Version != "" || runtime.Tools["bash"] == "" || runtime.Supervisor.CommandUID != protocol.UID {
		t.Errorf("got %+v", runtime)
	}
	b.expect("sha256sum <"+runtime.Supervisor.Path+" | cut -c-64", runtime.Supervisor.SHA256)
	b.expect(until("[ -e /tmp/started ]")+"; cat /tmp/started", "65532 green marker")
	b.expect(`echo $(id) $PWD $HOME $COLOR $MIRROR $(ls -A)`, "uid=65532(sandbox) gid=65532(sandbox) /workspace /home/sandbox green pod's")
	b.expect(`echo lost >/dev/null; cat /dev/null; head -c 4 /dev/urandom | wc -c`, "4")
	b.expect(`stat -c '%n %u %a %h' /opt/closed/* /home/other/`, "/opt/closed/link 1000 400 2\n/home/other/ 1000 500 2")
	b.expect("cat /etc/resolv.conf", strings.TrimSpace(string(ok(os.ReadFile("/etc/resolv.conf")))))
	b.run(`[ ! -e ` + b.pod.Workspace + ` -a /.. -ef / ] && ! touch /new && ! touch /.image/new && ! touch /usr/bin/new && ! cat /opt/closed/link && touch ~/new`)

	expectCode(t, "putting", b.put("f", "text"), "")
	b.expect("echo more >>f; ln -s /workspace/f link; cat f", "textmore")
	if got := ok(b.get("link")); got != "textmore\n" {
		t.Errorf("got %q", got)
	}
	c := command("(env -i setsid sleep 900 & echo $! >pid); sleep 900")
	b.execute(c, 0)
	b.run(until("[ -s pid ]") + "; kill -0 $(cat pid)")
	ok(b.Kill(t.Context(), c.ID))
	b.run("! kill -0 $(cat pid)")

	ok(b.Activate(t.Context(), image))
	image.Digest = "sha256:other"
	_, err = b.Activate(t.Context(), image)
	expectCode(t, "another image", err, protocol.Conflict)
}

func TestChrootModeFailsRatherThanRunUnconfinedOrAltered(t *testing.T) {
	t.Parallel()
	image, altered := shellImage(t), shellImage(t)
	altered.Layers[2].SHA256 = protocol.Digest(nil)
	for want, c := range map[string]struct {
		capabilities string
		image        *protocol.Image
	}{
		"SYS_CHROOT":   {"+setuid,+setgid,+chown", image},
		"SETUID":       {"+sys_chroot,+setgid,+chown", image},
		"SETGID":       {"+sys_chroot,+setuid,+chown", image},
		"layer 3 of 3": {chrootCapabilities, altered},
		"neither bash": {chrootCapabilities, &protocol.Image{}},
	} {
		b := chrootPod(t, c.capabilities)
		for range 2 {
			if _, err := b.Activate(t.Context(), c.image); protocol.CodeOf(err) != protocol.Failed || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		expectCode(t, want+": assigning", b.Assign(t.Context()), protocol.Conflict)
	}
}

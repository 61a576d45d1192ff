package rootfs

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// devices are what commands get in /dev.
var devices = []string{"null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm"}

// covered are the places where the image's own content is hidden, as it would be by mounts.
var covered = []string{
	"/dev", "/proc", "/sys",
	protocol.ImageDir, protocol.WorkspaceDir, protocol.HomeDir, protocol.UserHomeDir, protocol.TempDir,
}

// Build makes root, which holds the container's devices and volumes, into the image's root.
// The image is unpacked on the volume at protocol.ImageDir, and its top names are linked from root.
func Build(root string, image *protocol.Image, layers io.Reader) error {
	u, err := NewUnpacker(filepath.Join(root, protocol.ImageDir))
	if err != nil {
		return err
	}
	defer u.Close()
	for i, layer := range image.Layers {
		if err := u.ApplyBlob(layer, layers); err != nil {
			return fmt.Errorf("layer %d of %d: %w", i+1, len(image.Layers), err)
		}
	}
	if err := u.addRuntimeFiles(image.WorkingDir); err != nil {
		return err
	}
	if err := u.link(root, "/"); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(root, "dev"), 0o755); err != nil {
		return err
	}
	for _, device := range devices {
		if err := os.Symlink("../"+device, filepath.Join(root, "dev", device)); err != nil {
			return err
		}
	}
	return u.Finish()
}

// addRuntimeFiles adds what a container runtime would, a name for the user, and this program.
func (u *Unpacker) addRuntimeFiles(workingDir string) error {
	workingDir, err := u.resolve(workingDir)
	if err != nil {
		return err
	}
	errs := []error{
		u.makeParents(workingDir),
		u.copyIn("/proc/self/exe", protocol.InstalledProgram, 0o755),
		u.addAccount("/etc/passwd", fmt.Sprintf("sandbox:x:%d:%[1]d::%s:/bin/sh", protocol.UID, protocol.HomeDir)),
		u.addAccount("/etc/group", fmt.Sprintf("sandbox:x:%d:", protocol.UID)),
	}
	for _, name := range []string{"/etc/resolv.conf", "/etc/hosts", "/etc/hostname"} {
		errs = append(errs, ignoreMissing(u.copyIn(name, name, 0o644)))
	}
	return errors.Join(errs...)
}

func (u *Unpacker) put(name string, mode int64, content io.Reader) error {
	return u.applyEntry(&tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: mode, ModTime: time.Now()}, content, map[string]bool{})
}

func (u *Unpacker) copyIn(source, name string, mode int64) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return u.put(name, mode, file)
}

// addAccount adds a line to /etc/passwd or /etc/group, unless its id has one.
func (u *Unpacker) addAccount(name, line string) error {
	resolved, err := u.resolve(name)
	if err != nil {
		return err
	}
	var accounts []byte
	if info, err := u.root.Lstat(resolved); err == nil && info.Mode().IsRegular() {
		if accounts, err = u.root.ReadFile(resolved); err != nil {
			return err
		}
	}
	const idField = 2
	for known := range strings.Lines(string(accounts)) {
		if fields := strings.Split(known, ":"); len(fields) > idField && fields[idField] == strings.Split(line, ":")[idField] {
			return nil
		}
	}
	if len(accounts) > 0 && !bytes.HasSuffix(accounts, []byte("\n")) {
		line = "\n" + line
	}
	return u.put(name, 0o644, strings.NewReader(string(accounts)+line+"\n"))
}

// link makes what the image has in dir appear at the same place below root.
func (u *Unpacker) link(root, dir string) error {
	resolved, err := u.resolve(dir)
	if err != nil {
		return err
	}
	names, err := namesIn(u.root, resolved)
	if err != nil {
		return ignoreMissing(err)
	}
	for _, name := range names {
		switch place := path.Join(dir, name); {
		case slices.Contains(covered, place):
		case place == path.Dir(protocol.HomeDir):
			err = u.link(root, place)
		default:
			err = os.Symlink(path.Join(protocol.ImageDir, resolved, name), filepath.Join(root, place))
			if errors.Is(err, fs.ErrExist) {
				err = fmt.Errorf("the image has %s, a name that chroot mode needs for a device", place)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

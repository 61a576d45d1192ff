package paths

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Move gives a name a new path.
func (d Disk) Move(ctx context.Context, request protocol.MovePathRequest) (protocol.PathInfo, error) {
	from, err := d.locateEntry(request.From)
	if err != nil {
		return protocol.PathInfo{}, lookupError(request.From, err)
	}
	source, err := lstat(from.resolved)
	if err != nil {
		return protocol.PathInfo{}, lookupError(request.From, err)
	}
	if err := unix.Access(path.Dir(from.resolved), unix.W_OK); err != nil {
		return protocol.PathInfo{}, pathError(request.From, err)
	}
	to, err := d.locateEntry(request.To)
	if err != nil {
		return protocol.PathInfo{}, pathError(request.To, err)
	}
	if err := os.MkdirAll(path.Dir(to.resolved), 0o755); err != nil {
		return protocol.PathInfo{}, pathError(request.To, err)
	}
	err = unix.Rename(from.resolved, to.resolved)
	if errors.Is(err, unix.EXDEV) {
		err = d.moveAcross(ctx, from.resolved, to.resolved, source)
	}
	if err != nil {
		return protocol.PathInfo{}, pathError(request.To, err)
	}
	info, err := describe(to)
	return info, pathError(request.To, err)
}

// moveAcross moves between two mounts, as mv does. The copy appears whole, and only then does the source go.
func (d Disk) moveAcross(ctx context.Context, from, to string, source unix.Stat_t) error {
	// The workspace is mounted twice, so the destination may be the source, or lie in it.
	for above := to; above != "/"; above = path.Dir(above) {
		st, err := lstat(above)
		if err != nil || st.Dev != source.Dev || st.Ino != source.Ino {
			continue
		}
		if above == to {
			return nil
		}
		return protocol.Errorf(protocol.Invalid, "a directory cannot be moved into itself")
	}
	staged := path.Join(path.Dir(to), d.StagingPrefix+rand.Text())
	err := d.copyAll(ctx, from, staged, source)
	if err == nil {
		err = unix.Rename(staged, to)
	}
	if err != nil {
		_ = os.RemoveAll(staged)
		return err
	}
	if err := os.RemoveAll(from); err != nil {
		return protocol.Errorf(protocol.Invalid, "the copy is whole, but the source could not be removed: %v", err)
	}
	return nil
}

// copyAll copies a name with all that is below it, and keeps modes and times.
func (d Disk) copyAll(ctx context.Context, from, to string, source unix.Stat_t) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var err error
	switch modeOf(source).Type() {
	case 0:
		err = copyFile(from, to, source)
	case fs.ModeDir:
		err = d.copyFolder(ctx, from, to, source)
	case fs.ModeSymlink:
		err = copyLink(from, to)
	default:
		err = unix.Mknod(to, source.Mode, 0) // the user may make a FIFO or a socket, but no device
	}
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, to, []unix.Timespec{source.Atim, source.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

func (d Disk) copyFolder(ctx context.Context, from, to string, source unix.Stat_t) error {
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	err := d.each(from, func(name string, child unix.Stat_t) error {
		return d.copyAll(ctx, path.Join(from, name), path.Join(to, name), child)
	})
	if err != nil {
		return err
	}
	return unix.Chmod(to, source.Mode&^unix.S_IFMT)
}

func copyFile(from, to string, source unix.Stat_t) error {
	original, _, err := openRegular(from, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer original.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, original)
	return errors.Join(err, unix.Fchmod(int(copied.Fd()), source.Mode&^unix.S_IFMT), copied.Close())
}

func copyLink(from, to string) error {
	return at(from, func(parent int, last string) error {
		target, err := readlink(parent, last)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	})
}

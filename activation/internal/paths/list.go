package paths

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// Stat describes a name.
func (d Disk) Stat(name protocol.Path) (protocol.PathInfo, error) {
	found, err := d.locateName(name)
	if err != nil {
		return protocol.PathInfo{}, lookupError(name, err)
	}
	info, err := describe(found)
	return info, lookupError(name, err)
}

func describe(name place) (protocol.PathInfo, error) {
	st, err := lstat(name.resolved)
	if err != nil {
		return protocol.PathInfo{}, err
	}
	return infoOf(name, st), nil
}

func infoOf(name place, st unix.Stat_t) protocol.PathInfo {
	info := protocol.PathInfo{
		Path: protocol.Path(name.shown), Mode: modeOf(st), Size: st.Size,
		UID: st.Uid, GID: st.Gid, ModTime: st.Mtim.Nano(),
	}
	if info.Mode.Type() != fs.ModeSymlink {
		return info
	}
	target, err := resolve(name.resolved)
	if err != nil {
		return info // a loop, or a folder on the way is closed to the user
	}
	info.Target = protocol.Path(target)
	if st, err := lstat(target); err == nil {
		info.TargetMode = new(modeOf(st))
	}
	return info
}

var fileTypes = map[uint32]fs.FileMode{
	unix.S_IFDIR:  fs.ModeDir,
	unix.S_IFLNK:  fs.ModeSymlink,
	unix.S_IFIFO:  fs.ModeNamedPipe,
	unix.S_IFSOCK: fs.ModeSocket,
	unix.S_IFBLK:  fs.ModeDevice,
	unix.S_IFCHR:  fs.ModeDevice | fs.ModeCharDevice,
}

func modeOf(st unix.Stat_t) fs.FileMode {
	return fileTypes[st.Mode&unix.S_IFMT] | fs.FileMode(st.Mode).Perm()
}

var errNotFolder = protocol.Errorf(protocol.Invalid, "not a directory")

// locateFolder is locate for a folder that must exist.
func (d Disk) locateFolder(name protocol.Path) (place, error) {
	folder, err := d.locate(name)
	if err != nil {
		return place{}, err
	}
	st, err := lstat(folder.resolved)
	if err == nil && !modeOf(st).IsDir() {
		err = errNotFolder
	}
	return folder, err
}

// each visits a folder's names in no order, holding only a few at a time.
func (d Disk) each(folder string, visit func(name string, st unix.Stat_t) error) error {
	opened, err := open(folder, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer opened.Close()
	for {
		names, err := opened.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			if strings.HasPrefix(name, d.StagingPrefix) || checkProc(path.Join(folder, name)) != nil {
				continue
			}
			var st unix.Stat_t
			err := unix.Fstatat(int(opened.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW)
			if missing(err) {
				continue
			}
			if err != nil {
				return err
			}
			if err := visit(name, st); err != nil {
				return err
			}
		}
	}
}

// List describes what is in a folder, down to a depth.
func (d Disk) List(ctx context.Context, request protocol.ListPathRequest) ([]protocol.PathInfo, error) {
	if request.Depth < 1 {
		return nil, protocol.Errorf(protocol.Invalid, "depth must be at least 1")
	}
	folder, err := d.locateFolder(request.Path)
	if err != nil {
		return nil, lookupError(request.Path, err)
	}
	l := &listing{disk: d, entries: []protocol.PathInfo{}}
	if err := l.add(ctx, folder, request.Depth); err != nil {
		return nil, lookupError(request.Path, err)
	}
	return l.entries, nil
}

type listing struct {
	disk         Disk
	entries      []protocol.PathInfo
	names, bytes int
}

var errListingTooLarge = protocol.Errorf(protocol.TooLarge,
	"a listing has at most %d names, with %d bytes of paths; list a smaller folder, or less deeply",
	protocol.MaxListedNames, protocol.MaxListedBytes)

func (l *listing) add(ctx context.Context, folder place, depth int) error {
	var children []protocol.PathInfo
	err := l.disk.each(folder.resolved, func(name string, st unix.Stat_t) error {
		child := infoOf(folder.child(name), st)
		children = append(children, child)
		l.names++
		l.bytes += len(child.Path) + len(child.Target)
		if l.names > protocol.MaxListedNames || l.bytes > protocol.MaxListedBytes {
			return errListingTooLarge
		}
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	slices.SortFunc(children, func(a, b protocol.PathInfo) int { return cmp.Compare(a.Path, b.Path) })
	for _, child := range children {
		l.entries = append(l.entries, child)
		if !child.Mode.IsDir() || depth == 1 {
			continue
		}
		err := l.add(ctx, folder.child(path.Base(string(child.Path))), depth-1)
		if err != nil && !missing(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

func (p place) child(name string) place {
	return place{path.Join(p.shown, name), path.Join(p.resolved, name)}
}

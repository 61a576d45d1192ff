// Package paths reads, changes and watches any path that the sandbox's user may use.
//
// The service runs as that user, so the kernel checks nearly every right. The exception is the service's own
// folder in /proc, which the kernel opens to the service but not to commands. To keep callers out of it, this
// package follows symlinks itself, checks the path that results, and opens that without following any.
package paths

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/activation/symlink"
)

// Disk is the file system as the sandbox's user sees it.
type Disk struct {
	// Home is where relative paths start.
	Home string
	// StagingPrefix starts the names of files that are still arriving. Listings and watches leave them out.
	StagingPrefix string
}

// place is a path of a request.
type place struct {
	shown    string // absolute and clean, for answers
	resolved string // the same place, by a way without symlinks
}

// locate follows the symlinks in a path, the one at its end too.
func (d Disk) locate(name protocol.Path) (place, error) {
	absolute, err := d.absolute(name)
	if err != nil {
		return place{}, err
	}
	resolved, err := resolve(absolute)
	return place{path.Clean(absolute), resolved}, err
}

// locateName is locate for a call about the name itself, which may be a symlink.
func (d Disk) locateName(name protocol.Path) (place, error) {
	absolute, err := d.absolute(name)
	if err != nil {
		return place{}, err
	}
	parent, last := path.Split(strings.TrimRight(absolute, "/"))
	parent, err = resolve(parent)
	return place{path.Clean(absolute), path.Join(parent, last)}, err
}

// absolute does not clean the path, since ".." after a symlink leads to the parent of the link's target.
func (d Disk) absolute(name protocol.Path) (string, error) {
	absolute := string(name)
	if !path.IsAbs(absolute) {
		absolute = d.Home + "/" + absolute
	}
	if strings.Contains(absolute, "\x00") {
		return "", protocol.Errorf(protocol.Invalid, "a path holds no NUL byte")
	}
	return absolute, checkLength(absolute)
}

func checkLength(absolute string) error {
	if len(absolute) > protocol.MaxPathBytes || strings.Count(absolute, "/") > protocol.MaxPathDepth {
		return protocol.Errorf(protocol.Invalid, "a path has at most %d bytes and %d parts",
			protocol.MaxPathBytes, protocol.MaxPathDepth)
	}
	return nil
}

// resolve keeps the parts that do not exist as they are.
func resolve(absolute string) (string, error) {
	return symlink.Resolve(absolute, func(name string) (target string, err error) {
		err = at(name, func(parent int, last string) error {
			target, err = readlink(parent, last)
			return err
		})
		if missing(err) || errors.Is(err, unix.EINVAL) {
			return "", nil
		}
		return target, err
	})
}

func readlink(parent int, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(parent, name, target[:])
	if err != nil {
		return "", err
	}
	return string(target[:n]), nil
}

// at calls do with the folder that holds a resolved path, and the path's last name. It follows no symlink,
// so one that appears after the path was resolved is an error.
func at(resolved string, do func(parent int, last string) error) error {
	if err := checkLength(resolved); err != nil {
		return err
	}
	if err := checkProc(resolved); err != nil {
		return err
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	current, err := unix.Open("/", flags, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(current) }()
	if resolved == "/" {
		return do(current, ".")
	}
	names := strings.Split(resolved[1:], "/")
	for _, name := range names[:len(names)-1] {
		next, err := unix.Openat(current, name, flags, 0)
		if err != nil {
			return err
		}
		_ = unix.Close(current)
		current = next
	}
	return do(current, names[len(names)-1])
}

// publicProcNames are the names in a process's folder that read the same to everyone.
// /proc/mounts and /proc/net are links to two of them.
var publicProcNames = []string{"cgroup", "cmdline", "comm", "limits", "mountinfo", "mounts", "net", "status"}

// checkProc refuses what /proc tells only the service about itself. Each of its threads has a folder there.
func checkProc(resolved string) error {
	parts := strings.SplitN(resolved, "/", 5)
	if len(parts) < 4 || parts[1] != "proc" || slices.Contains(publicProcNames, parts[3]) {
		return nil
	}
	// The folder must exist before the next check. Otherwise a thread that starts after that check would pass it.
	if err := unix.Access("/proc/"+parts[2], unix.F_OK); err != nil {
		return err
	}
	if err := unix.Access("/proc/self/task/"+parts[2], unix.F_OK); !missing(err) {
		return unix.EACCES
	}
	return nil
}

func lstat(resolved string) (st unix.Stat_t, err error) {
	err = at(resolved, func(parent int, last string) error {
		return unix.Fstatat(parent, last, &st, unix.AT_SYMLINK_NOFOLLOW)
	})
	return st, err
}

var errNotRegular = protocol.Errorf(protocol.Invalid, "not a regular file")

func checkRegular(st unix.Stat_t) error {
	switch mode := modeOf(st); {
	case mode.IsDir():
		return unix.EISDIR
	case !mode.IsRegular():
		return errNotRegular
	}
	return nil
}

// open cannot block, even if the name has just become a FIFO.
func open(resolved string, flags int) (file *os.File, err error) {
	err = at(resolved, func(parent int, last string) error {
		fd, err := unix.Openat(parent, last, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err == nil {
			file = os.NewFile(uintptr(fd), resolved)
		}
		return err
	})
	return file, err
}

// openRegular looks before it opens, since opening a FIFO or a device has effects of its own.
func openRegular(resolved string, flags int) (*os.File, fs.FileInfo, error) {
	st, err := lstat(resolved)
	if err != nil {
		return nil, nil, err
	}
	if err := checkRegular(st); err != nil {
		return nil, nil, err
	}
	file, err := open(resolved, flags)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errNotRegular
	}
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

package rootfs

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"syscall"
)

// parent is the open folder of the latest file. Nearly every entry of an image is a new file beside the one before,
// and walking its path from the root for each step would take longer than writing it.
type parent struct {
	asked    string // as the archive names it
	resolved string
	dir      *os.Root
}

// addNewFile makes a regular file that replaces nothing, in a folder that exists, and returns its resolved name.
// For any other entry it does nothing and returns "".
func (u *Unpacker) addNewFile(header *tar.Header, content io.Reader) (string, error) {
	asked, base := path.Split(path.Clean("/" + header.Name))
	isWhiteout := strings.HasPrefix(base, whiteoutPrefix)
	if header.Typeflag != tar.TypeReg || isWhiteout || len(header.Name) >= syscall.PathMax {
		return "", nil
	}
	if u.parent.asked != asked && !u.openParent(asked) {
		return "", nil
	}
	file, err := u.parent.dir.OpenFile(base, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", nil //nolint:nilerr // The general way replaces what is there, or meets the same error.
	}
	info, err := file.Stat()
	if err == nil {
		u.pending[inode(info)] = attributesOf(header)
		_, err = io.Copy(file, content)
	}
	return path.Join(u.parent.resolved, base), errors.Join(err, file.Close())
}

func (u *Unpacker) openParent(asked string) bool {
	u.closeParent()
	resolved, err := u.resolve(asked)
	if err != nil {
		return false
	}
	// Opening a FIFO would block.
	if info, err := u.root.Lstat(resolved); err != nil || !info.IsDir() {
		return false
	}
	dir, err := u.root.OpenRoot(resolved)
	if err != nil {
		return false
	}
	u.parent = parent{asked, resolved, dir}
	return true
}

// closeParent must come before any change but a new file, since that may alter where a path leads.
func (u *Unpacker) closeParent() {
	if u.parent.dir != nil {
		_ = u.parent.dir.Close()
	}
	u.parent = parent{}
}

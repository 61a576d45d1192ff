package paths

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
)

func missing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// pathError gives an error its code, and the path that it is about.
func pathError(name protocol.Path, err error) error {
	if err == nil {
		return nil
	}
	code := protocol.CodeOf(err)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		code, err = codeOf(errno), errno
	}
	if code == "" {
		code = protocol.Failed
	}
	return protocol.Errorf(code, "path %.256q: %v", name, err)
}

func codeOf(errno unix.Errno) protocol.Code {
	switch errno {
	case unix.ENOENT:
		return protocol.NotFound
	case unix.ENOSPC, unix.EDQUOT, unix.EFBIG:
		return protocol.TooLarge
	case unix.EACCES, unix.EPERM, unix.EROFS, unix.ENOTDIR, unix.EISDIR, unix.EEXIST, unix.ENOTEMPTY,
		unix.ELOOP, unix.ENAMETOOLONG, unix.EINVAL, unix.EBUSY, unix.ETXTBSY, unix.ENXIO:
		return protocol.Invalid
	}
	return protocol.Failed
}

// lookupError is pathError for a call that only looks: below a file there is nothing to find.
func lookupError(name protocol.Path, err error) error {
	if missing(err) {
		err = unix.ENOENT
	}
	return pathError(name, err)
}

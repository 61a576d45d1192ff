package workspace

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// maxPaddingBytes bounds the zeros with which tar fills an archive's last record.
const maxPaddingBytes = 1 << 20

var errCutShort = invalid("the body ends before the two empty blocks that end a tar archive, so nothing was stored")

// Unpacked counts an archive's regular files.
type Unpacked struct {
	Files int
	Bytes int64
}

// Unpack commits the members of a tar stream below a folder, all of them or none.
// It needs the task's lock since OpenStored.
func (s *Stored) Unpack(ctx context.Context, folder protocol.Path, stream io.Reader) (Unpacked, error) {
	folder, _, err := s.resolve(ctx, folder, true)
	if err != nil {
		return Unpacked{}, err
	}
	u := &unpacker{stored: s, edit: s.tree.newEdit(ctx), folder: folder, archive: tar.NewReader(noEOF{stream})}
	defer u.edit.close()
	for {
		header, err := u.archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if errors.Is(err, ErrInvalid) {
			return Unpacked{}, err
		} else if err != nil {
			return Unpacked{}, invalid("the body is not an uncompressed tar archive: %w", err)
		}
		if err := u.add(ctx, header); err != nil {
			return Unpacked{}, fmt.Errorf("member %.200q: %w", header.Name, err)
		}
	}
	if err := checkPadding(stream); err != nil {
		return Unpacked{}, err
	}
	return u.count, u.edit.commit()
}

// noEOF turns a stream's end into errCutShort. Package tar would accept a stream that stops between two members.
type noEOF struct{ io.Reader }

func (r noEOF) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return n, err
	}
	if n > 0 {
		return n, nil
	}
	return 0, errCutShort
}

// checkPadding refuses a second archive after the first, which would be dropped without a word.
func checkPadding(stream io.Reader) error {
	padding, err := io.ReadAll(io.LimitReader(stream, maxPaddingBytes+1))
	if err != nil {
		return err
	}
	if len(padding) > maxPaddingBytes || len(bytes.Trim(padding, "\x00")) > 0 {
		return invalid("the body goes on after the end of its tar archive; send one archive at a time")
	}
	return nil
}

type unpacker struct {
	stored  *Stored
	edit    *edit
	folder  protocol.Path
	archive *tar.Reader
	count   Unpacked
}

func (u *unpacker) add(ctx context.Context, header *tar.Header) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil // git archive notes its commit in one.
	}
	entry, err := u.entryOf(header)
	if err != nil || entry.Path == "" && entry.Kind == protocol.Dir {
		return err // The top of the workspace has no mode or time to keep.
	}
	if err := u.checkPlace(ctx, &entry); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeLink {
		err = u.addCopy(entry.Path, header.Linkname)
	} else {
		err = u.edit.put(entry, u.archive)
	}
	if added := u.edit.entries[entry.Path]; err == nil && added.Kind == protocol.File {
		u.count.Files++
		u.count.Bytes += added.Size
	}
	return err
}

func (u *unpacker) pathOf(member string) (protocol.Path, error) {
	if strings.HasPrefix(member, "/") {
		return "", invalid("the name %.200q must be relative", member)
	}
	return joinPath(u.folder, member)
}

func (u *unpacker) entryOf(header *tar.Header) (protocol.Entry, error) {
	path, err := u.pathOf(header.Name)
	if err != nil {
		return protocol.Entry{}, err
	}
	entry := protocol.Entry{Path: path, Mode: header.FileInfo().Mode().Perm(), ModTime: header.ModTime.UnixNano()}
	if !time.Unix(0, entry.ModTime).Equal(header.ModTime) {
		return entry, invalid("its time must be between the years 1678 and 2262")
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeLink:
		entry.Kind, entry.Size = protocol.File, header.Size
	case tar.TypeDir:
		entry.Kind = protocol.Dir
	case tar.TypeSymlink:
		entry.Kind, entry.Mode, entry.Target = protocol.Symlink, 0, protocol.Path(header.Linkname)
	default:
		return entry, invalid("it is neither a file, a folder nor a link, so no workspace can keep it")
	}
	return entry, nil
}

// checkPlace refuses an entry that would take a folder's place, or need a file's or a link's for a folder.
// It keeps a dependency folder marked, since the rest of it would be lost with the mark.
func (u *unpacker) checkPlace(ctx context.Context, entry *protocol.Entry) error {
	for parent := range parents(entry.Path) {
		if u.edit.filled[parent] {
			break // It was checked for an earlier member.
		}
		if there, found, err := u.entryAt(ctx, parent); err != nil {
			return err
		} else if found && there.Kind != protocol.Dir {
			return invalid("%.200q is a %s and not a folder; delete it first", parent, there.Kind)
		}
	}
	there, found, err := u.entryAt(ctx, entry.Path)
	switch {
	case err != nil:
		return err
	case entry.Kind != protocol.Dir && (there.Kind == protocol.Dir || u.edit.filled[entry.Path]):
		return invalid("%.200q is a folder; delete it first, or name a path in it", entry.Path)
	case entry.Kind == protocol.Dir && found && there.Kind != protocol.Dir:
		return invalid("%.200q is a %s and not a folder; delete it first", entry.Path, there.Kind)
	}
	entry.Dependency = there.Dependency
	return nil
}

// entryAt returns what an earlier member has put at a path, or else what is stored there.
func (u *unpacker) entryAt(ctx context.Context, path protocol.Path) (entry protocol.Entry, found bool, err error) {
	there := u.edit.entries[path]
	if there == nil {
		there, err = u.stored.lookup(ctx, path)
	}
	if there == nil {
		return entry, false, err
	}
	return there.Entry, true, nil
}

// addCopy makes a hard link a file of its own, which shares the stored content.
func (u *unpacker) addCopy(path protocol.Path, member string) error {
	linked, err := u.pathOf(member)
	if err != nil {
		return err
	}
	original := u.edit.entries[linked]
	if original == nil || original.Kind == protocol.Dir {
		return invalid("it is a hard link to %.200q, which is no earlier file of the archive", member)
	}
	duplicate := *original
	duplicate.Path = path
	return u.edit.set(&duplicate)
}

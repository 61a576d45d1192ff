// Package localtar moves files between the local disk and a tar stream, with their modes, times, links and empty
// folders. It follows no link inside a folder, in either direction. Sending the stream is left to its caller.
package localtar

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// Tally counts what has moved so far. It may be read while a transfer runs.
type Tally struct{ Files, Bytes atomic.Int64 }

// Write counts content as it passes.
func (t *Tally) Write(p []byte) (int, error) {
	t.Bytes.Add(int64(len(p)))
	return len(p), nil
}

// Member is a local name, and the name that it has in the stream.
type Member struct{ Local, Name string }

// Source is what a stream will hold.
type Source struct {
	// Files are the regular files, and Bytes is their size together.
	Files []Member
	Bytes int64
	// Skipped are the sockets, FIFOs and devices, which cannot be among a task's files.
	Skipped []string

	members []Member
}

// File is one regular file, under the given name.
func File(local, name string) (*Source, error) {
	info, err := os.Stat(local)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; save its content to one first", local)
	}
	resolved, err := filepath.EvalSymlinks(local)
	return &Source{Files: []Member{{local, name}}, Bytes: info.Size(), members: []Member{{resolved, name}}}, err
}

// Folder is a folder, named ".", and all that is in it.
func Folder(local string) (*Source, error) {
	source := &Source{}
	// With the separator, a link that names the folder itself is followed.
	top := strings.TrimSuffix(local, "/") + "/"
	return source, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		name, err := filepath.Rel(top, path)
		source.add(Member{path, filepath.ToSlash(name)}, info)
		return err
	})
}

func (s *Source) add(member Member, info fs.FileInfo) {
	switch info.Mode().Type() {
	case 0:
		s.Files = append(s.Files, member)
		s.Bytes += info.Size()
	case fs.ModeDir, fs.ModeSymlink:
	default:
		s.Skipped = append(s.Skipped, member.Local)
		return
	}
	s.members = append(s.members, member)
}

// Pack writes the stream. After an error it lacks its end marker, so no reader takes it for whole.
func (s *Source) Pack(w io.Writer, tally *Tally) error {
	archive := tar.NewWriter(w)
	for _, member := range s.members {
		if err := pack(archive, member, tally); err != nil {
			return err
		}
	}
	return archive.Close()
}

func pack(archive *tar.Writer, member Member, tally *Tally) error {
	info, err := os.Lstat(member.Local)
	if err != nil {
		return err
	}
	// PAX keeps fractions of a second, by which make and git tell files apart.
	header := &tar.Header{
		Name: member.Name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX,
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(member.Local); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	file, err := os.Open(member.Local)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(io.MultiWriter(archive, tally), file, header.Size); err != nil {
		return fmt.Errorf("read %s: %w", member.Local, err)
	}
	tally.Files.Add(1)
	return nil
}

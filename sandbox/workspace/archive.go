package workspace

import (
	"archive/tar"
	"context"
	"io"
	"path"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/sandbox/workspace/internal/format"
)

// archiveBatch is how many entries have their contents fetched together.
const archiveBatch = 2048

// WriteArchive writes a tar stream: a folder as "./" and all that is below it, or a file as the only member.
// If the path is missing, it writes nothing. After any error the stream lacks its end marker.
func (s *Stored) WriteArchive(ctx context.Context, w io.Writer, name protocol.Path) error {
	top, err := s.find(ctx, name, true)
	if err != nil {
		return err
	}
	a := &archiver{tree: s.tree, archive: tar.NewWriter(w), batch: []format.Entry{*top}, opened: time.Now()}
	if top.Kind == protocol.Dir {
		a.folder = top.Path
		err = s.walk(ctx, top.Path, Page{Recursive: true}, func(entry format.Entry) error { return a.add(ctx, entry) })
	} else {
		a.batch[0].Path = protocol.Path(path.Base(string(name)))
	}
	if err != nil {
		return err
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	return a.archive.Close()
}

type archiver struct {
	tree    *storedTree
	archive *tar.Writer
	// folder is what the members' names are relative to.
	folder protocol.Path
	batch  []format.Entry
	// opened is the time of the entries that have none.
	opened time.Time
}

func (a *archiver) add(ctx context.Context, entry format.Entry) error {
	a.batch = append(a.batch, entry)
	if len(a.batch) < archiveBatch {
		return nil
	}
	return a.flush(ctx)
}

func (a *archiver) flush(ctx context.Context) error {
	contents := a.tree.openContents(ctx, a.batch)
	defer contents.close()
	buffer := make([]byte, 64<<10)
	for _, entry := range a.batch {
		if err := a.archive.WriteHeader(a.header(entry.Entry)); err != nil {
			return err
		}
		if _, err := io.CopyBuffer(a.archive, contents.next(), buffer); err != nil {
			return err
		}
	}
	a.batch = a.batch[:0]
	return nil
}

func (a *archiver) header(entry protocol.Entry) *tar.Header {
	name := strings.TrimPrefix(strings.TrimPrefix(string(entry.Path), string(a.folder)), "/")
	// PAX keeps fractions of a second, by which make and git tell files apart.
	header := &tar.Header{Name: name, Mode: int64(entry.Mode), ModTime: a.opened, Format: tar.FormatPAX}
	if entry.ModTime != 0 {
		header.ModTime = time.Unix(0, entry.ModTime)
	}
	switch entry.Kind {
	case protocol.Dir:
		header.Typeflag, header.Name = tar.TypeDir, path.Clean(name)+"/"
	case protocol.Symlink:
		header.Typeflag, header.Linkname, header.Mode = tar.TypeSymlink, string(entry.Target), 0o777
	default:
		header.Typeflag, header.Size = tar.TypeReg, entry.Size
	}
	return header
}

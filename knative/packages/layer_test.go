package packages

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentarea/pilotlight/test/ensure"
)

var must = ensure.NoError

func archiveOf(t testing.TB, headers ...tar.Header) []byte {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, header := range headers {
		must(t, archive.WriteHeader(&header))
		_, err := archive.Write(make([]byte, header.Size))
		must(t, err)
	}
	must(t, archive.Close())
	return packed.Bytes()
}

func headersOf(t testing.TB, layer io.Reader) (headers []*tar.Header) {
	for archive := tar.NewReader(layer); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return headers
		}
		must(t, err)
		headers = append(headers, header)
	}
}

var (
	folder = tar.Header{Typeflag: tar.TypeDir, Name: "bin"}
	link   = tar.Header{Typeflag: tar.TypeSymlink, Name: "etc", Linkname: "/etc"}
)

func TestALayerHoldsOnlyTheBridgeUsersPlainFiles(t *testing.T) {
	var layer bytes.Buffer
	must(t, rewrite(&layer, bytes.NewReader(archiveOf(t, folder, link,
		tar.Header{Name: "bin/su", Mode: 0o6777, Size: 3, PAXRecords: map[string]string{"SCHILY.xattr.security.capability": "all"}},
	)), 1<<20))
	var got []string
	for _, h := range headersOf(t, &layer) {
		got = append(got, fmt.Sprintf("%s %o %d %d %v %s", h.Name, h.Mode, h.Uid, h.Size, h.PAXRecords, h.Linkname))
	}
	if diff := cmp.Diff([]string{
		"home 755 0 0 map[] ", "home/pilotlight 755 65532 0 map[] ", "home/pilotlight/bin 700 65532 0 map[] ",
		"home/pilotlight/etc 600 65532 0 map[] /etc", "home/pilotlight/bin/su 755 65532 3 map[] ",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnArchiveThatReachesFurtherIsRefused(t *testing.T) {
	file := archiveOf(t, tar.Header{Name: "a", Size: 2000})
	for what, c := range map[string]struct {
		archive []byte
		cause   string
	}{
		"a parent":         {archiveOf(t, tar.Header{Name: "../../usr/local/bin/bridge"}), "not a plain one"},
		"an absolute path": {archiveOf(t, tar.Header{Name: "/etc/passwd"}), "not a plain one"},
		"a long name":      {archiveOf(t, tar.Header{Name: strings.Repeat("a", 256)}), "too long"},
		"through a link":   {archiveOf(t, link, tar.Header{Name: "etc/passwd"}), "not in a folder"},
		"a replaced home":  {archiveOf(t, tar.Header{Typeflag: tar.TypeSymlink, Name: ".", Linkname: "/"}), "twice"},
		"a folder, a link": {archiveOf(t, folder, tar.Header{Typeflag: tar.TypeSymlink, Name: "bin", Linkname: "/"}), "twice"},
		"a whiteout":       {archiveOf(t, tar.Header{Name: ".wh..wh..opq"}), "would delete"},
		"a device":         {archiveOf(t, tar.Header{Typeflag: tar.TypeChar, Name: "mem"}), "other than files"},
		"a hard link":      {archiveOf(t, tar.Header{Typeflag: tar.TypeLink, Name: "a", Linkname: "etc/passwd"}), "other than files"},
		"a large file":     {archiveOf(t, tar.Header{Name: "a", Size: 20_000}), "larger than"},
		"large headers":    {archiveOf(t, tar.Header{Name: "a", PAXRecords: map[string]string{"comment": strings.Repeat("a", 20_000)}}), "larger than"},
		"a part":           {file[:1000], "broke off"},
	} {
		if err := rewrite(io.Discard, bytes.NewReader(c.archive), 10_000); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: %v, want %q", what, err, c.cause)
		}
	}
}

func FuzzALayerStaysInTheHome(f *testing.F) {
	f.Add(archiveOf(f, folder, link, tar.Header{Name: "bin/a", Size: 1}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		var layer bytes.Buffer
		if rewrite(&layer, bytes.NewReader(archive), 1<<16) != nil {
			return
		}
		folders := map[string]bool{"home/pilotlight": true}
		for _, h := range headersOf(t, &layer)[2:] {
			if !folders[path.Dir(h.Name)] || h.Name != path.Clean(h.Name) || h.Mode&^0o755 != 0 || h.Uid == 0 {
				t.Fatalf("%+v", h)
			}
			folders[h.Name] = h.Typeflag == tar.TypeDir
		}
	})
}

package harness

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"testing"
)

// Tarball packs files, by name, as a .tgz.
func Tarball(t testing.TB, files map[string]string) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		Must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := io.WriteString(archive, content)
		Must(t, err)
	}
	Must(t, archive.Close())
	Must(t, compressed.Close())
	return packed.Bytes()
}

// Zip packs files, by name, as a .zip.
func Zip(t testing.TB, files map[string]string) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		file, err := archive.Create(name)
		Must(t, err)
		_, err = io.WriteString(file, content)
		Must(t, err)
	}
	Must(t, archive.Close())
	return packed.Bytes()
}

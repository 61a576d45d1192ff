package paths

import (
	"bytes"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/readers"
)

// generatedReadTimeout ends the read of a file of the kernel's that waits for something to report.
const generatedReadTimeout = 10 * time.Second

// Read opens a regular file at the part that the request asks for.
func (d Disk) Read(request protocol.ReadPathRequest) (protocol.PathContent, io.ReadCloser, error) {
	head, content, err := d.read(request)
	return head, content, lookupError(request.Path, err)
}

func (d Disk) read(request protocol.ReadPathRequest) (protocol.PathContent, io.ReadCloser, error) {
	source, err := d.locate(request.Path)
	if err != nil {
		return protocol.PathContent{}, nil, err
	}
	file, info, err := openRegular(source.resolved, unix.O_RDONLY)
	if err != nil {
		return protocol.PathContent{}, nil, err
	}
	head := protocol.PathContent{Size: info.Size(), ModTime: info.ModTime().UnixNano()}
	var content io.ReaderAt = file
	// The kernel's own files claim to be empty, or to fill a page.
	if head.Size == 0 || head.Size == int64(os.Getpagesize()) {
		generated, err := readGenerated(file)
		if err != nil {
			_ = file.Close()
			return protocol.PathContent{}, nil, err
		}
		content, head.Size = generated, generated.Size()
	}
	head.Offset = min(request.Offset, head.Size)
	if request.Offset < 0 {
		head.Offset = max(0, head.Size+request.Offset)
	}
	head.Length = head.Size - head.Offset
	if request.Length > 0 {
		head.Length = min(head.Length, request.Length)
	}
	return head, readers.WithClose(io.NewSectionReader(content, head.Offset, head.Length), file.Close), nil
}

func readGenerated(file *os.File) (*bytes.Reader, error) {
	_ = file.SetReadDeadline(time.Now().Add(generatedReadTimeout)) // a file on a disk takes none, and needs none
	content, err := io.ReadAll(io.LimitReader(file, protocol.MaxGeneratedBytes+1))
	if len(content) > protocol.MaxGeneratedBytes {
		err = protocol.Errorf(protocol.TooLarge,
			"a file of unknown size is read up to %d bytes", protocol.MaxGeneratedBytes)
	}
	return bytes.NewReader(content), err
}

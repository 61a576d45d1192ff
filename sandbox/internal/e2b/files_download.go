package e2b

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/agentarea/pilotlight/activation/protocol"
)

// downloadWriteTimeout ends a download whose client has stopped reading.
const downloadWriteTimeout = 5 * time.Minute

// download answers GET /files. A browser saves the file; the listener's headers keep it from running as a page.
func download(w http.ResponseWriter, r *http.Request) error {
	name := r.URL.Query().Get("path")
	if name == "" {
		return protocol.Errorf(protocol.Invalid, "path: it is required")
	}
	request := protocol.ReadPathRequest{Path: podPath(name)}
	var ranged bool
	if r.Header.Get("If-Range") == "" { // With If-Range the whole file is sent, since it has no strong validator.
		request.Offset, request.Length, ranged = parseRange(r.Header.Get("Range"))
	}
	head, content, err := sandboxOf(r.Context()).Pod.ReadPath(r.Context(), request)
	if err != nil {
		return err
	}
	defer content.Close()

	header := w.Header()
	if ranged && head.Length == 0 {
		header.Set("Content-Range", fmt.Sprintf("bytes */%d", head.Size))
		refuseRequest(w, http.StatusRequestedRangeNotSatisfiable, fmt.Sprintf("Range: the size is %d bytes", head.Size))
		return nil
	}
	saveAs := map[string]string{"filename": path.Base(name)}
	header.Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream"))
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", saveAs))
	header.Set("Content-Length", strconv.FormatInt(head.Length, 10))
	header.Set("Last-Modified", time.Unix(0, head.ModTime).UTC().Format(http.TimeFormat))
	header.Set("Accept-Ranges", "bytes")
	if ranged {
		header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", head.Offset, head.Offset+head.Length-1, head.Size))
		w.WriteHeader(http.StatusPartialContent)
	}
	if r.Method == http.MethodHead {
		return nil
	}
	if _, err := io.Copy(downloadWriter{w}, content); err != nil {
		panic(http.ErrAbortHandler) // a broken connection is the only way to say that the file is not whole
	}
	return nil
}

type downloadWriter struct{ w http.ResponseWriter }

func (d downloadWriter) Write(p []byte) (int, error) {
	// It fails only on a closed connection, and then so does the write.
	_ = http.NewResponseController(d.w).SetWriteDeadline(time.Now().Add(downloadWriteTimeout))
	return d.w.Write(p)
}

// parseRange reads one range of bytes, as a ReadPathRequest takes it. HTTP lets a server ignore any other.
func parseRange(header string) (offset, length int64, ok bool) {
	bounds, inBytes := strings.CutPrefix(header, "bytes=")
	from, to, dashed := strings.Cut(bounds, "-")
	first, firstErr := strconv.ParseUint(from, 10, 62)
	last, lastErr := strconv.ParseUint(to, 10, 62)
	switch {
	case !inBytes || !dashed:
		return 0, 0, false
	case from == "" && lastErr == nil && last > 0:
		return -int64(last), 0, true
	case firstErr == nil && to == "":
		return int64(first), 0, true
	case firstErr == nil && lastErr == nil && first <= last:
		return int64(first), int64(last-first) + 1, true
	}
	return 0, 0, false
}

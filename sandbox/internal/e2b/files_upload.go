package e2b

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/agentarea/pilotlight/activation/protocol"
)

const (
	// maxUploadBytes bounds the body of an upload, after decompression.
	maxUploadBytes = protocol.MaxWriteBytes
	maxUploadParts = 10_000
)

type uploadedFile struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Type string `json:"type"`
}

// upload answers POST /files. Each file is written whole or not at all, and an error leaves those before it.
func (s *Server) upload(w http.ResponseWriter, r *http.Request) error {
	sandbox := sandboxOf(r.Context())
	var uploaded []uploadedFile
	err := eachUploadedFile(r, func(name string, content io.Reader) error {
		defer s.Sandboxes.Changed(sandbox.ID)
		info, err := sandbox.Pod.WritePath(r.Context(), podPath(name), uploadReader{content})
		if err != nil {
			return err
		}
		written := string(info.Path)
		uploaded = append(uploaded, uploadedFile{Name: path.Base(written), Path: written, Type: "file"})
		return nil
	})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(uploaded) // It fails only if the client has left.
	return nil
}

// eachUploadedFile calls write for each file of a request, in turn, and at least once.
func eachUploadedFile(r *http.Request, write func(name string, content io.Reader) error) error {
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Metadata-") {
			return protocol.Errorf(protocol.Invalid, "%s: metadata on files is not offered", name)
		}
	}
	body, err := decodedBody(r)
	if err != nil {
		return err
	}
	name := r.URL.Query().Get("path")
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case mediaType == "multipart/form-data":
		return eachFilePart(multipart.NewReader(body, parameters["boundary"]), name, write)
	case mediaType != "application/octet-stream":
		return protocol.Errorf(protocol.Invalid,
			"Content-Type: it must be multipart/form-data or application/octet-stream")
	case name == "":
		return protocol.Errorf(protocol.Invalid, "path: it is required with application/octet-stream")
	}
	return write(name, body)
}

func decodedBody(r *http.Request) (io.Reader, error) {
	if r.ContentLength > maxUploadBytes {
		return nil, bodyError(&http.MaxBytesError{})
	}
	body := http.MaxBytesReader(nil, r.Body, maxUploadBytes)
	switch strings.ToLower(r.Header.Get("Content-Encoding")) {
	case "", "identity":
		return body, nil
	case "gzip":
		plain, err := gzip.NewReader(body)
		if err != nil {
			return nil, bodyError(err)
		}
		return http.MaxBytesReader(nil, plain, maxUploadBytes), nil
	}
	return nil, protocol.Errorf(protocol.Invalid, "Content-Encoding: it must be gzip or identity")
}

// eachFilePart takes the parts named "file". With a path in the URL, which may be signed, it writes only there.
func eachFilePart(parts *multipart.Reader, urlPath string, write func(string, io.Reader) error) error {
	files := 0
	for count := 1; ; count++ {
		part, err := parts.NextPart()
		if err == io.EOF { // a body that breaks off gives a wrapped io.EOF
			break
		}
		if err != nil {
			return bodyError(err)
		}
		// Part.FileName would cut the folders off.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		name := cmp.Or(urlPath, disposition["filename"])
		switch {
		case count > maxUploadParts:
			return protocol.Errorf(protocol.Invalid,
				"body: it has more than %d parts; the rest is not written", maxUploadParts)
		case disposition["name"] != "" && disposition["name"] != "file" && disposition["filename"] == "":
			continue // another field of a form
		case disposition["name"] != "file":
			return protocol.Errorf(protocol.Invalid, `body: part %d must be named "file"`, count)
		case name == "":
			return protocol.Errorf(protocol.Invalid, "path: it is required, since part %d has no filename", count)
		case urlPath != "" && files > 0:
			return protocol.Errorf(protocol.Invalid, "path: it takes one file, so only the first part was written")
		}
		if err := write(name, part); err != nil {
			return err
		}
		files++
	}
	if files == 0 {
		return protocol.Errorf(protocol.Invalid, `body: it has no part named "file"`)
	}
	return nil
}

// uploadReader marks the errors of an upload's body as the client's, and not the sandbox's.
type uploadReader struct{ content io.Reader }

func (u uploadReader) Read(p []byte) (int, error) {
	n, err := u.content.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = bodyError(err)
	}
	return n, err
}

func bodyError(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return protocol.Errorf(protocol.TooLarge, "body: an upload has at most %d bytes", int64(maxUploadBytes))
	}
	return protocol.Errorf(protocol.Invalid, "body: it is malformed or broke off: %v", err)
}

package s3test

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

const packBytes = 4 << 20

// Objects returns the size of each of the task's objects whose key starts with prefix.
func (p *Python) Objects(prefix string) map[string]int64 {
	p.t.Helper()
	sizes := map[string]int64{}
	options := minio.ListObjectsOptions{Prefix: p.root + prefix, Recursive: true}
	for info := range p.client.ListObjectsIter(context.Background(), p.bucket, options) {
		if info.Err != nil {
			p.t.Fatalf("list %s: %v", prefix, info.Err)
		}
		sizes[strings.TrimPrefix(info.Key, p.root)] = info.Size
	}
	return sizes
}

// Presign returns a URL with which anyone may use that method on one of the task's objects, for an hour.
func (p *Python) Presign(method, key string) string {
	p.t.Helper()
	address, err := p.client.Presign(context.Background(), method, p.bucket, p.root+key, time.Hour, nil)
	if err != nil {
		p.t.Fatalf("presign %s: %v", key, err)
	}
	return address.String()
}

// TreeGeneration returns the generation of the task's own tree, which is 0 if it has none.
func (p *Python) TreeGeneration() int {
	p.t.Helper()
	generation, _ := p.Document("tree/head.json")["generation"].(float64)
	return int(generation)
}

// Stored returns the content of every source file of the task's own tree, or of its manifest if it has no tree.
// If only some paths are named, the other files of a tree are listed without content.
// It follows docs/reference/task-files.md and shares no code with the manager, so it notices when the format strays.
func (p *Python) Stored(only ...string) map[string]string {
	p.t.Helper()
	head := p.Document("tree/head.json")
	if head == nil {
		return p.Files()
	}
	r := &treeReader{Python: p, only: only, packs: map[string]string{}, files: map[string]string{}}
	if text := head["source"].(string); text != "empty" {
		var root stored
		_, err := fmt.Sscanf(text, "%d-%x:%d+%d:%s",
			&root.generation, &root.nonce, &root.offset, &root.size, &root.digest)
		r.must(err)
		r.folder(root, "")
	}
	return r.files
}

// stored is a node or a file's content.
type stored struct {
	size, generation, offset int64
	nonce                    uint64
	digest                   string
}

type treeReader struct {
	*Python
	only         []string
	packs, files map[string]string
}

func (r *treeReader) must(err error) {
	if err != nil {
		r.t.Fatalf("the task's tree is malformed: %v", err)
	}
}

func (r *treeReader) read(s stored) string {
	var content string
	if s.generation == 0 && s.size > 0 {
		content, _ = r.Get("objects/" + s.digest)
	}
	var parts []string
	for at, end := s.offset, s.offset+s.size; s.generation > 0 && at < end; {
		key := fmt.Sprintf("tree/packs/%d-%016x/%d", s.generation, s.nonce, at/packBytes)
		if r.packs[key] == "" {
			r.packs[key], _ = r.Get(key)
		}
		start := at % packBytes
		length := min(end-at, packBytes-start)
		if start+length > int64(len(r.packs[key])) {
			r.t.Fatalf("%s is missing, or too short", key)
		}
		parts = append(parts, r.packs[key][start:start+length])
		at += length
	}
	content += strings.Join(parts, "")
	if Digest(content) != s.digest {
		r.t.Fatalf("%+v does not have its digest", s)
	}
	return content
}

func (r *treeReader) folder(ref stored, prefix string) {
	if ref.size == 0 {
		return
	}
	node := bufio.NewReader(strings.NewReader(r.read(ref)))
	number := func() int64 {
		value, err := binary.ReadVarint(node)
		r.must(err)
		return value
	}
	take := func(size int64) []byte {
		data := make([]byte, size)
		_, err := io.ReadFull(node, data)
		r.must(err)
		return data
	}
	place := func(size int64) stored {
		s := stored{size: size, digest: fmt.Sprintf("%x", take(32))}
		s.generation = number()
		s.nonce = binary.BigEndian.Uint64(take(8))
		s.offset = number()
		return s
	}
	below := func(prefix string) {
		if size := number(); size > 0 {
			r.folder(place(size), prefix)
		}
	}
	split := take(1)[0] == 'S'
	for _, err := node.Peek(1); err == nil; _, err = node.Peek(1) {
		if split {
			below(prefix)
			continue
		}
		path := prefix + string(take(number()))
		kind := take(1)[0]
		number() // the mode
		number() // the time
		switch kind {
		case 'f':
			content := place(number())
			r.files[path] = ""
			if r.only == nil || slices.Contains(r.only, path) {
				r.files[path] = r.read(content)
			}
		case 'l':
			take(number())
		default:
			below(path + "/")
		}
	}
}

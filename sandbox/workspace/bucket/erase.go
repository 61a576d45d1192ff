package bucket

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

// ErrDenied says that the manager's S3 credential may not list versions, or may not delete.
var ErrDenied = errors.New("the S3 credential needs s3:ListBucketVersions, s3:DeleteObject and s3:DeleteObjectVersion")

const (
	// pageSize is the most that S3 lists or deletes in one call.
	pageSize = 1000
	// listTimeout bounds a listing of any number of pages.
	listTimeout = 10 * time.Minute
)

// Version is one version of a key, or a marker that hides its versions. Without versioning, a key has one.
type Version struct {
	Key, ID  string
	Size     int64
	Modified time.Time
	// Latest says that a read of the key finds this version.
	Latest bool
}

// Versions yields every version of the keys that start with prefix. An error is the last thing that it yields.
func (f Folder) Versions(ctx context.Context, prefix string) iter.Seq2[Version, error] {
	return f.list(ctx, prefix, true)
}

// Folders names the folders directly below a prefix that ends in a slash, even those that hold only old versions.
func (f Folder) Folders(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	for found, err := range f.list(ctx, prefix, false) {
		if err != nil {
			return nil, err
		}
		if name, isFolder := strings.CutSuffix(strings.TrimPrefix(found.Key, prefix), "/"); isFolder {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (f Folder) list(ctx context.Context, prefix string, recursive bool) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		for info := range f.listVersions(ctx, prefix, recursive) {
			if info.Err != nil {
				yield(Version{}, f.explainErasing("list the versions of", prefix, info.Err))
				return
			}
			version := Version{
				Key: strings.TrimPrefix(info.Key, f.prefix), ID: info.VersionID,
				Size: info.Size, Modified: info.LastModified, Latest: info.IsLatest,
			}
			if !yield(version, nil) {
				return
			}
		}
		// The client ends a cancelled listing as if it were complete.
		if err := ctx.Err(); err != nil {
			yield(Version{}, f.explain("list the versions of", prefix, err))
		}
	}
}

// listVersions lists the keys themselves on a server that knows nothing of versions, such as R2.
func (f Folder) listVersions(ctx context.Context, prefix string, recursive bool) iter.Seq[minio.ObjectInfo] {
	return func(yield func(minio.ObjectInfo) bool) {
		client, err := f.bucket.server.client(ctx)
		if err != nil {
			yield(minio.ObjectInfo{Err: err})
			return
		}
		options := minio.ListObjectsOptions{Prefix: f.prefix + prefix, Recursive: recursive, WithVersions: true}
		for info := range client.ListObjectsIter(ctx, f.bucket.name, options) {
			if minio.ToErrorResponse(info.Err).Code == minio.NotImplemented {
				options.WithVersions = false
				break
			}
			if !yield(info) {
				return
			}
		}
		if options.WithVersions {
			return
		}
		for info := range client.ListObjectsIter(ctx, f.bucket.name, options) {
			info.IsLatest = true
			if !yield(info) {
				return
			}
		}
	}
}

// Delete removes exactly those versions, for good. One that is gone already is no error.
func (f Folder) Delete(ctx context.Context, versions []Version) error {
	for page := range slices.Chunk(versions, pageSize) {
		if err := f.deletePage(ctx, page); err != nil {
			return err
		}
	}
	return nil
}

func (f Folder) deletePage(ctx context.Context, page []Version) error {
	ctx, cancel := within(ctx, 0)
	defer cancel()
	objects := make([]minio.ObjectInfo, len(page))
	for i, version := range page {
		objects[i] = minio.ObjectInfo{Key: f.prefix + version.Key, VersionID: version.ID}
	}
	client, err := f.bucket.server.client(ctx)
	if err != nil {
		return f.explain("delete", page[0].Key, err)
	}
	results, err := client.RemoveObjectsWithIter(ctx, f.bucket.name,
		slices.Values(objects), minio.RemoveObjectsOptions{})
	if err != nil {
		return f.explain("delete", page[0].Key, err)
	}
	for result := range results {
		if result.Err != nil && minio.ToErrorResponse(result.Err).Code != minio.NoSuchKey {
			return f.explainErasing("delete", strings.TrimPrefix(result.ObjectName, f.prefix), result.Err)
		}
	}
	return f.explain("delete", page[0].Key, ctx.Err())
}

// CheckErase returns ErrDenied if the credential may not erase in this folder. It changes nothing.
func (f Folder) CheckErase(ctx context.Context) error {
	// With a version named, S3 leaves no marker behind. "null" is the version of a key that has no other.
	absent := Version{Key: "_never-written", ID: "null"}
	if _, err := f.firstPage(ctx, absent.Key); err != nil {
		return err
	}
	return f.deletePage(ctx, []Version{absent})
}

// Erase deletes every version of the keys that start with prefix, and returns once a listing shows none.
// Older versions go before the latest, so that a key does not go back in time if Erase is interrupted.
func (f Folder) Erase(ctx context.Context, prefix string) error {
	var deleted []Version
	for {
		page, err := f.firstPage(ctx, prefix)
		if err != nil || len(page) == 0 {
			return err
		}
		if older := slices.DeleteFunc(slices.Clone(page), func(v Version) bool { return v.Latest }); len(older) > 0 {
			page = older
		}
		if slices.Equal(page, deleted) {
			return fmt.Errorf("%s is still there after the server has said that it is deleted", f.URI(page[0].Key))
		}
		if err := f.deletePage(ctx, page); err != nil {
			return err
		}
		deleted = page
	}
}

func (f Folder) firstPage(ctx context.Context, prefix string) ([]Version, error) {
	var page []Version
	for version, err := range f.Versions(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		page = append(page, version)
		if len(page) == pageSize {
			break
		}
	}
	return page, nil
}

func (f Folder) explainErasing(verb, key string, err error) error {
	if minio.ToErrorResponse(err).Code == minio.AccessDenied {
		err = fmt.Errorf("%w: %w", err, ErrDenied)
	}
	return f.explain(verb, key, err)
}

package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/agentarea/pilotlight/config"
)

const (
	idleConnections    = 64
	credentialsTimeout = 10 * time.Second
)

// ErrWrongRegion says that the server refuses the region that is set.
var ErrWrongRegion = errors.New("the bucket is in another region")

// connector makes the client for the bucket's region.
type connector struct {
	host, bucket string
	// probeKey is any key that the credential may read.
	probeKey string
	// options have the region to try first.
	options minio.Options
	first   *minio.Core
	// found is nil until the region is known.
	found atomic.Pointer[minio.Core]
}

func newConnector(settings config.S3, probeKey string) (*connector, error) {
	endpoint, err := url.Parse(cmp.Or(settings.Endpoint, "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	region := cmp.Or(settings.Region, settings.LikelyRegion, s3utils.GetRegionFromURL(*endpoint), "us-east-1")
	options := minio.Options{
		Secure: endpoint.Scheme == "https", Region: region,
		BucketLookup: minio.BucketLookupDNS, MaxRetries: attempts,
		Creds: credentials.NewStaticV4(settings.AccessKeyID, settings.SecretAccessKey, settings.SessionToken),
	}
	if settings.AccessKeyID == "" {
		identity := &credentials.IAM{Region: region, Client: &http.Client{Timeout: credentialsTimeout}}
		options.Creds = credentials.New(identity)
	}
	if settings.PathStyle {
		options.BucketLookup = minio.BucketLookupPath
	}
	transport, err := minio.DefaultTransport(options.Secure)
	if err != nil {
		return nil, err
	}
	transport.MaxIdleConnsPerHost = idleConnections
	options.Transport = transport
	c := &connector{host: endpoint.Host, bucket: settings.Bucket, probeKey: probeKey, options: options}
	if c.first, err = c.clientFor(region); err != nil {
		return nil, fmt.Errorf("S3 endpoint %s: %w", endpoint, err)
	}
	if settings.Region != "" {
		c.found.Store(c.first)
	}
	return c, nil
}

func (c *connector) clientFor(region string) (*minio.Core, error) {
	options := c.options
	options.Region = region
	return minio.NewCore(c.host, &options)
}

// client learns the region from the answer to one read. minio-go would call GetBucketLocation, which takes
// a right of its own, is not on every server, and is not repeated when the server is busy.
func (c *connector) client(ctx context.Context) (*minio.Core, error) {
	if found := c.found.Load(); found != nil {
		return found, nil
	}
	client := c.first
	body, _, _, err := client.GetObject(ctx, c.bucket, c.probeKey, minio.GetObjectOptions{})
	switch answer := minio.ToErrorResponse(err); {
	case err == nil:
		_ = body.Close()
	case answer.Code == minio.NoSuchKey:
	case answer.StatusCode == 0 || isTransient(err):
		return nil, err
	case answer.Region == "":
		return client, nil // Nothing is learned, and the caller's own call has its own answer.
	default:
		if client, err = c.clientFor(answer.Region); err != nil {
			return nil, err
		}
	}
	c.found.Store(client)
	return client, nil
}

// namesAnotherRegion knows Amazon's redirect, and the refusal of a signature for the wrong region.
func namesAnotherRegion(answer minio.ErrorResponse) bool {
	return answer.Region != "" && (answer.StatusCode == http.StatusMovedPermanently ||
		answer.Code == minio.AuthorizationHeaderMalformed || answer.Code == minio.InvalidRegion)
}

package e2b

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	keepAliveHeader = "Keepalive-Ping-Interval"
	// maxKeepAliveInterval is below the minute after which many proxies drop a silent stream.
	maxKeepAliveInterval = 50 * time.Second
)

func keepAliveInterval(header http.Header) time.Duration {
	seconds, err := strconv.ParseUint(header.Get(keepAliveHeader), 10, 16)
	if err != nil || seconds == 0 {
		return maxKeepAliveInterval
	}
	return min(time.Duration(seconds)*time.Second, maxKeepAliveInterval)
}

// withKeepAlive returns a send that is followed by keepAlive whenever it has been silent for the interval, until stop.
func withKeepAlive[Message any](
	rawSend func(*Message) error, keepAlive *Message, interval time.Duration,
) (send func(*Message) error, stop func()) {
	var (
		mu      sync.Mutex // guards the stream, and what follows
		timer   *time.Timer
		stopped bool
	)
	send = func(message *Message) error {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return context.Canceled
		}
		err := rawSend(message)
		if timer == nil {
			timer = time.AfterFunc(interval, func() { _ = send(keepAlive) }) // A broken stream ends its context.
		}
		timer.Reset(interval)
		return err
	}
	return send, func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		if timer != nil {
			timer.Stop()
		}
	}
}

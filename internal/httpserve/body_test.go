package httpserve

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// uploads reads the body at /read, and at /late after an hour. It refuses any other path unread.
func uploads(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/late":
		time.Sleep(time.Hour)
	case "/deadline":
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(5 * time.Second))
	case "/stream":
		AllowPauses(r.Context())
	case "/read":
	default:
		http.Error(w, "no credential", http.StatusUnauthorized)
		return
	}
	n, err := io.Copy(io.Discard, r.Body)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.WriteHeader(http.StatusRequestTimeout)
	}
	fmt.Fprint(w, n)
}

// proxyTo passes requests on in full duplex, as the gateway does to the manager.
func proxyTo(t *testing.T, behind stopping) http.HandlerFunc {
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return behind.dial(), nil },
	}
	t.Cleanup(transport.CloseIdleConnections)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "manager"})
	proxy.Transport, proxy.FlushInterval = transport, -1
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, _ error) {
		if BodyTimedOut(r) {
			w.WriteHeader(http.StatusRequestTimeout)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, r)
	}
}

// upload is a request whose body comes in parts, one a second. It promises length bytes, which may be more.
type upload struct {
	path                string
	length, part, parts int
}

func (u upload) send(conn net.Conn) {
	_, err := fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: pilotlight\r\nContent-Length: %d\r\n\r\n", u.path, u.length)
	for n := 0; n < u.parts && err == nil; n++ {
		time.Sleep(time.Second)
		_, err = conn.Write(make([]byte, u.part))
	}
}

func TestABodyMayPauseWhereItsHandlerAllowsThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := startWith(t, time.Minute, uploads).dial()
		defer conn.Close()
		go func() {
			upload{"/stream", 2, 1, 1}.send(conn)
			time.Sleep(time.Hour)
			_, _ = conn.Write([]byte{0})
		}()
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		if read, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || string(read) != "2" {
			t.Errorf("got %s after %s bytes", response.Status, read)
		}
	})
}

func TestABodyMustKeepComingAndNoRefusalWaitsForOne(t *testing.T) {
	cases := map[string]struct {
		upload
		status int
		after  time.Duration
	}{
		"a byte a second":             {upload{"/read", 1000, 1, 1000}, 408, 30 * time.Second},
		"nothing at all":              {upload{"/read", 1000, 0, 0}, 408, 30 * time.Second},
		"a fast start, then nothing":  {upload{"/read", 2 << 20, 1 << 20, 1}, 408, 61 * time.Second},
		"2 KiB a second for long":     {upload{"/read", 600 << 11, 1 << 11, 600}, 200, 10 * time.Minute},
		"a handler that reads late":   {upload{"/late", 1 << 20, 1 << 20, 1}, 200, time.Hour},
		"a handler's own deadline":    {upload{"/deadline", 600 << 11, 1 << 11, 600}, 408, 5 * time.Second},
		"refused, at a byte a second": {upload{"/refuse", 1000, 1, 1000}, 401, 0},
		"refused, and large":          {upload{"/refuse", 1 << 30, 1, 1000}, 401, 0},
	}
	for name, c := range cases {
		for _, proxied := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, proxied=%v", name, proxied), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := startWith(t, time.Minute, uploads)
					if proxied {
						s = startWith(t, time.Minute, proxyTo(t, s))
					}
					conn, began := s.dial(), time.Now()
					defer conn.Close()
					go c.send(conn)

					incoming := bufio.NewReader(conn)
					response, err := http.ReadResponse(incoming, nil)
					if err != nil {
						t.Fatal(err)
					}
					text, err := io.ReadAll(response.Body)
					took := time.Since(began).Truncate(time.Second)
					if response.StatusCode != c.status || took != c.after || err != nil {
						t.Fatalf("got %d after %v (%v), want %+v", response.StatusCode, took, err, c)
					}
					if c.status == http.StatusOK {
						if response.Close || string(text) != fmt.Sprint(c.length) {
							t.Errorf("the handler read %s bytes, and closing is %v", text, response.Close)
						}
						return
					}
					answered := time.Now()
					rest, _ := io.ReadAll(incoming)
					if held := time.Since(answered); !response.Close || len(rest) > 0 || held > discardTimeout {
						t.Errorf("closing is %v, and the connection ended after %v with %q", response.Close, held, rest)
					}
				})
			})
		}
	}
}

package rest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/internal/httpserve/pipetest"
)

const bodyLimit = 1 << 20

func readWhole(c *gin.Context) {
	_, err := Body(c, bodyLimit)
	if refusal, ok := errors.AsType[*Error](err); ok {
		refusal.Send(c)
	}
}

func testRouter() *gin.Engine {
	router := NewRouter(slog.New(slog.DiscardHandler))
	router.POST("/strict", RequireBearer("s3cret", "THE_SETTING"), readWhole)
	router.POST("/unset", RequireBearer("", "THE_SETTING"), readWhole)
	router.POST("/older", RequireBearerIfSent("s3cret", "THE_SETTING", false), readWhole)
	router.POST("/open", RequireBearerIfSent("s3cret", "THE_SETTING", true), readWhole)
	// Like an upload to a sandbox, this fails in its own words.
	router.POST("/streamed", func(c *gin.Context) {
		if _, err := io.Copy(io.Discard, c.Request.Body); err != nil {
			Fail(c, http.StatusBadGateway, "file_put_failed", "the sandbox got too little")
		}
	})
	return router
}

func TestWhoIsLetInAndThatNobodyElsesBodyIsRead(t *testing.T) {
	router := testRouter()
	for _, c := range []struct {
		path        string
		credentials []string
		allowed     bool
	}{
		{"/strict", []string{"Bearer s3cret"}, true},
		{"/strict", nil, false},
		{"/strict", []string{"Bearer s3cre"}, false},
		{"/strict", []string{"Basic s3cret"}, false},
		{"/strict", []string{"Bearer wrong", "Bearer s3cret"}, false},
		{"/unset", nil, false},
		{"/unset", []string{"Bearer "}, false},
		{"/older", []string{"Bearer s3cret"}, true},
		{"/older", nil, false},
		{"/open", []string{"Bearer s3cret"}, true},
		{"/open", nil, true},
		{"/open", []string{""}, false},
		{"/open", []string{"Bearer wrong"}, false},
	} {
		body := strings.NewReader("{}")
		request, answer := httptest.NewRequest(http.MethodPost, c.path, body), httptest.NewRecorder()
		request.Header["Authorization"] = c.credentials
		router.ServeHTTP(answer, request)

		text := answer.Body.String()
		served := answer.Code == http.StatusOK && body.Len() == 0
		refused := answer.Code == http.StatusUnauthorized && body.Len() > 0 &&
			answer.Header().Get("WWW-Authenticate") == "Bearer" &&
			strings.Contains(text, "THE_SETTING") && !strings.Contains(text, "s3cre")
		if served != c.allowed || refused == c.allowed {
			t.Errorf("%s with %q: %d %s, with %d bytes unread", c.path, c.credentials, answer.Code, text, body.Len())
		}
	}
}

func trickle(conn net.Conn, path string, length, perSecond int) {
	_, err := fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: pilotlight\r\nContent-Length: %d\r\n\r\n", path, length)
	for sent := 0; sent < length && err == nil; sent += perSecond {
		time.Sleep(time.Second)
		_, err = conn.Write(make([]byte, perSecond))
	}
}

func TestTheAnswerToASlowBody(t *testing.T) {
	for _, c := range []struct {
		path              string
		length, perSecond int
		status            int
		slug              string
		after             time.Duration
	}{
		{"/strict", 1000, 1, 401, "unauthorized", 0},
		{"/absent", 1000, 1, 404, "not_found", 0},
		{"/open", 1000, 1, 408, "request_timeout", 30 * time.Second},
		{"/open", bodyLimit, 2048, 408, "request_timeout", time.Minute},
		{"/open", bodyLimit + 1, bodyLimit + 1, 413, "request_too_large", time.Second},
		{"/streamed", 1000, 1, 408, "request_timeout", 30 * time.Second},
		{"/streamed", bodyLimit, 2048, 200, "", 512 * time.Second},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				listener := pipetest.Listen()
				server := &http.Server{Handler: httpserve.GuardBodies(testRouter())}
				defer server.Close()
				go func() { _ = server.Serve(listener) }() // It ends with the test.
				conn, began := listener.Dial(), time.Now()
				defer conn.Close()
				go trickle(conn, c.path, c.length, c.perSecond)

				response, err := http.ReadResponse(bufio.NewReader(conn), nil)
				if err != nil {
					t.Fatal(err)
				}
				defer response.Body.Close()
				var refusal Error
				_ = json.NewDecoder(response.Body).Decode(&refusal) // A success has no body.
				took := time.Since(began).Truncate(time.Second)
				if response.StatusCode != c.status || refusal.Slug != c.slug || took != c.after {
					t.Errorf("got %d %+v after %v", response.StatusCode, refusal, took)
				}
				time.Sleep(time.Minute) // The sender notices the end at its next write.
			})
		})
	}
}

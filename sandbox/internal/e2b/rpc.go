package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/internal/httpserve"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
)

const (
	// sandboxUser is the one user of a sandbox.
	sandboxUser = "user"
	// maxMessageBytes bounds one message of a request.
	maxMessageBytes = 4 << 20
)

// jsonCodec lets Connect carry plain structs. Their tags must follow Protobuf's mapping to JSON.
type jsonCodec string

func (c jsonCodec) Name() string                      { return string(c) }
func (jsonCodec) Marshal(message any) ([]byte, error) { return json.Marshal(message) }

func (jsonCodec) Unmarshal(data []byte, message any) error {
	if len(data) == 0 {
		return nil
	}
	return json.Unmarshal(data, message)
}

var rpcOptions = connect.WithHandlerOptions(
	connect.WithCodec(jsonCodec("json")),
	connect.WithCodec(jsonCodec("json; charset=utf-8")),
	connect.WithReadMaxBytes(maxMessageBytes),
	// Compressing each message costs more time than it saves, and the SDK's streams do not expect it.
	connect.WithCompression("gzip", nil, nil),
)

// serveRPC is what all methods share. It checks the user, and maps the error.
func serveRPC(ctx context.Context, header http.Header, serve func(context.Context) error) error {
	name, _, _ := (&http.Request{Header: header}).BasicAuth()
	err := checkUser(name)
	if err == nil {
		err = serve(ctx)
	}
	return rpcError(ctx, err)
}

// checkUser refuses any user but the sandbox's own, which an empty name means too.
func checkUser(name string) error {
	if name == "" || name == sandboxUser {
		return nil
	}
	return protocol.Errorf(protocol.Invalid,
		"user: %q is not offered; everything in a sandbox runs as %q, and there is no root", name, sandboxUser)
}

// handleUnary serves a method such as "/filesystem.Filesystem/Stat". Its context ends at Connect-Timeout-Ms.
func handleUnary[Request, Response any](
	mux *http.ServeMux, procedure string, serve func(context.Context, *Request) (*Response, error),
) {
	handler := func(ctx context.Context, request *connect.Request[Request]) (*connect.Response[Response], error) {
		var response *Response
		err := serveRPC(ctx, request.Header(), func(ctx context.Context) (err error) {
			response, err = serve(ctx, request.Msg)
			return err
		})
		if err != nil {
			return nil, err
		}
		return connect.NewResponse(response), nil
	}
	mux.Handle(procedure, connect.NewUnaryHandler(procedure, handler, rpcOptions))
}

// handleServerStream serves a method that answers with a stream, within the limit on streams.
// After the method's first message, keepAlive is sent at the interval that the client asks for.
func handleServerStream[Request, Response any](
	s *Server, mux *http.ServeMux, procedure string, keepAlive *Response,
	serve func(ctx context.Context, request *Request, send func(*Response) error) error,
) {
	handler := func(
		ctx context.Context, request *connect.Request[Request], stream *connect.ServerStream[Response],
	) error {
		return s.serveStream(ctx, request.Header(), func(ctx context.Context) error {
			send, stop := withKeepAlive(stream.Send, keepAlive, keepAliveInterval(request.Header()))
			defer stop()
			return serve(ctx, request.Msg, send)
		})
	}
	mux.Handle(procedure, connect.NewServerStreamHandler(procedure, handler, rpcOptions))
}

// handleClientStream serves a method that takes a stream, within the limit on streams.
func handleClientStream[Request, Response any](
	s *Server, mux *http.ServeMux, procedure string,
	serve func(context.Context, *connect.ClientStream[Request]) (*Response, error),
) {
	handler := func(ctx context.Context, stream *connect.ClientStream[Request]) (*connect.Response[Response], error) {
		var response *Response
		err := s.serveStream(ctx, stream.RequestHeader(), func(ctx context.Context) (err error) {
			httpserve.AllowPauses(ctx)
			response, err = serve(ctx, stream)
			return err
		})
		if err != nil {
			return nil, err
		}
		return connect.NewResponse(response), nil
	}
	mux.Handle(procedure, connect.NewClientStreamHandler(procedure, handler, rpcOptions))
}

func (s *Server) serveStream(ctx context.Context, header http.Header, serve func(context.Context) error) error {
	release, err := s.streams.take(ctx, sandboxOf(ctx).Sandbox)
	if err != nil {
		return connect.NewError(connect.CodeResourceExhausted, err)
	}
	defer release()
	return serveRPC(ctx, header, serve)
}

var rpcCodes = map[protocol.Code]connect.Code{
	protocol.Invalid:     connect.CodeInvalidArgument,
	protocol.NotFound:    connect.CodeNotFound,
	protocol.Conflict:    connect.CodeFailedPrecondition,
	protocol.Busy:        connect.CodeResourceExhausted,
	protocol.TooLarge:    connect.CodeResourceExhausted,
	protocol.Unsupported: connect.CodeUnimplemented,
}

// rpcError is the one place where a method's errors get their codes. A *connect.Error keeps its own.
func rpcError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if gone := context.Cause(sandboxOf(ctx).Gone); gone != nil {
		message := goneMessage(gone)
		if errors.Is(gone, live.ErrNotFound) {
			// These are the SDK's own words for a call that a kill has cut, and programs look for them.
			message += ": the sandbox was killed or reached its end of life during the call"
		}
		return connect.NewError(connect.CodeUnavailable, errors.New(message))
	}
	if errors.Is(context.Cause(ctx), errStopping) {
		return connect.NewError(connect.CodeUnavailable, errStopping)
	}
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		return coded
	}
	if code, ok := rpcCodes[protocol.CodeOf(err)]; ok {
		return connect.NewError(code, err)
	}
	if protocol.CodeOf(err) != "" {
		return connect.NewError(connect.CodeInternal, err)
	}
	if ctx.Err() != nil {
		return ctx.Err() // Connect has codes for these.
	}
	// The SDK then asks /health whether the sandbox still runs.
	return connect.NewError(connect.CodeUnavailable, fmt.Errorf("the connection to the sandbox broke: %w", err))
}

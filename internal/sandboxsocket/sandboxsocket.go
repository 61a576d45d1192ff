// Package sandboxsocket is what the manager and the CLI say over the WebSockets of /sandbox/shell and /sandbox/port.
// A binary message is data, and an empty one ends the data in its direction. A text message is a Control in JSON.
package sandboxsocket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"
)

// MaxMessageBytes bounds one message.
const MaxMessageBytes = 64 << 10

// chunkBytes is how much is sent at once.
const chunkBytes = 32 << 10

// Control is a message that is not data. One with no field keeps the connection alive.
type Control struct {
	// Resize comes from the client, and the rest from the manager.
	Resize *Size `json:"resize,omitempty"`
	// Stderr is the second output of a shell without a terminal.
	Stderr []byte `json:"stderr,omitempty"`
	// The last message has ExitCode or Error.
	ExitCode *int   `json:"exit_code,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Size is a terminal's, in characters.
type Size struct {
	Cols uint16 `json:"cols"`
	Rows uint16 `json:"rows"`
}

// Message is one that was received: data, the end of the data, or a Control.
type Message struct {
	Data []byte
	EOF  bool
	Control
}

// Socket may send from several goroutines, and receive in one. If a call's context ends, the socket is closed.
type Socket struct{ *websocket.Conn }

// New limits the size of the connection's messages.
func New(conn *websocket.Conn) Socket {
	conn.SetReadLimit(MaxMessageBytes)
	return Socket{conn}
}

// Receive waits for a message. It returns the Error of a Control as an error.
func (s Socket) Receive(ctx context.Context) (Message, error) {
	kind, data, err := s.Read(ctx)
	if err != nil {
		return Message{}, fmt.Errorf("the connection broke: %w", err)
	}
	if kind == websocket.MessageBinary {
		return Message{Data: data, EOF: len(data) == 0}, nil
	}
	var control Control
	if err := json.Unmarshal(data, &control); err != nil {
		return Message{}, fmt.Errorf("a text message is malformed: %w", err)
	}
	if control.Error != "" {
		return Message{}, errors.New(control.Error)
	}
	return Message{Control: control}, nil
}

// SendControl sends a text message.
func (s Socket) SendControl(ctx context.Context, control Control) error {
	text, _ := json.Marshal(control) // Text and numbers always encode.
	return s.Write(ctx, websocket.MessageText, text)
}

// SendData sends data, unless it is empty.
func (s Socket) SendData(ctx context.Context, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	return s.Write(ctx, websocket.MessageBinary, data)
}

// SendAll sends what it reads, and then the end of the data.
func (s Socket) SendAll(ctx context.Context, source io.Reader) error {
	buffer := make([]byte, chunkBytes)
	for {
		n, readErr := source.Read(buffer)
		if err := s.SendData(ctx, buffer[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return s.Write(ctx, websocket.MessageBinary, nil)
		} else if readErr != nil {
			return readErr
		}
	}
}

// TCPConn is a connection whose directions end one at a time.
type TCPConn interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Join carries a connection's bytes until both directions have ended or one has failed, and closes the connection.
func (s Socket) Join(ctx context.Context, conn TCPConn) error {
	directions, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	directions.Go(func() error { return s.SendAll(ctx, conn) })
	directions.Go(func() error {
		for {
			message, err := s.Receive(ctx)
			if err != nil {
				return err
			}
			if message.EOF {
				_ = conn.CloseWrite() // If it has been reset, the other direction says so.
				return nil
			}
			if _, err := conn.Write(message.Data); err != nil {
				return err
			}
		}
	})
	return directions.Wait()
}

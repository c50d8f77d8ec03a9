package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
)

// ServiceName is the name of Ingot's own gRPC service, which shares its socket with BuildKit's.
const ServiceName = "ingot.daemon.v1.Daemon"

// jsonCodec encodes the service's messages as JSON, which needs no generated code. Unknown fields are ignored, so that
// one version of Ingot can ask a daemon of another version to stop.
type jsonCodec struct{}

func (jsonCodec) Name() string                             { return "ingotjson" }
func (jsonCodec) Marshal(message any) ([]byte, error)      { return json.Marshal(message) }
func (jsonCodec) Unmarshal(data []byte, message any) error { return json.Unmarshal(data, message) }

func init() {
	encoding.RegisterCodec(jsonCodec{})
}

// Method is the name of a method that takes one Request and gives a stream of Replies. Whatever a call holds in the
// daemon, it holds until the client hangs up or dies.
type Method[Request, Reply any] string

// Call is the daemon's end of one call.
type Call[Reply any] interface {
	// Context ends when the client is gone.
	Context() context.Context
	// Send sends one reply. It is not safe for concurrent use.
	Send(reply Reply) error
	// AwaitHangUp returns when the client has finished with the call, or is gone.
	AwaitHangUp()
	// NextInput waits for the client's next Input. It fails once the client has hung up.
	NextInput() (Input, error)
}

// Handle returns the description with which a gRPC server passes each call of the method to a handler.
func (m Method[Request, Reply]) Handle(handler func(Request, Call[Reply]) error) grpc.StreamDesc {
	return grpc.StreamDesc{
		StreamName:    string(m),
		ServerStreams: true,
		ClientStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error {
			var request Request
			if err := stream.RecvMsg(&request); err != nil {
				return err
			}
			return handler(request, serverCall[Reply]{stream})
		},
	}
}

// serverCall implements Call on a gRPC stream.
type serverCall[Reply any] struct {
	stream grpc.ServerStream
}

func (c serverCall[Reply]) Context() context.Context { return c.stream.Context() }
func (c serverCall[Reply]) Send(reply Reply) error   { return c.stream.SendMsg(&reply) }
func (c serverCall[Reply]) AwaitHangUp()             { _ = c.stream.RecvMsg(&None{}) }

func (c serverCall[Reply]) NextInput() (Input, error) {
	var input Input
	err := c.stream.RecvMsg(&input)
	return input, err
}

// clientCall is the client's end of one call.
type clientCall[Reply any] struct {
	stream grpc.ClientStream
	// cancel ends the call without waiting for the daemon.
	cancel context.CancelFunc
}

// open starts a call, which lasts until the context ends, or the caller calls cancel or hangUp.
func (m Method[Request, Reply]) open(
	ctx context.Context, conn *grpc.ClientConn, request Request,
) (*clientCall[Reply], error) {
	ctx, cancel := context.WithCancel(ctx)
	description := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	path := "/" + ServiceName + "/" + string(m)
	stream, err := conn.NewStream(ctx, description, path, grpc.CallContentSubtype(jsonCodec{}.Name()))
	if err != nil {
		cancel()
		return nil, err
	}
	// EOF means that the call has ended already, and reading its first reply then gives the reason.
	if err := stream.SendMsg(&request); err != nil && !errors.Is(err, io.EOF) {
		cancel()
		return nil, err
	}
	return &clientCall[Reply]{stream: stream, cancel: cancel}, nil
}

// next waits for the next reply. It returns io.EOF once the daemon has ended the call without an error.
func (c *clientCall[Reply]) next() (Reply, error) {
	var reply Reply
	err := c.stream.RecvMsg(&reply)
	return reply, err
}

// hangUp ends the call, and returns once the daemon has released what the call held.
func (c *clientCall[Reply]) hangUp() {
	defer c.cancel()
	_ = c.stream.CloseSend()
	for {
		if _, err := c.next(); err != nil {
			return
		}
	}
}

// begin is like open, for a call that goes on after its first reply. It also waits for that reply.
func (m Method[Request, Reply]) begin(
	ctx context.Context, conn *grpc.ClientConn, request Request,
) (*clientCall[Reply], Reply, error) {
	var none Reply
	call, err := m.open(ctx, conn, request)
	if err != nil {
		return nil, none, err
	}
	reply, err := call.next()
	if err != nil {
		call.cancel()
		return nil, none, err
	}
	return call, reply, nil
}

// ask makes a call that has one reply.
func (m Method[Request, Reply]) ask(ctx context.Context, conn *grpc.ClientConn, request Request) (Reply, error) {
	call, reply, err := m.begin(ctx, conn, request)
	if err != nil {
		return reply, err
	}
	call.cancel()
	return reply, nil
}

package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
)

// ServiceName is that of Ingot's own gRPC service, which shares its socket with BuildKit's.
const ServiceName = "ingot.daemon.v1.Daemon"

// jsonCodec spares the service generated code. Unknown fields are ignored, so
// that one version of ingot can ask another to make way.
type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "ingotjson" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func init() {
	encoding.RegisterCodec(jsonCodec{})
}

// Method takes one Request and gives a stream of Replies. What the call holds
// in the daemon, it holds until the client hangs up or dies.
type Method[Request, Reply any] string

// Call is the daemon's end of one call.
type Call[Reply any] struct {
	stream grpc.ServerStream
}

// Context ends when the client is gone.
func (c Call[Reply]) Context() context.Context { return c.stream.Context() }

// Send sends one reply. It is not safe for concurrent use.
func (c Call[Reply]) Send(reply Reply) error { return c.stream.SendMsg(&reply) }

// AwaitHangUp returns when the client has finished with the call, or is gone.
func (c Call[Reply]) AwaitHangUp() { _ = c.stream.RecvMsg(&struct{}{}) }

// NextInput returns what the client has typed next. It fails once that has hung up.
func (c Call[Reply]) NextInput() (Input, error) {
	var input Input
	err := c.stream.RecvMsg(&input)
	return input, err
}

// Handle describes the method to a gRPC server.
func (m Method[Request, Reply]) Handle(handle func(Request, Call[Reply]) error) grpc.StreamDesc {
	return grpc.StreamDesc{
		StreamName: string(m), ServerStreams: true, ClientStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error {
			var request Request
			if err := stream.RecvMsg(&request); err != nil {
				return err
			}
			return handle(request, Call[Reply]{stream})
		},
	}
}

// replies is the client's end of one call.
type replies[Reply any] struct {
	stream grpc.ClientStream
	cancel context.CancelFunc
}

func (m Method[Request, Reply]) open(
	ctx context.Context,
	conn *grpc.ClientConn,
	request Request,
) (*replies[Reply], error) {
	ctx, cancel := context.WithCancel(ctx)
	description := &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}
	stream, err := conn.NewStream(ctx, description, "/"+ServiceName+"/"+string(m),
		grpc.CallContentSubtype(jsonCodec{}.Name()))
	if err == nil {
		err = stream.SendMsg(&request)
	}
	// A call that has ended already says why when it is read.
	if err != nil && !errors.Is(err, io.EOF) {
		cancel()
		return nil, err
	}
	return &replies[Reply]{stream, cancel}, nil
}

func (r *replies[Reply]) next() (Reply, error) {
	var reply Reply
	err := r.stream.RecvMsg(&reply)
	return reply, err
}

// hangUp ends the call, and returns once the daemon has let go of what it held.
func (r *replies[Reply]) hangUp() {
	_ = r.stream.CloseSend()
	for err := error(nil); err == nil; {
		_, err = r.next()
	}
	r.cancel()
}

// ask makes a call that has one reply.
func (m Method[Request, Reply]) ask(ctx context.Context, conn *grpc.ClientConn, request Request) (Reply, error) {
	call, err := m.open(ctx, conn, request)
	if err != nil {
		var none Reply
		return none, err
	}
	defer call.cancel()
	return call.next()
}

package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/ingot-ci/ingot/internal/home"
)

// handshakeTimeout is how long a remote client may take over its TLS handshake.
const handshakeTimeout = 10 * time.Second

// Relay connects a pair of streams to the home's daemon, until either side or the context ends.
func Relay(ctx context.Context, ingotHome home.Home, in io.Reader, out io.Writer) error {
	socket, err := FilesOf(ingotHome).dial(ctx)
	if err != nil {
		return err
	}
	closeSocket := func() { _ = socket.Close() }
	defer closeSocket()
	stopWatching := context.AfterFunc(ctx, closeSocket)
	defer stopWatching()

	go func() {
		_, _ = io.Copy(socket, in)
		closeSocket()
	}()
	_, err = io.Copy(out, socket)
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// RelayTLS relays each client of a listener to the home's daemon, if the client completes a TLS handshake with the
// configuration. It returns, and closes the listener, when the context ends.
func RelayTLS(ctx context.Context, ingotHome home.Home, listener net.Listener, config *tls.Config) {
	stopWatching := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stopWatching()
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			// The error may be transient, such as a lack of file descriptors.
			time.Sleep(pollInterval)
			continue
		}
		go relayAfterHandshake(ctx, ingotHome, tls.Server(conn, config))
	}
}

func relayAfterHandshake(ctx context.Context, ingotHome home.Home, client *tls.Conn) {
	defer func() { _ = client.Close() }()
	handshakeCtx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	err := client.HandshakeContext(handshakeCtx)
	if errors.Is(err, io.EOF) {
		// The client has only checked whether the port is open.
		return
	}
	if err != nil {
		slog.Warn("a client was refused", "from", client.RemoteAddr(), "cause", err)
		return
	}
	_ = Relay(ctx, ingotHome, client, client)
}

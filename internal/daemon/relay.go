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

// Relay joins a stream to the home's daemon, until either ends.
func Relay(ctx context.Context, h home.Home, in io.Reader, out io.Writer) error {
	socket, err := FilesOf(h).dial(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = socket.Close() }()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	go func() {
		_, _ = io.Copy(socket, in)
		_ = socket.Close()
	}()
	_, err = io.Copy(out, socket)
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// Admit relays each client of a listener that shows a certificate, until the context ends.
func Admit(ctx context.Context, h home.Home, listener net.Listener, config *tls.Config) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for ctx.Err() == nil {
		plain, err := listener.Accept()
		if err != nil {
			time.Sleep(poll)
			continue
		}
		go func() {
			client := tls.Server(plain, config)
			defer func() { _ = client.Close() }()
			greeting, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			if err := client.HandshakeContext(greeting); err == nil {
				_ = Relay(ctx, h, client, client)
			} else if !errors.Is(err, io.EOF) {
				slog.Warn("a client was refused", "from", plain.RemoteAddr(), "cause", err)
			}
		}()
	}
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/serve"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys/certs"
)

func (a *app) serve(ctx context.Context, cmd *cli.Command, own home.Home) error {
	// The command starts itself again in new namespaces. launched is set in that second process, which is the daemon.
	launched, err := daemon.EnterIfLaunched()
	if err != nil {
		return err
	}
	if launched != nil {
		return serve.Run(ctx, own, launched)
	}

	if cmd.IsSet("listen") != cmd.IsSet("tls") {
		err := errors.New("--listen and --tls go together, as the daemon never listens on TCP without mutual TLS")
		return fault.Mistake(err, "make the certificates with `ingot daemon certs`")
	}
	if cmd.IsSet("listen") {
		return a.serveWithTCP(ctx, cmd, own)
	}
	return daemon.Serve(ctx, own, false, func() { a.announceListening(daemon.FilesOf(own).Socket()) })
}

// serveWithTCP runs the daemon, and relays to its socket the clients that connect over TCP with mutual TLS.
func (a *app) serveWithTCP(ctx context.Context, cmd *cli.Command, own home.Home) error {
	config, err := certs.Load(cmd.String("tls"))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", strings.TrimPrefix(cmd.String("listen"), "tcp://"))
	if err != nil {
		return fault.Mistake(err, "give --listen a free HOST:PORT, such as :7443")
	}
	defer listener.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return daemon.Serve(ctx, own, true, func() {
		go daemon.RelayTLS(ctx, own, listener, config)
		a.announceListening(daemon.FilesOf(own).Socket() + " and tcp://" + listener.Addr().String())
	})
}

func (a *app) announceListening(addresses string) {
	_, _ = fmt.Fprintln(a.screen, "listening on", addresses)
}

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

func (a *app) serve(ctx context.Context, cmd *cli.Command, h home.Home) error {
	launched, err := daemon.Enter()
	if err != nil {
		return err
	}
	if launched != nil {
		return serve.Run(ctx, h, launched)
	}
	announce := func(address string) { _, _ = fmt.Fprintln(a.screen, "listening on", address) }
	if cmd.IsSet("listen") != cmd.IsSet("tls") {
		return fault.Mistake(errors.New("--listen and --tls go together, as the daemon never listens on TCP without mutual TLS"), "make the certificates with `ingot daemon certs`")
	} else if !cmd.IsSet("listen") {
		return daemon.Serve(ctx, h, false, func() { announce(daemon.FilesOf(h).Socket()) })
	}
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
	return daemon.Serve(ctx, h, true, func() {
		go daemon.Admit(ctx, h, listener, config)
		announce(daemon.FilesOf(h).Socket() + " and tcp://" + listener.Addr().String())
	})
}

package embedded

import (
	"context"
	"slices"

	gateway "github.com/moby/buildkit/frontend/gateway/client"

	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon"
)

// driver implements buildkit.Driver.
type driver struct {
	*network
	// This driver needs no secrets of its own, as a process's settings reach the daemon in the watch request.
	solve.NoSecrets
	daemon *daemon.Client
}

func (d *driver) Attach(gateway.Client) (func(), error) { return func() {}, nil }

func (d *driver) Close() { d.leave() }

func (d *driver) Lowering() buildkit.Lowering { return buildkit.Lowering{Network: d.token} }

func (d *driver) Execute(p *buildkit.Process) error {
	input := make(chan daemon.Input, 1)
	stop := p.OnCancel(func() { input <- daemon.Input{Cancel: true} })
	defer stop()
	return d.daemon.Watch(p.Context, p.Request, input, p.Handle, func() error { return p.Solve(p.Context) })
}

func (d *driver) Interact(ctx context.Context, shell buildkit.Shell) (int, error) {
	terminal, err := shell.OpenTerminal()
	if err != nil {
		return 0, err
	}
	defer terminal.Close()

	request := shell.Request
	request.Interactive = true
	request.Terminal = terminal.IsTerminal
	request.Env = slices.Concat(terminal.Env, request.Env)
	code := 0
	handle := func(report daemon.StepReport) error {
		shell.Started()
		if report.Exit != nil {
			code = report.Exit.Code
		}
		_, err := terminal.Write(report.Output)
		return err
	}
	err = d.daemon.Watch(ctx, request, terminal.Input, handle, shell.Solve)
	return code, err
}

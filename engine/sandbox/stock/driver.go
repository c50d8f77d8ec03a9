package stock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/session/secrets"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/util/apicaps"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// drainWithin is how long the rest of a process's stream may take to arrive after BuildKit has seen its end. That rest
// is at most what the pipe and the connection hold.
const drainWithin = time.Minute

// driver implements buildkit.Driver.
type driver struct {
	*network
	// life lasts as long as the attempt.
	life    context.Context
	job     *sandbox.Job
	daemon  *daemon.Client
	volumes *Volumes
	// lowering has the network's own map of addresses, and so always names the services that have started.
	lowering translate.Stock
	// gateway is set by Attach.
	gateway gateway.Client
	// reader is nil until the first process needs it.
	reader *pipeReader
	// permit is for the one execution that may start, if there is one.
	permit atomic.Pointer[permit]
}

// permit lets one execution start once.
type permit struct {
	execution job.Execution
	// settings is the script that the execution's prologue reads.
	settings string
}

func (d *driver) Attach(gw gateway.Client) (func(), error) {
	caps := gw.BuildOpts().LLBCaps
	for _, needed := range []apicaps.CapID{pb.CapSourceImageBlob, pb.CapExecMetaLinuxResources} {
		if caps.Supports(needed) != nil {
			err := fmt.Errorf("the BuildKit of %s is too old: it lacks %s", d.job.Host, needed)
			return nil, fault.WithFix(err, "use BuildKit 0.31 or newer")
		}
	}
	d.gateway = gw
	return func() {
		if d.reader != nil {
			d.reader.stop(d.life)
		}
	}, nil
}

// Close removes the volume of the pipe. If that fails, the volume is empty, and BuildKit collects it in time.
func (d *driver) Close() {
	if d.reader != nil {
		_ = d.daemon.RemoveVolume(d.life, d.lowering.Pipe)
	}
}

func (d *driver) Lowering() buildkit.Lowering { return buildkit.Lowering{Stock: &d.lowering} }

// GetSecret gives an execution its settings, and so uses up its permit.
func (d *driver) GetSecret(_ context.Context, id string) ([]byte, error) {
	execution, isSettings := strings.CutPrefix(id, stepcall.SettingsSecret)
	if !isSettings {
		return nil, secrets.ErrNotFound
	}
	current := d.permit.Load()
	if current == nil || current.execution != job.Execution(execution) {
		return nil, buildkiterr.ErrNotAllowed
	}
	if !d.permit.CompareAndSwap(current, nil) {
		return nil, buildkiterr.ErrNotAllowed
	}
	return []byte(current.settings), nil
}

func (d *driver) Interact(context.Context, buildkit.Shell) (int, error) {
	return 0, &sandbox.NoShellError{Where: "on a stock BuildKit daemon"}
}

func (d *driver) Execute(p *buildkit.Process) error {
	stop := p.OnCancel(func() { d.reader.cancel(p.Request.Execution) })
	defer stop()
	if err := d.ensureReader(); err != nil {
		return err
	}

	emptiedBefore := d.volumes.timesEmptied(p.Volumes)
	err := d.watch(p)
	if p.Exit != nil {
		p.Exit.Disturbed = d.volumes.timesEmptied(p.Volumes) > emptiedBefore
	}
	if !p.HasStarted() {
		return err
	}
	// If settling fails, the process's marks stay in the volumes, and the next run empties them.
	settleErr := d.settleVolumes(p)
	return cmp.Or(err, settleErr)
}

// ensureReader starts the attempt's reader, unless an earlier process has.
func (d *driver) ensureReader() error {
	if d.reader != nil {
		return nil
	}
	reader, err := startReader(d.life, d.gateway, d.job.Spec, d.lowering.Pipe)
	if err != nil {
		return err
	}
	d.reader = reader
	return reader.awaitReady(d.life)
}

// watch permits a process, solves it, and passes on what it writes to the pipe.
func (d *driver) watch(p *buildkit.Process) error {
	// The mark starts with a character that ordinary text does not end with, so no output is held back as the possible
	// start of a mark.
	mark := "\x1e" + rand.Text()
	stream := newStepStream(mark, p.Handle)
	d.reader.sendTo(stream)
	defer d.reader.sendTo(nil)
	d.permit.Store(&permit{execution: p.Request.Execution, settings: d.prologueSettings(p, mark)})
	defer d.permit.Store(nil)

	ctx, abort := context.WithCancelCause(p.Context)
	defer abort(nil)
	complete := make(chan struct{})
	go func() {
		select {
		case <-stream.ended:
			if stream.err != nil {
				abort(stream.err)
				return
			}
			close(complete)
		case <-d.reader.exited:
			abort(fmt.Errorf("the step's output was lost: %w", d.reader.exitErr))
		case <-ctx.Done():
		}
	}()

	if err := p.Solve(ctx); err != nil {
		cause := context.Cause(ctx)
		return cmp.Or(cause, err)
	}
	select {
	case <-complete:
		d.noteStepReport(stream.networkReport())
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(drainWithin):
		return errors.New("the step ended without saying how")
	}
}

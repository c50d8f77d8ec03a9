package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/util/apicaps"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// stockHost is an execution's way around what only Ingot's own daemon does.
type stockHost struct {
	translate.Stock
	pipe pipe
	// stopReader is nil until a step has needed the process that reads the pipe.
	stopReader func()
	readerErr  error
	readerGone chan struct{}
	// cancels takes the name of an execution that is to end. It is nil as long as stopReader is.
	cancels *io.PipeWriter
	// mayHaveConnected is true where a step may have reached the outside since that was last asked.
	mayHaveConnected bool
	// allowed is the one execution that may start.
	allowed atomic.Pointer[permit]
}

type permit struct {
	execution job.Execution
	settings  string
}

func newStockHost() *stockHost {
	return &stockHost{Stock: translate.Stock{Pipe: "ingot-pipe-" + rand.Text(), Services: map[string]netip.Addr{}}}
}

func (s *stockHost) settings() *translate.Stock {
	if s == nil {
		return nil
	}
	return &s.Stock
}

func (s *stockHost) closePipe() {
	if s.stopReader != nil {
		_ = s.cancels.Close()
		s.stopReader()
	}
}

// leaveStock removes the pipe's volume. One that stays is empty, and BuildKit collects it in time.
func (e *execution) leaveStock(ctx context.Context) {
	if e.stock.stopReader != nil {
		_ = e.Daemon.RemoveVolume(ctx, e.stock.Pipe)
	}
}

func (e *execution) checkStock() error {
	for _, needed := range []apicaps.CapID{pb.CapSourceImageBlob, pb.CapExecMetaLinuxResources} {
		if caps := e.gateway.BuildOpts().LLBCaps; caps.Supports(needed) != nil {
			return fault.WithFix(fmt.Errorf("the BuildKit of %s is too old: it lacks %s", e.Host, needed),
				"use BuildKit 0.31 or newer")
		}
	}
	return nil
}

// settingsFor answers BuildKit, which asks only when it is about to execute a step.
func (s *stockHost) settingsFor(execution job.Execution) ([]byte, error) {
	if p := s.allowed.Load(); p != nil && p.execution == execution && s.allowed.CompareAndSwap(p, nil) {
		return []byte(p.settings), nil
	}
	return nil, errors.New(daemon.NotWatched)
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

var globQuoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// stockSettings is a script for the step's prologue.
func (e *execution) stockSettings(step *job.Step, request daemon.WatchRequest, mark string) string {
	var script strings.Builder
	fmt.Fprintf(&script, "_ingot_mark=%s _ingot_self=%s _ingot_after=%s %s=%d\n", shellQuote(mark), request.Execution,
		shellQuote(string(e.last)), stepcall.TimeoutVariable, e.timeout.Load())
	var addresses []string
	for _, address := range e.stock.Services {
		addresses = append(addresses, address.String())
	}
	fmt.Fprintf(&script, "_ingot_watch=%s _ingot_services=%s\n", e.networkWatch(),
		shellQuote(strings.Join(addresses, " ")))
	fmt.Fprintf(&script, "_ingot_secrets=%t\n", len(request.Secrets) > 0)
	// A cache may be on the workspace's own device.
	fmt.Fprintf(&script, "_ingot_exposed=%t\n_ingot_find() { find /workspace -xdev", request.Exposed)
	for _, path := range request.Caches {
		fmt.Fprintf(&script, " -path %s -prune -o", shellQuote(globQuoter.Replace(path)))
	}
	script.WriteString(" \"$@\"; }\n")
	// buildkitd adds these, and a step is to see the same on any host.
	for _, name := range []string{
		"OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
		"TRACEPARENT", "TRACESTATE", "OTEL_TRACE_PARENT", "OTEL_TRACE_STATE",
	} {
		if _, own := step.Env[name]; !own && !slices.Contains(step.Own, name) {
			fmt.Fprintf(&script, "unset %s\n", name)
		}
	}
	for _, variable := range request.Env {
		fmt.Fprintf(&script, "export %s\n", shellQuote(variable))
	}
	return script.String()
}

// readerScript passes on the pipe of the steps' output, and feeds the one in which they are cancelled.
// It holds each open at both ends, and so outlasts each step.
const readerScript = `command -v cat >/dev/null
mkfifo -m 666 out cancel
exec 3<&0 4<>cancel
cat <&3 >&4 &
exec <>out
printf ready
exec cat`

// startReader starts the process at the other end of the steps' pipes.
func (e *execution) startReader(ctx context.Context) error {
	s := e.stock
	ready := make(chan struct{})
	s.pipe.use(&stepStream{mark: []byte("ready"), ended: make(chan struct{}), handle: func(daemon.StepReport) error {
		close(ready)
		return errors.ErrUnsupported
	}})
	canceled, cancels := io.Pipe()
	wait, stop, err := startErrand(ctx, e.gateway, e.Spec, errand{
		script: readerScript, stdin: canceled, stdout: &s.pipe,
		volume: gateway.Mount{
			Dest:      stepcall.PipeFolder,
			MountType: pb.MountType_CACHE,
			CacheOpt:  &pb.CacheOpt{ID: s.Pipe},
		},
	})
	if err != nil {
		return err
	}
	s.stopReader = stop
	s.readerGone = make(chan struct{})
	s.cancels = cancels
	go func() {
		defer close(s.readerGone)
		s.readerErr = cmp.Or(wait(), errors.New("it has ended"))
	}()
	select {
	case <-ready:
		return nil
	case <-s.readerGone:
		if _, exited := errors.AsType[*gatewaypb.ExitError](s.readerErr); exited && ctx.Err() == nil {
			return &lackingImage{s.readerErr}
		}
		return s.readerErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lackingImage is an image in which the pipe cannot be read.
type lackingImage struct{ error }

// tryOnStock does for one try at a step what Ingot's daemon would.
func (e *execution) tryOnStock(
	ctx context.Context,
	p *process,
	request daemon.WatchRequest,
	solve func(context.Context) error,
) error {
	defer p.heed(ctx, func() { _, _ = fmt.Fprintln(e.stock.cancels, request.Execution) })()
	if e.stock.stopReader == nil {
		if err := e.startReader(e.life); err != nil {
			return err
		}
	}
	emptied := e.Lanes.timesEmptied(e.cacheIDs)
	err := e.watchStock(p.ctx, p.step, request, p.handle, solve)
	if p.exit != nil {
		p.exit.Disturbed = e.Lanes.timesEmptied(e.cacheIDs) > emptied
	}
	if !p.hasBegun.Load() {
		return err
	}
	// Where this fails, the marks stay, and the next run empties the caches.
	tidyErr := e.finishStockCaches(e.life, request, p.exit)
	return cmp.Or(err, tidyErr)
}

// watchStock is Watch for a stock daemon.
func (e *execution) watchStock(
	ctx context.Context,
	step *job.Step,
	request daemon.WatchRequest,
	handle func(daemon.StepReport) error,
	solve func(context.Context) error,
) error {
	s := e.stock
	// No text ends in the start of this, so no output is held back.
	mark := "\x1e" + rand.Text()
	stream := &stepStream{mark: []byte(mark), handle: handle, ended: make(chan struct{})}
	s.pipe.use(stream)
	defer s.pipe.use(nil)
	s.allowed.Store(&permit{request.Execution, e.stockSettings(step, request, mark)})
	defer s.allowed.Store(nil)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	complete := make(chan struct{})
	go func() {
		select {
		case <-stream.ended:
			if stream.err == nil {
				close(complete)
			} else {
				cancel(stream.err)
			}
		case <-s.readerGone:
			cancel(fmt.Errorf("the step's output was lost: %w", s.readerErr))
		case <-ctx.Done():
		}
	}()
	if err := solve(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	// What is left is at most what the pipe and the connection hold.
	const lastWords = time.Minute
	select {
	case <-complete:
		if !stayedInside(string(stream.parts[partNetwork])) {
			s.mayHaveConnected = true
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(lastWords):
		return errors.New("the step ended without saying how")
	}
}

// findAddress asks a service for its address on the bridge, which BuildKit tells no one.
func (e *execution) findAddress(ctx context.Context, s *service) error {
	const script = `while read -r a b c; do case "$b $c" in "host LOCAL") case $ip in 127.*) ;; *) echo "$ip"; exit;; esac;; esac; ip=$b; done </proc/net/fib_trie`
	var output checkOutput
	process, err := s.container.Start(ctx, s.request([]string{"/bin/sh", "-c", script}, &output))
	if err == nil {
		err = process.Wait()
	}
	e.stock.Services[s.Name], _ = netip.ParseAddr(output.firstLine())
	if e.stock.Services[s.Name].IsValid() {
		return nil
	}
	delete(e.stock.Services, s.Name)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s.exited:
		return &notReady{s.Name, s.ending() + " before it was ready"}
	case <-time.After(time.Second):
		return &notReady{
			s.Name, fmt.Sprintf("has not told its address, for which it needs /bin/sh on this host (%v)", err),
		}
	}
}

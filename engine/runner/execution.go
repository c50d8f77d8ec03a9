package runner

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/platforms"
	buildkit "github.com/moby/buildkit/client"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/secrets"
	"github.com/moby/buildkit/session/secrets/secretsprovider"
	"github.com/moby/buildkit/session/sshforward/sshprovider"
	"github.com/moby/buildkit/util/entitlements"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// execution is one attempt at a job.
type execution struct {
	*Runner
	Task
	*lifetimes
	lastAttempt bool
	cacheIDs    map[string]string
	masked      *secret.Patterns
	outcome     job.Outcome
	// used is how long the job's steps have run, which counts towards its time-out.
	used time.Duration
	// timeout is the seconds that the current step has, for BuildKit to read.
	timeout atomic.Int64
	// started is true once any process has.
	started bool

	gateway  gateway.Client
	network  netip.Addr
	services []*service
	// stock is nil on Ingot's own daemon.
	stock *stockHost
	// folder is nil unless the job runs on the host, where it stands in for the gateway and the chain.
	folder *hostFolder
	// offers holds the steps for the shared cache. warmed is true once that has been asked for the job's caches.
	offers []offer
	warmed bool
	// spareVolumes holds the ids of the caches that last only for this attempt.
	spareVolumes []string
	progress
}

// progress is where a job stands after some of its steps.
type progress struct {
	chain translate.Chain
	// last names the filesystem that the chain ends in. files is that
	// filesystem, or nil if it has not been solved.
	last  job.Execution
	files gateway.Reference
	// unrepeatable is true once no later run can reach the same filesystem.
	unrepeatable bool
	// exported holds what the steps wrote to $INGOT_ENV. It is replaced, never changed.
	exported map[string]string
}

func (r *Runner) newExecution(task Task, key job.Key, cacheIDs map[string]string, lastAttempt bool) *execution {
	return &execution{
		Runner: r, Task: task, cacheIDs: cacheIDs, lastAttempt: lastAttempt || task.Shell, masked: r.masked(task.Spec),
		outcome: job.Outcome{
			Name:   task.Spec.Name,
			Status: job.Passed,
			Result: job.Result{Key: key, Run: r.Run, Host: task.Host},
		},
		progress: progress{chain: translate.Start(task.Spec), unrepeatable: r.Rebuild},
	}
}

func (e *execution) run(ctx context.Context) error {
	if e.Spec.Sandbox.Host {
		return e.runOnHost(ctx)
	}
	if sandbox := e.Spec.Sandbox; e.Daemon.Status.Rootless && (sandbox.Memory > 0 || sandbox.MilliCPU > 0) {
		e.warn("its resources are not limited, as a daemon without root has no cgroups")
	}
	leaveNetwork, err := e.openNetwork(ctx)
	if err != nil {
		return err
	}
	defer leaveNetwork()
	defer e.removeSpareVolumes(ctx)
	if e.Daemon.Stock {
		e.stock = newStockHost()
		defer e.leaveStock(ctx)
	}
	return e.inSession(ctx, func(ctx context.Context, client gateway.Client) error {
		e.gateway = client
		return e.runSteps(ctx)
	})
}

// inSession keeps an error of use's from BuildKit, which would strip it of its type.
func (e *execution) inSession(ctx context.Context, use func(context.Context, gateway.Client) error) error {
	options, err := e.solveOptions(stepSecrets{e})
	if err != nil {
		return err
	}
	var jobErr error
	_, err = e.Daemon.BuildKit.Build(ctx, options, "ingot",
		func(ctx context.Context, client gateway.Client) (*gateway.Result, error) {
			jobErr = use(ctx, client)
			return gateway.NewResult(), nil
		}, nil)
	return cmp.Or(jobErr, err)
}

// solveOptions gives BuildKit a way to the store, and to what the job may have.
func (e *execution) solveOptions(offered secrets.SecretStore) (buildkit.SolveOpt, error) {
	options := buildkit.SolveOpt{
		// BuildKit's own history would only repeat Ingot's, slowly.
		Internal:  true,
		OCIStores: map[string]content.Store{stepcall.Store: e.Blobs.Offer()},
		Session:   []session.Attachable{secretsprovider.NewSecretProvider(offered)},
	}
	sandbox := &e.Spec.Sandbox
	if sandbox.Privileged || slices.ContainsFunc(e.allServices(), func(s job.Service) bool { return s.Privileged }) {
		options.AllowedEntitlements = append(options.AllowedEntitlements,
			entitlements.EntitlementSecurityInsecure.String())
	}
	if len(sandbox.Devices) > 0 {
		options.AllowedEntitlements = append(options.AllowedEntitlements, entitlements.EntitlementDevice.String())
	}
	if sandbox.SSH {
		agent, err := sshprovider.NewSSHAgentProvider([]sshprovider.AgentConfig{{Paths: []string{e.SSHAgent}}})
		if err != nil {
			return options, fault.WithFix(errors.New("cannot forward the SSH agent: "+err.Error()),
				"start one with `eval $(ssh-agent)`")
		}
		options.Session = append(options.Session, agent)
	}
	return options, nil
}

// runSteps takes the job's life, which its services and session last for.
func (e *execution) runSteps(life context.Context) error {
	if err := e.checkPlatform(); err != nil {
		return err
	}
	if e.stock != nil {
		if err := e.checkStock(); err != nil {
			return err
		}
		defer e.stock.closePipe()
	}
	defer e.stopServices(life)
	ctx := e.work
	if e.Shell {
		return e.shellOnly(ctx)
	}
	for i := range e.Spec.Steps {
		err := e.step(e.contextOf(&e.Spec.Steps[i]), i)
		if e.isCanceled() {
			e.cleanUp()
			return context.Canceled
		}
		if err != nil {
			return err
		}
	}
	e.stopServices(life)
	if err := e.noteLateConnections(ctx); err != nil {
		return err
	}
	if len(e.Spec.Reports) == 0 && (len(e.Spec.Artifacts) == 0 || e.outcome.Status != job.Passed) {
		return nil
	}
	if e.files == nil && e.folder == nil {
		if err := e.solve(ctx, e.chain, e.last); err != nil {
			return err
		}
	}
	if err := e.collectReports(ctx); err != nil || e.outcome.Status != job.Passed {
		return err
	}
	return e.collectArtifacts(ctx)
}

// solve has BuildKit produce a chain's filesystem, and moves on to it.
func (e *execution) solve(ctx context.Context, next translate.Chain, name job.Execution) error {
	files, err := e.reference(ctx, next)
	if err == nil {
		e.chain = next
		e.last = name
		e.files = files
	}
	return err
}

func (e *execution) reference(ctx context.Context, chain translate.Chain) (gateway.Reference, error) {
	return solveChain(ctx, e.gateway, chain)
}

func solveChain(ctx context.Context, client gateway.Client, chain translate.Chain) (gateway.Reference, error) {
	definition, err := chain.Marshal(ctx)
	if err != nil {
		return nil, err
	}
	result, err := client.Solve(ctx, gateway.SolveRequest{Definition: definition.ToPB(), Evaluate: true})
	if err != nil {
		return nil, err
	}
	return result.SingleRef()
}

func (e *execution) settings(name job.Execution) translate.Settings {
	return translate.Settings{
		Execution: name,
		Once:      e.unrepeatable,
		Archives:  e.Archives,
		CacheIDs:  e.cacheIDs,
		Stock:     e.stock.settings(),
	}
}

func (e *execution) checkPlatform() error {
	if e.folder != nil {
		return nil
	}
	wanted, err := platforms.Parse(e.Spec.Sandbox.Platform)
	// A build may well be for another platform without running anything there.
	if err != nil || !slices.ContainsFunc(e.Spec.Steps, func(s job.Step) bool { return s.Image != "" }) {
		return err
	}
	for _, worker := range e.gateway.BuildOpts().Workers {
		for _, offered := range worker.Platforms {
			if platforms.Only(offered).Match(wanted) {
				return nil
			}
		}
	}
	return fault.WithFix(errors.New("this machine cannot run "+e.Spec.Sandbox.Platform),
		emulatorFix+", or choose another platform with --platform")
}

const emulatorFix = "install an emulator, as with `sudo apt-get install qemu-user-static`"

// fail gives a verdict against the job. The first one stands.
func (e *execution) fail(failure job.Failure) {
	if e.outcome.Status == job.Passed {
		failure.Message = e.masked.Mask(failure.Message)
		e.outcome.Status = job.Failed
		e.outcome.Failure = &failure
	}
}

func (e *execution) warn(message string) {
	e.outcome.Warnings = append(e.outcome.Warnings, e.masked.Mask(message))
}

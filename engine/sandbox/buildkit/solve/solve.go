// Package solve makes the requests of one job to a BuildKit daemon: it opens sessions, solves filesystems, reads
// them, and runs Ingot's own scripts in volumes.
//
// This package is not stable: only pipeline and job keep their exported names.
package solve

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/moby/buildkit/client"
	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/secrets"
	"github.com/moby/buildkit/session/secrets/secretsprovider"
	"github.com/moby/buildkit/session/sshforward/sshprovider"
	"github.com/moby/buildkit/util/entitlements"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// EmulatorFix is the advice for a platform that the daemon's machine cannot run.
const EmulatorFix = "install an emulator, as with `sudo apt-get install qemu-user-static`"

// Client is a job's connection to a daemon.
type Client struct {
	Job    *sandbox.Job
	Daemon *daemon.Client
}

// NoSecrets is the secret store of a session that runs no step.
type NoSecrets struct{}

// GetSecret implements secrets.SecretStore.
func (NoSecrets) GetSecret(context.Context, string) ([]byte, error) { return nil, secrets.ErrNotFound }

// Options returns the options of a request. They give BuildKit the store, the offered secrets, and whatever else the
// job is entitled to.
func (c Client) Options(offered secrets.SecretStore) (client.SolveOpt, error) {
	options := client.SolveOpt{
		// This turns off BuildKit's own history, which would only repeat Ingot's, slowly.
		Internal:  true,
		OCIStores: map[string]content.Store{stepcall.Store: c.Job.Blobs.Offer()},
		Session:   []session.Attachable{secretsprovider.NewSecretProvider(offered)},
	}
	spec := c.Job.Spec
	if needsPrivilege(spec) {
		insecure := entitlements.EntitlementSecurityInsecure.String()
		options.AllowedEntitlements = append(options.AllowedEntitlements, insecure)
	}
	if len(spec.Sandbox.Devices) > 0 {
		options.AllowedEntitlements = append(options.AllowedEntitlements, entitlements.EntitlementDevice.String())
	}

	if spec.Sandbox.SSH {
		agent, err := sshprovider.NewSSHAgentProvider([]sshprovider.AgentConfig{{Paths: []string{c.Job.SSHAgent}}})
		if err != nil {
			return options, fault.WithFix(errors.New("cannot forward the SSH agent: "+err.Error()),
				"start one with `eval $(ssh-agent)`")
		}
		options.Session = append(options.Session, agent)
	}
	return options, nil
}

func needsPrivilege(spec *job.Spec) bool {
	for _, step := range spec.Steps {
		if slices.ContainsFunc(step.Services, func(s job.Service) bool { return s.Privileged }) {
			return true
		}
	}
	return spec.Sandbox.Privileged
}

// InSession opens a session that offers the given secrets, and calls use with its gateway. Whatever use has solved or
// started lasts until it returns.
func (c Client) InSession(
	ctx context.Context,
	offered secrets.SecretStore,
	use func(context.Context, gateway.Client) error,
) error {
	options, err := c.Options(offered)
	if err != nil {
		return err
	}
	// An error that is returned through BuildKit loses its type, so the error of use is passed in a variable.
	var useErr error
	build := func(ctx context.Context, gw gateway.Client) (*gateway.Result, error) {
		useErr = use(ctx, gw)
		return gateway.NewResult(), nil
	}
	_, err = c.Daemon.BuildKit.Build(ctx, options, "ingot", build, nil)
	return cmp.Or(useErr, err)
}

// Chain has BuildKit produce the filesystem of a chain, executing whatever it lacks. The reference is nil for an empty
// filesystem.
func Chain(ctx context.Context, gw gateway.Client, chain translate.Chain) (gateway.Reference, error) {
	definition, err := chain.Marshal(ctx)
	if err != nil {
		return nil, err
	}
	result, err := gw.Solve(ctx, gateway.SolveRequest{Definition: definition.ToPB(), Evaluate: true})
	if err != nil {
		return nil, err
	}
	return result.SingleRef()
}

// FindDamage checks the blobs that an error of BuildKit's mentions. If one is damaged, FindDamage returns that as the
// better explanation, and the store removes the blob so that the next run makes it afresh. Otherwise it returns err.
func FindDamage(store *cas.Store, err error) error {
	for _, blob := range buildkiterr.Blobs(err) {
		if damage := store.Copy(io.Discard, blob); errors.Is(damage, cas.ErrDamaged) {
			return damage
		}
	}
	return err
}

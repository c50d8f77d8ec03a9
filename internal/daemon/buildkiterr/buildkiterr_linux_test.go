package buildkiterr

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	cacheutil "github.com/moby/buildkit/cache/util"
	"github.com/moby/buildkit/client/llb/sourceresolver"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/solver/errdefs"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/sourcepolicy"
	policy "github.com/moby/buildkit/sourcepolicy/pb"
	"github.com/moby/buildkit/util/entitlements"
	"github.com/moby/buildkit/util/grpcerrors"
	"github.com/moby/sys/user"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var allClasses = []error{
	ErrNotAllowed, ErrSessionLost, ErrSessionExpired, ErrBaseLookup, ErrSourceDenied, ErrEntitlementDenied,
	ErrOutOfMemory, ErrUser, ErrWorkdir, ErrNotFound,
}

// overGRPC returns an error as a client gets it from a daemon.
func overGRPC(err error) error {
	return grpcerrors.FromGRPC(grpcerrors.ToGRPC(context.Background(), err))
}

// asText returns an error that has lost all but its text.
func asText(err error) error { return errors.New(err.Error()) }

func expiredSession(t *testing.T) error {
	manager, err := session.NewManager()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err = manager.Get(ctx, "gone", false)
	return err
}

type failingResolver struct{}

func (failingResolver) ResolveSourceMetadata(
	context.Context,
	*pb.SourceOp,
	sourceresolver.Opt,
) (*sourceresolver.MetaResponse, error) {
	return nil, errors.New("no such image")
}

func failedLookup(t *testing.T) error {
	resolver := sourceresolver.NewImageMetaResolver(failingResolver{})
	_, _, _, err := resolver.ResolveImageConfig(t.Context(), "base", sourceresolver.Opt{})
	return err
}

func deniedSource(t *testing.T) error {
	const source = "https://example.com/file"
	rule := &policy.Rule{Action: policy.PolicyAction_DENY, Selector: &policy.Selector{Identifier: source}}
	engine := sourcepolicy.NewEngine([]*policy.Policy{{Rules: []*policy.Rule{rule}}})
	_, err := engine.Evaluate(t.Context(), &pb.SourceOp{Identifier: source})
	return err
}

func deniedEntitlement() error {
	asked := []entitlements.Entitlement{entitlements.EntitlementSecurityInsecure}
	_, err := entitlements.WhiteList(asked, []entitlements.Entitlement{})
	return err
}

func unknownUser(name string) error {
	_, err := user.GetExecUser(name, nil, strings.NewReader(""), strings.NewReader(""))
	return err
}

func missingFolder(t *testing.T) error {
	_, err := cacheutil.ReadDir(t.Context(), t.TempDir(), cacheutil.ReadDirRequest{Path: "/workspace"})
	return err
}

// exited words the end of a process as BuildKit's solver does.
func exited(command string, exit *gatewaypb.ExitError) error {
	return fmt.Errorf("process %q did not complete successfully: %w", command, exit)
}

func TestClassesOfRealErrors(t *testing.T) {
	unavailable := status.Error(codes.Unavailable, "the transport is closing")
	for name, c := range map[string]struct {
		err  error
		want []error
	}{
		"our own refusal":      {fmt.Errorf("step: %w", ErrNotAllowed), []error{ErrNotAllowed}},
		"an expired session":   {expiredSession(t), []error{ErrSessionLost, ErrSessionExpired}},
		"no session at all":    {session.ErrNoActiveSessions, []error{ErrSessionLost}},
		"a broken call":        {unavailable, []error{ErrSessionLost}},
		"gRPC's text of it":    {asText(unavailable), []error{ErrSessionLost}},
		"BuildKit's text":      {asText(overGRPC(unavailable)), []error{ErrSessionLost}},
		"a cancelled sender":   {asText(context.Canceled), []error{ErrSessionLost}},
		"a failed lookup":      {failedLookup(t), []error{ErrBaseLookup}},
		"a denied source":      {deniedSource(t), []error{ErrSourceDenied}},
		"a denied entitlement": {deniedEntitlement(), []error{ErrEntitlementDenied}},
		"an unknown user":      {unknownUser("app"), []error{ErrUser}},
		"an unknown group":     {unknownUser("0:staff"), []error{ErrUser}},
		"a missing folder":     {missingFolder(t), []error{ErrNotFound}},
		"a failed chown": {
			exited("chown -hR app /workspace", &gatewaypb.ExitError{ExitCode: 1}),
			[]error{ErrUser},
		},
		"a memory kill": {
			exited("make", &gatewaypb.ExitError{ExitCode: 137, Err: syscall.ENOMEM}),
			[]error{ErrOutOfMemory},
		},
		"a script that quotes a phrase": {exited("echo context canceled", &gatewaypb.ExitError{ExitCode: 1}), nil},
		"a path that has a phrase":      {errors.New("open /no such file or directory: permission denied"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			received := overGRPC(c.err)
			got := Classify(received)
			for _, class := range allClasses {
				if errors.Is(got, class) != slices.Contains(c.want, class) {
					t.Errorf("for %q, the class %q gives %t", got, class, errors.Is(got, class))
				}
			}
			if got.Error() != received.Error() || !errors.Is(got, received) {
				t.Errorf("%q has become %q", received, got)
			}
		})
	}
	if err := Classify(nil); err != nil {
		t.Errorf("nil has become %q", err)
	}
}

// These errors cannot be provoked without a daemon, so the test looks for their phrases in BuildKit's source.
func TestPhrasesStandInBuildKit(t *testing.T) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/moby/buildkit").Output()
	if err != nil {
		t.Fatal(err)
	}
	module := strings.TrimSpace(string(out))
	for _, c := range []struct{ file, phrase string }{
		{"executor/runcexecutor/executor.go", `"` + phraseWorkdir},
		{"executor/runcexecutor/executor_linux.go", "Err = syscall.ENOMEM"},
		{"executor/oci/spec_linux.go", `"` + phraseDevice},
		{"solver/llbsolver/vertex.go", `"` + phraseDevice},
		{"solver/llbsolver/ops/exec.go", `"process %q did not complete successfully"`},
		{"client/solve.go", `"` + strings.TrimSuffix(phraseSolve, ": ") + `"`},
	} {
		source, err := os.ReadFile(filepath.Join(module, c.file))
		if err != nil || !bytes.Contains(source, []byte(c.phrase)) {
			t.Errorf("%s lacks %s (%v)", c.file, c.phrase, err)
		}
	}
}

func TestPhraseStandsInRunc(t *testing.T) {
	path, err := exec.LookPath("runc")
	if err != nil {
		t.Skip(err)
	}
	program, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(program, []byte(phraseNoStart)) {
		t.Errorf("%s lacks %q (%v)", path, phraseNoStart, err)
	}

	const output = `runc run failed: unable to start container process: exec: "/bin/sh": no such file`
	if !CannotStart(output, "/bin/sh") || CannotStart(output, "/bin/bash") || CannotStart(`"/bin/sh"`, "/bin/sh") {
		t.Error("the complaint is not told from other output")
	}
}

func TestSetupErrors(t *testing.T) {
	if err := Classify(errors.New(phraseWorkdir + " /a: not a directory")); !errors.Is(err, ErrWorkdir) {
		t.Errorf("%q is not about the workdir", err)
	}
	const detail = `CDI device "a.com/gpu=0" is required`
	device, found := errors.AsType[*DeviceError](Classify(errors.New("failed to load: " + detail)))
	if !found || device.Detail != detail {
		t.Errorf("got %v", device)
	}
}

func TestExitCodes(t *testing.T) {
	failed := exited("false", &gatewaypb.ExitError{ExitCode: 3})
	if code, ok := ExitCode(overGRPC(failed)); code != 3 || !ok {
		t.Errorf("the error gives %d, %t", code, ok)
	}
	if code, ok := VertexExitCode(failed.Error()); code != 3 || !ok {
		t.Errorf("its text gives %d, %t", code, ok)
	}

	killed := fmt.Errorf("%w: %w", failed, context.Canceled)
	if _, ok := VertexExitCode(killed.Error()); ok {
		t.Errorf("%q counts as an exit", killed)
	}
	if _, ok := ExitCode(context.Canceled); ok {
		t.Error("a cancel counts as an exit")
	}
}

func TestDetailsOfABuildError(t *testing.T) {
	blob := digest.FromString("layer")
	source := &errdefs.Source{Ranges: []*pb.Range{{Start: &pb.Position{Line: 7}}}}
	err := overGRPC(errdefs.WithSource(fmt.Errorf("cannot read %s", blob), source))
	err = fmt.Errorf("failed to solve: %w", err)

	if line, known := SourceLine(err); line != 7 || !known {
		t.Errorf("the line is %d, %t", line, known)
	}
	if got := Message(err); got != "cannot read "+blob.String() {
		t.Errorf("the message is %q", got)
	}
	if got := Blobs(err); !slices.Equal(got, []digest.Digest{blob}) {
		t.Errorf("the blobs are %v", got)
	}
}

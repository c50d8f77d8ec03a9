package host_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/engine/runner"
	"github.com/ingot-ci/ingot/engine/sandbox/host"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// No test of this package may start a process beside a host job, which would kill it.

const token = "correct-horse-battery"

// hostJob executes a job through the runner, in the host sandbox.
type hostJob struct {
	*testing.T
	job.Spec
	runner runner.Runner
	task   runner.Task
	// parent is where the job makes its folder.
	parent string
	log    strings.Builder
	// printed is called after each piece of output.
	printed func()
}

func newHostJob(t *testing.T, steps ...job.Step) *hostJob {
	blobs, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	h := &hostJob{
		T:       t,
		Spec:    job.Spec{Name: "j", Sandbox: job.Sandbox{Host: true}, Steps: steps, Timeout: time.Hour},
		parent:  t.TempDir(),
		printed: func() {},
	}
	h.task = runner.Task{Spec: &h.Spec, Sandbox: host.New(h.parent), Archives: map[digest.Digest]archive.Files{}}
	h.runner = runner.Runner{Blobs: blobs, Secrets: map[string]string{"TOKEN": token}, Events: func(event job.Event) {
		if output, ok := event.(job.Output); ok {
			h.log.Write(output.Data)
			h.printed()
		}
	}}
	return h
}

func (h *hostJob) execute(ctx context.Context) (job.Outcome, error) {
	for i := range h.Steps {
		step := &h.Steps[i]
		step.Name = "s"
		step.AlwaysRuns = "it runs on the host"
		step.Workdir = cmp.Or(step.Workdir, "/workspace")
	}
	outcome, err := h.runner.Execute(ctx, h.task)
	if left, _ := os.ReadDir(h.parent); len(left) > 0 {
		h.Errorf("%v is left behind", left)
	}
	return outcome, err
}

// ends executes the job. It must fail with the given text in its message, or pass if the text is empty.
func (h *hostJob) ends(failure string) job.Outcome {
	h.Helper()
	outcome, err := h.execute(h.Context())
	isAsWanted := outcome.Failure == nil
	if failure != "" {
		isAsWanted = outcome.Failure != nil && strings.Contains(outcome.Failure.Message, failure)
	}
	if err != nil || !isAsWanted {
		h.Fatalf("got %+v, %v, after\n%s", outcome.Failure, err, &h.log)
	}
	return outcome
}

// logged requires that the job has printed exactly these lines.
func (h *hostJob) logged(lines ...string) {
	h.Helper()
	if want := strings.Join(lines, "\n") + "\n"; h.log.String() != want {
		h.Errorf("the log is\n%swant\n%s", &h.log, want)
	}
}

// archive stores an archive whose entries are given as "folder/" or "file=content".
func (h *hostJob) archive(entries ...string) digest.Digest {
	blob, err := h.runner.Blobs.Write(archive.MediaType, func(w io.Writer) error {
		out := archive.NewWriter(w)
		for _, text := range entries {
			name, content, isFile := strings.Cut(text, "=")
			entry := archive.Entry{Path: name, Mode: 0o644, Size: int64(len(content))}
			if !isFile {
				entry = archive.Entry{Path: strings.TrimSuffix(name, "/"), Mode: fs.ModeDir | 0o755}
			}
			if err := out.Add(entry); err != nil {
				return err
			}
			_, _ = io.WriteString(out, content)
		}
		return out.Close()
	})
	if err != nil {
		h.Fatal(err)
	}
	return blob.Digest
}

// holds requires that a bundle has exactly these entries, each as "path=content" or "path=link".
func (h *hostJob) holds(b *job.Bundle, want ...string) {
	h.Helper()
	var got []string
	err := bundle.Walk(h.runner.Blobs, b, func(entry archive.Entry, content io.Reader) error {
		data, err := io.ReadAll(content)
		got = append(got, entry.Path+"="+entry.Link+string(data))
		return err
	})
	if err != nil || !slices.Equal(got, want) {
		h.Errorf("got %.60q, %v", got, err)
	}
}

func TestHostVariables(t *testing.T) {
	for _, name := range []string{"INGOT_AGENT_KEY", "KEPT", "REMOVED", "A"} {
		t.Setenv(name, "machine")
	}
	h := newHostJob(t,
		job.Step{
			Env: map[string]string{"A": "job"},
			Run: `cat; echo "$INGOT_AGENT_KEY,$KEPT,$A"; ` +
				`printf 'A=exported\nB=exported\n' >>$INGOT_ENV; echo out=1 >>$INGOT_OUTPUT`,
		},
		job.Step{
			Env:     map[string]string{"A": "job", "B": "step"},
			Own:     []string{"B", "REMOVED", "T"},
			Secrets: []job.Secret{{Name: "TOKEN", Env: "T"}},
			Workdir: "/workspace/a/b",
			Run:     `echo "$A,$B,$REMOVED,$T"; echo "${PWD#"${TMPDIR%/tmp}"}"; stat -c %a "$TEMP/.."`,
		},
		job.Step{Run: `echo "$T."; rm $INGOT_ENV; mkfifo $INGOT_ENV`},
	)
	witnessed := false
	h.task.Witness = func(*job.Outcome, error) error {
		witnessed = true
		return nil
	}
	if outcome := h.ends(""); outcome.Result.Outputs["out"] != "1" || !witnessed {
		t.Errorf("got %+v", outcome)
	}
	h.logged(",machine,job", "exported,step,,***", "/workspace/a/b", "700", ".")
}

func TestHostOrderAndRetries(t *testing.T) {
	h := newHostJob(t,
		job.Step{Run: "echo never", Skip: true},
		job.Step{Run: "test -e tried || { touch tried; exit 2; }", Retries: 1},
		job.Step{Run: "false; echo never", AllowFailure: true},
		job.Step{Run: "exit 3"},
		job.Step{Run: "echo never"},
		job.Step{Run: "echo after", When: job.WhenFailed},
	)
	h.Retries = 1
	h.ends("exit code 3")
	retried := `ingot: step "s" failed with exit code 2; attempt 2 of 2`
	h.logged(retried, "after", retried, "after")
}

func TestHostShells(t *testing.T) {
	h := newHostJob(t,
		job.Step{Shell: []string{"cat"}, Run: "a file"},
		job.Step{
			Shell: []string{"sh", "-ec"},
			Run: `echo $0; mkdir bin; printf '#!/bin/sh\necho own\n' >bin/own; ` +
				`chmod +x bin/own; echo "PATH=$PWD/bin" >>$INGOT_ENV`,
		},
		job.Step{Shell: []string{"own"}},
		job.Step{Shell: []string{"bin/own"}},
		job.Step{Run: "echo no bash"},
		job.Step{Shell: []string{"absent"}},
	)
	h.ends("exit code 127")
	h.logged("a file", "sh", "own", "own", "no bash", "ingot: this machine has no absent, which shell: names")
}

func TestHostFilesArrive(t *testing.T) {
	outside := t.TempDir()
	h := newHostJob(t,
		job.Step{Source: "first", Skip: true},
		job.Step{Run: "ls; echo own >mine; ln -s " + outside + " dist"},
		job.Step{Source: "rest", History: "git", Run: "cat a mine .git/HEAD dist/x; ls; date -ur a +%F"},
	)
	h.task.Archives["first"] = archive.Files{
		Base:    h.archive("a=old\n", "gone/", "gone/x=x"),
		Removed: []string{"gone"},
		Patch:   h.archive("a=new\n"),
	}
	h.task.Archives["rest"] = archive.Files{Base: h.archive("b=b", "mine=base\n"), Removed: []string{"mine"}}
	h.task.Archives["git"] = archive.Files{Base: h.archive(".git/", ".git/HEAD=head\n")}
	h.Steps[2].Artifacts = []job.Handover{{Archive: h.archive("dist/", "dist/x=handed\n")}}
	h.ends("")
	h.logged("a", "new", "own", "head", "handed", "a", "b", "dist", "mine", "2000-01-01")
	if written, _ := os.ReadDir(outside); len(written) > 0 {
		t.Errorf("a link was followed to write %v", written)
	}
}

func TestHostCollects(t *testing.T) {
	outside := t.TempDir()
	if err := os.WriteFile(filepath.Join(outside, "key"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	secrets := []job.Secret{{Name: "TOKEN", Env: "T"}}
	h := newHostJob(t, job.Step{
		Secrets: secrets,
		Run: `mkdir dist; head -c 600000 /dev/zero >dist/big; mkfifo dist/pipe; ln -s ` +
			outside + ` dist/link; echo -n $T >report; chmod -R a-w .`,
	})
	h.Artifacts = []string{"dist"}
	h.Reports = []job.Report{{Kind: "files", Globs: []string{"report"}}}
	outcome := h.ends("")
	h.holds(outcome.Result.Artifacts, "dist=", "dist/big="+strings.Repeat("\x00", 600_000), "dist/link="+outside)
	h.holds(outcome.Result.Reports, "report=***")

	for script, failure := range map[string]string{
		"echo $T >key": "holds the value of the secret TOKEN",
		"cd ..; rm -r workspace; ln -s " + outside + " workspace": "matches nothing",
		"cd ..; rm -r workspace tmp step":                         "matches nothing",
		"echo a=$T >>$INGOT_OUTPUT":                               "holds a secret",
	} {
		h := newHostJob(t, job.Step{Secrets: secrets, Run: script})
		h.Artifacts = []string{"key"}
		h.ends(failure)
	}
	if os.Getuid() != 0 {
		h := newHostJob(t, job.Step{Run: "echo >key; chmod 0 key"})
		h.Artifacts = []string{"key"}
		h.ends("cannot read /workspace/key")
	}
}

func TestHostSecretFiles(t *testing.T) {
	at := func(file string) job.Secret { return job.Secret{Name: "TOKEN", File: file} }
	h := newHostJob(t,
		job.Step{Run: "echo plain >rc"},
		job.Step{
			Secrets: []job.Secret{at("/workspace/rc"), at("/workspace/a/b/key"), at("/workspace/c/key")},
			Run:     "cat rc a/b/key; echo; stat -c %a rc; mv c moved; chmod 500 moved",
		},
		job.Step{Run: "cat rc; find . -mindepth 1 | sort"},
	)
	h.ends("")
	if log := h.log.String(); !strings.HasPrefix(log, "***") ||
		!strings.HasSuffix(log, "*\n600\nplain\n./moved\n./rc\n") {
		t.Errorf("the log is\n%s", log)
	}

	outside := t.TempDir()
	for _, file := range []string{outside + "/key", "/workspace/link/key", "/workspace/../key", "/workspace"} {
		h := newHostJob(t, job.Step{Run: "ln -s " + outside + " link"}, job.Step{Secrets: []job.Secret{at(file)}})
		if outcome := h.ends("cannot have the secret TOKEN"); !strings.Contains(outcome.Failure.Fix, "/workspace") {
			t.Errorf("the fix is %q", outcome.Failure.Fix)
		}
	}
	if written, _ := os.ReadDir(outside); len(written) > 0 {
		t.Errorf("%v was written outside", written)
	}
	newHostJob(t, job.Step{Run: "ln -s " + outside + " link"}, job.Step{Workdir: "/workspace/link/x"}).
		ends("as its workdir")
}

func TestHostProcessesEndWithTheirStep(t *testing.T) {
	newHostJob(t, job.Step{
		Run: `setsid sh -c 'sleep 600 & echo $! >pid'`,
	}, job.Step{Run: `test ! -e /proc/$(cat pid)`}).ends("")
}

func TestHostTimeOut(t *testing.T) {
	h := newHostJob(t, job.Step{Run: "exec sleep 600", Timeout: time.Second}, job.Step{
		Run:  "echo after",
		When: job.WhenAlways,
	})
	if outcome := h.ends(`step "s" timed out after 1s (exit code 124)`); outcome.Result.Steps[0].ExitCode != 124 {
		t.Errorf("got %+v", outcome.Result.Steps)
	}
	h.logged("after")
}

func TestHostCancel(t *testing.T) {
	h := newHostJob(t,
		job.Step{Run: "trap 'touch trapped' TERM; echo begun; while [ ! -e trapped ]; do sleep 0.1 || true; done"},
		job.Step{Run: "echo never"},
		job.Step{Run: "test -e trapped", When: job.WhenAlways},
	)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	h.printed = cancel
	outcome, err := h.execute(ctx)
	var statuses []job.Status
	for _, step := range outcome.Result.Steps {
		statuses = append(statuses, step.Status)
	}
	want := []job.Status{job.Canceled, job.Skipped, job.Passed}
	if !errors.Is(err, context.Canceled) || !slices.Equal(statuses, want) || outcome.Result.Steps[0].Log == nil {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

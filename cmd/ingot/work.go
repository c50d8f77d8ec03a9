package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/api"
	"github.com/ingot-ci/ingot/internal/cache"
	"github.com/ingot-ci/ingot/internal/engine"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/gitrepo"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/hosts"
	"github.com/ingot-ci/ingot/internal/images"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/report"
	"github.com/ingot-ci/ingot/internal/shared"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/watch"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// selectionFlags decide which jobs there are, and what their keys are.
func selectionFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{paramFlag(), varFlag()}, secretFlags(), contextFlags(), sharedFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "no-cache", Usage: "execute every step afresh; cache mounts stay warm"},
		&cli.BoolFlag{Name: "locked", Usage: "refuse an image or include that the lock does not pin", Sources: cli.EnvVars("INGOT_LOCKED")},
		offlineFlag(),
		&cli.StringFlag{Name: "platform", Usage: "run jobs that name no platform on `OS/ARCH`", Sources: cli.EnvVars("INGOT_PLATFORM")},
	})
}

// workFlags are those that `run` and `shell` share.
func workFlags() []cli.Flag { return slices.Concat(selectionFlags(), executionFlags()) }

func executionFlags() []cli.Flag {
	return slices.Concat(hostFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "allow-privileged", Usage: "consent to privileged jobs and services"},
		&cli.IntFlag{Name: "parallel", Aliases: []string{"j"}, HideDefault: true, Usage: "run at most `N` jobs at a time"},
		progressFlag(),
	})
}

func progressFlag() cli.Flag {
	return &cli.StringFlag{Name: "progress", Value: "auto", Usage: "show progress as `MODE`: auto, tty, plain or quiet", Sources: cli.EnvVars("INGOT_PROGRESS")}
}

func checkProgress(cmd *cli.Command) error {
	return checkChoice(cmd, "progress", "auto", "tty", "plain", "quiet")
}

// work turns a call of `run`, `shell`, `plan` or `reproduce` into the engine's options.
type work struct {
	cmd   *cli.Command
	state *state
	began time.Time
	// names holds the jobs that were asked for.
	names []string
	// dry is true where nothing will run, and repeated after the first run of a watch.
	dry, repeated bool
	// definition is the pipeline file, the lock and the files of secrets from before they were read, in a watch.
	definition watch.Files
	// here is the project in the working tree, and exported the folder of another commit, if any.
	here     project.Project
	exported string
	// original is nil, unless that run is being reproduced.
	original      *original
	out, evidence output
	// trace is nil unless it is to be written to timeline. anyEnded is true once a job has.
	trace    *report.Trace
	timeline *os.File
	anyEnded bool
	// server is nil for a run on this machine's hosts. accepted is the id that it has given the run.
	server   *api.Mirror
	accepted string
	// notSource holds the paths in the project that no job sees.
	notSource []string
	options   engine.Options
	outcomes  []job.Outcome
	// listener gets the events of the engine and of the shared cache, one at a time.
	telling  sync.Mutex
	listener func(job.Event)
}

// openWork returns work that the caller closes.
func openWork(cmd *cli.Command) (w *work, err error) {
	w = &work{cmd: cmd, began: time.Now(), names: cmd.Args().Slice()}
	w.state, err = openState()
	return w, err
}

func (w *work) close() {
	defer w.state.close()
	w.out.close()
	w.evidence.close()
	_ = w.timeline.Close()
	if w.exported != "" {
		_ = os.RemoveAll(w.exported)
	}
}

func (w *work) readFlags() (err error) {
	cmd, s := w.cmd, w.state
	w.options = engine.Options{
		Events: w.emit, ID: s.id, Home: s.home, Blobs: s.blobs, Config: s.config, SSHAgent: os.Getenv("SSH_AUTH_SOCK"),
		Session: w.options.Session, NoCache: cmd.Bool("no-cache") && !w.repeated, Locked: cmd.Bool("locked"), Push: cmd.Bool("push"),
	}
	w.options.Config.Parallel = cmp.Or(cmd.Int("parallel"), s.config.Parallel)
	w.options.Config.AllowPrivileged = cmd.Bool("allow-privileged") || s.config.AllowPrivileged
	if !w.dry && w.server == nil {
		if w.options.Hosts, err = chooseHosts(cmd, s); err != nil {
			return err
		}
	}
	// The hosts' slots are then the limit. Where this machine is one of them, the setting is its own.
	isLocal := func(host home.Host) bool { return host.Address == hosts.Local }
	if !hosts.OnlyLocal(w.options.Hosts) && !cmd.IsSet("parallel") && (!s.config.ParallelSet || slices.ContainsFunc(w.options.Hosts, isLocal)) {
		w.options.Config.Parallel = math.MaxInt
	}
	if w.out = newOutput("-o", cmd.String("output")); w.original == nil {
		w.evidence = newOutput("--evidence", cmd.String("evidence"))
	}
	if cmd.IsSet("parallel") && cmd.Int("parallel") < 1 {
		return usageError(cmd, errors.New("--parallel must be 1 or more"))
	}
	if platform := cmd.String("platform"); platform != "" {
		if w.options.Platform, err = images.ParsePlatform(platform); err != nil {
			return usageError(cmd, err)
		}
	}
	w.options.Images, err = s.images(cmd.Bool("offline"))
	return cmp.Or(checkProgress(cmd), err)
}

// load reads the pipeline from the working tree, or from the commit that was asked for.
func (w *work) load(ctx context.Context, note func(string)) (l *loaded, rev *revision, err error) {
	if w.original != nil {
		return w.loadOriginal(ctx)
	}
	// The commit may have a pipeline that the working tree lacks.
	if w.here, err = findProject(w.cmd); err != nil && (!errors.Is(err, project.ErrNoPipeline) || w.cmd.String("commit") == "") {
		return nil, nil, err
	}
	if w.options.Session != nil {
		w.definition = watch.Read(append(w.cmd.StringSlice("secret-file"), w.here.File, w.here.LockFile())...)
	}
	if rev, err = openRevision(ctx, w.cmd, w.here.Root, note); err != nil {
		return nil, nil, err
	}
	how := loading{Project: w.here, checkout: w.here.Root, locked: w.options.Locked}
	if rev.commit != "" {
		if how.Project, err = exportCommit(ctx, w.state, w.here, rev.repo(), rev.commit); err != nil {
			return nil, nil, err
		}
		w.exported = how.Root
	}
	l, err = load(ctx, w.cmd, how)
	return l, rev, err
}

// prepare fills in the options, or submits the run to a server. It reports at once all that keeps the jobs from running.
func (a *app) prepare(ctx context.Context, w *work) error {
	if err := w.readFlags(); err != nil {
		return err
	}
	l, rev, err := w.load(ctx, a.screen.Notice)
	if err != nil {
		return err
	} else if w.server != nil && rev.scope == cache.Fork {
		return fault.Mistake(errors.New("this may be a fork's code, and a server gives what it is sent the scope branch"), "run it here with --server '', or connect the repository to the server")
	}
	a.join(ctx, w)
	sharing, notSource, err := readShared(w.cmd, w.state, w.here.Root)
	if err != nil {
		return err
	}
	given, secretErr := readSecrets(w.cmd)
	files := source.Options{
		Root: l.Root, Unfiltered: w.exported != "",
		Omit: slices.Concat([]string{resolve(w.state.home.Dir)}, given.files, notSource, w.tlsKeys()), Outputs: w.out.folders(l.plan), Reread: w.options.NoCache,
	}
	if token := w.cmd.String("token-file"); token != "" {
		files.Omit = append(files.Omit, resolve(token))
	}
	if w.exported == "" {
		files.Memory = w.state.blobs.Record("stats.v1", l.Root)
	}
	if trace := w.cmd.String("trace"); trace != "" {
		files.Outputs = append(files.Outputs, resolve(trace))
	}
	if w.evidence.dir != "" {
		files.Outputs = append(files.Outputs, w.evidence.dir)
	}
	if w.options.Session != nil {
		files.Omit = append(files.Omit, ownOutput()...)
	}
	// These wait for git, which can work while the jobs are bound.
	listed := inBackground(func() (*source.Tree, error) { return source.List(ctx, files) })
	name := inBackground(func() (string, error) {
		if l.plan.Name != "" {
			return l.plan.Name, nil
		}
		return gitrepo.DefaultProject(ctx, w.here.Root), nil
	})
	w.notSource = slices.Concat(files.Omit, files.Outputs)
	run, err := rev.describeRun(ctx, w.cmd, w.notSource)
	if err == nil && w.server != nil {
		err = w.askServer(ctx, run, name)
	}
	if err != nil {
		return err
	}
	if run.ID, run.Jobs = w.state.id, w.names; w.original != nil {
		w.original.recall(run)
	}
	jobs, problems, selectErr := l.plan.Bind(run)
	if selectErr != nil {
		selectErr = fault.Mistake(selectErr, "")
	}
	if w.original != nil {
		w.options.Rebuild = w.original.leaveOut(jobs, given)
	}

	if l.problems = append(l.problems, problems...); w.dry {
		given.assume(jobs)
	} else if w.server != nil {
		l.problems = append(l.problems, engine.CheckFleet(jobs)...)
	} else {
		l.problems = append(l.problems, engine.CheckHost(jobs, w.options.Config, w.options.Hosts, w.options.SSHAgent)...)
	}
	// A server has secrets of its own.
	if secretErr == nil && w.server == nil {
		l.problems = append(l.problems, given.missing(jobs)...)
	}
	tree, sourceErr := listed()
	if w.options.Source = tree; sourceErr == nil {
		tagged, inDockerfiles := engine.TaggedImages(ctx, jobs, tree)
		if l.problems = slices.Concat(l.problems, engine.CheckInputs(jobs, tree), inDockerfiles); w.options.Locked {
			l.requirePins(tagged)
		}
	}
	w.options.Secrets = given.declared(slices.Concat(l.plan.Jobs, jobs))
	a.maskForOuter(w.options.Secrets)
	if err := cmp.Or(a.reportProblems(l), selectErr, secretErr, sourceErr, w.chooseShell(jobs)); err != nil {
		return err
	}
	for include := range l.includes {
		if l.lock.Includes[include] == "" && w.original == nil {
			a.screen.Notice(fmt.Sprintf("not in the lock: %s; run `ingot lock`, so that every run includes the same commit", include))
		}
	}
	for _, name := range tree.MissingSubmodules() {
		a.screen.Notice(fmt.Sprintf("the submodule %s is not checked out, so no job sees it; run `git submodule update --init`", name))
	}

	o := &w.options
	o.Plan, o.Jobs, o.Lock = l.plan, jobs, l.lock
	o.History = sync.OnceValues(func() (engine.History, error) { return rev.history(ctx) })
	if w.server != nil {
		if err = w.openOutputs(); err == nil {
			w.accepted, err = a.submit(ctx, w, l, rev, run)
		}
		return err
	}
	o.Namespace = cache.Namespace{Scope: cmp.Or(rev.scope, cache.Local)}
	if o.Namespace.Project, err = name(); err != nil || w.original != nil {
		return err
	}
	if err := w.startAttesting(ctx, sharing, l, rev, run); err != nil || sharing.Address == "" {
		return err
	}
	if l.plan.Name == "" && o.Namespace.Project == w.here.Root {
		a.screen.Notice("the pipeline has no `name:` and its folder no git remote, so only a checkout at this same path shares its cache")
	}
	sharing.Namespace, sharing.Events = o.Namespace, w.emit
	o.Shared, err = shared.Open(sharing)
	return err
}

// tlsKeys returns the files of the private keys for the hosts.
func (w *work) tlsKeys() (files []string) {
	for _, host := range w.options.Hosts {
		if strings.HasPrefix(host.Address, "tcp:") {
			files = append(files, resolve(filepath.Join(host.TLS, "key.pem")))
		}
	}
	return files
}

func (w *work) emit(event job.Event) {
	w.telling.Lock()
	defer w.telling.Unlock()
	w.listener(event)
}

func (w *work) listen(listener func(job.Event)) {
	w.telling.Lock()
	defer w.telling.Unlock()
	w.listener = listener
}

// inBackground starts a computation, and returns the way to wait for it.
func inBackground[T any](compute func() (T, error)) func() (T, error) {
	once := sync.OnceValues(compute)
	go func() { _, _ = once() }()
	return once
}

// chooseShell finds the one job that `ingot shell` means.
func (w *work) chooseShell(jobs []*pipeline.Job) error {
	if w.cmd.Name != "shell" || len(jobs) == 0 {
		return nil
	}
	// A job follows its needs, so the named one is last.
	last := jobs[len(jobs)-1]
	if len(jobs) > 1 && jobs[len(jobs)-2].Group == last.Group && w.cmd.Args().First() == last.Group {
		return fault.Mistake(fmt.Errorf("%s is a matrix of several jobs", last.Group), fmt.Sprintf("name one, such as '%s'", last.Name))
	}
	if last.Skip != "" {
		return fault.Mistake(fmt.Errorf("job %s is skipped: %s", last.Name, last.Skip), "give the context that it runs in, with --event, --branch or -p")
	}
	w.options.Shell = last.Name
	return nil
}

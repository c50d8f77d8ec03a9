package cli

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

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/engine/standalone"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/source/watch"
	"github.com/ingot-ci/ingot/pipeline"
)

// This file turns flags, a pipeline and the source into the engine's options.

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
	sharing, keyFiles, err := readShared(w.cmd, w.state, w.here.Root)
	if err != nil {
		return err
	}
	given, secretErr := readSecrets(w.cmd)
	files := w.sourceOptions(l, slices.Concat(given.files, keyFiles))
	w.notSource = slices.Concat(files.Omit, files.Outputs)
	// These wait for git, which can work while the jobs are bound.
	listed := inBackground(func() (*source.Tree, error) { return source.List(ctx, files) })
	name := inBackground(func() (string, error) {
		if l.plan.Name != "" {
			return l.plan.Name, nil
		}
		return gitrepo.DefaultProject(ctx, w.here.Root), nil
	})
	run, err := rev.describeRun(ctx, w.cmd, w.notSource)
	if err == nil && w.server != nil {
		err = w.askServer(ctx, run, name)
	}
	if err != nil {
		return err
	}

	o := &w.options
	selectErr := w.bind(l, run, given)
	// A server has secrets of its own.
	if secretErr == nil && w.server == nil {
		l.problems = append(l.problems, given.missing(w.jobs)...)
	}
	var sourceErr error
	o.Source, sourceErr = listed()
	if sourceErr == nil {
		if tagged := l.checkSource(ctx, w.jobs, o.Source); o.Locked {
			l.requirePins(tagged)
		}
	}
	a.maskForOuter(o.Secrets)
	if err := cmp.Or(a.reportProblems(l), selectErr, secretErr, sourceErr, w.chooseShell(w.jobs)); err != nil {
		return err
	}
	a.noteGaps(w, l)

	o.History = sync.OnceValues(func() (inputs.History, error) { return rev.history(ctx) })
	if w.server != nil {
		err = w.openOutputs()
		if err == nil {
			w.accepted, err = a.submit(ctx, w, l, rev, run)
		}
		return err
	}
	o.Namespace = cache.Namespace{Scope: cmp.Or(rev.scope, cache.Local)}
	o.Namespace.Project, err = name()
	if err != nil || w.original != nil {
		return err
	}
	o.Namespace.Fork, err = w.forkID(ctx, l, rev)
	if err != nil {
		return err
	}
	if err := w.startAttesting(ctx, sharing, l, rev, run); err != nil || sharing.Address == "" {
		return err
	}
	if l.plan.Name == "" && o.Namespace.Project == w.here.Root {
		a.screen.Notice("the pipeline has no `name:` and its folder no git remote, so only a checkout at this same path shares its cache")
	}
	sharing.Namespace = o.Namespace
	sharing.Events = w.emit
	o.Shared, err = shared.Open(sharing)
	return err
}

// sourceOptions keeps from the jobs each file that holds a secret, and all that a run writes.
func (w *work) sourceOptions(l *loaded, secretFiles []string) source.Options {
	files := source.Options{
		Root:       l.Root,
		Unfiltered: w.exported != "",
		Reread:     w.options.NoCache,
		Omit:       slices.Concat([]string{resolve(w.state.home.Dir)}, secretFiles, w.tlsKeys()),
		Outputs:    w.out.folders(l.plan),
	}
	if token := w.cmd.String("token-file"); token != "" {
		files.Omit = append(files.Omit, resolve(token))
	}
	if w.options.Session != nil {
		files.Omit = append(files.Omit, ownOutput()...)
	}
	if trace := w.cmd.String("trace"); trace != "" {
		files.Outputs = append(files.Outputs, resolve(trace))
	}
	if w.evidence.dir != "" {
		files.Outputs = append(files.Outputs, w.evidence.dir)
	}
	if w.exported == "" {
		files.Memory = w.state.blobs.Record("stats.v1", l.Root)
	}
	return files
}

// bind chooses the jobs and their secrets, and adds to the problems what they cannot have. The error is for a name that is no job.
func (w *work) bind(l *loaded, run *pipeline.Run, given givenSecrets) error {
	run.ID = w.state.id
	run.Jobs = w.names
	if w.original != nil {
		w.original.recall(run)
	}
	jobs, problems, err := l.plan.Bind(run)
	o := &w.options
	o.Vars = run.Vars
	if w.original != nil {
		o.Rebuild = w.original.leaveOut(jobs, given)
	}
	switch {
	case w.dry:
		given.assume(jobs)
	case w.server != nil:
		problems = append(problems, preflight.CheckFleet(jobs)...)
	default:
		problems = append(problems, preflight.CheckHost(jobs, o.Config, o.Hosts, o.SSHAgent)...)
	}
	l.problems = append(l.problems, problems...)
	w.plan = l.plan
	w.jobs = jobs
	o.Plan = engine.BoundPlan(l.plan, jobs)
	o.Lock = l.lock
	o.Secrets = given.declared(slices.Concat(l.plan.Jobs, jobs))
	if err != nil {
		return fault.Mistake(err, "")
	}
	return nil
}

// noteGaps tells of what may differ in the next run, or on another machine.
func (a *app) noteGaps(w *work, l *loaded) {
	for _, include := range sortedKeys(l.includes) {
		if l.lock.Includes[include] == "" && w.original == nil {
			a.screen.Notice(fmt.Sprintf("not in the lock: %s; run `ingot lock`, so that every run includes the same commit", include))
		}
	}
	for _, note := range w.options.Source.Notes() {
		a.screen.Notice(note)
	}
}

func (w *work) readFlags() (err error) {
	cmd := w.cmd
	s := w.state
	w.options = standalone.Options{
		Options: engine.Options{
			Events:  w.emit,
			ID:      s.id,
			Blobs:   s.blobs,
			NoCache: (cmd.Bool("no-cache") || cmd.Bool("cold")) && !w.repeated,
			Cold:    cmd.Bool("cold") && !w.repeated,
			Locked:  cmd.Bool("locked"),
			Push:    cmd.Bool("push"),
		},
		Home:     s.home,
		Config:   s.config,
		SSHAgent: os.Getenv("SSH_AUTH_SOCK"),
		Session:  w.options.Session,
	}
	w.options.Config.Parallel = cmp.Or(cmd.Int("parallel"), s.config.Parallel)
	w.options.Config.AllowPrivileged = cmd.Bool("allow-privileged") || s.config.AllowPrivileged
	if !w.dry && w.server == nil {
		w.options.Hosts, err = chooseHosts(cmd, s)
		if err != nil {
			return err
		}
	}
	// The hosts' slots are then the limit. Where this machine is one of them, the setting is its own.
	isLocal := func(host home.Host) bool { return host.Address == hosts.Local }
	if !hosts.OnlyLocal(w.options.Hosts) &&
		!cmd.IsSet("parallel") && (!s.config.ParallelSet || slices.ContainsFunc(w.options.Hosts, isLocal)) {
		w.options.Config.Parallel = math.MaxInt
	}
	w.out = newOutput("-o", cmd.String("output"))
	if w.original == nil {
		w.evidence = newOutput("--evidence", cmd.String("evidence"))
	}
	if cmd.IsSet("parallel") && cmd.Int("parallel") < 1 {
		return usageError(cmd, errors.New("--parallel must be 1 or more"))
	}
	if platform := cmd.String("platform"); platform != "" {
		w.options.Platform, err = images.ParsePlatform(platform)
		if err != nil {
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
	w.here, err = findProject(w.cmd)
	if err != nil && (!errors.Is(err, project.ErrNoPipeline) || w.cmd.String("commit") == "") {
		return nil, nil, err
	}
	if w.options.Session != nil {
		w.definition = watch.Read(append(w.cmd.StringSlice("secret-file"), w.here.File, w.here.LockFile())...)
	}
	rev, err = openRevision(ctx, w.cmd, w.here.Root, note)
	if err != nil {
		return nil, nil, err
	}
	how := loading{Project: w.here, checkout: w.here.Root, locked: w.options.Locked}
	if rev.commit != "" {
		how.Project, err = exportCommit(ctx, w.state, w.here, rev.repo(), rev.commit)
		if err != nil {
			return nil, nil, err
		}
		w.exported = how.Root
	}
	l, err = load(ctx, w.cmd, how)
	return l, rev, err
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

// chooseShell finds the one job that `ingot shell` means.
func (w *work) chooseShell(jobs []*pipeline.Job) error {
	if w.cmd.Name != "shell" || len(jobs) == 0 {
		return nil
	}
	// A job follows its needs, so the named one is last.
	last := jobs[len(jobs)-1]
	if len(jobs) > 1 && jobs[len(jobs)-2].Group == last.Group && w.cmd.Args().First() == last.Group {
		return fault.Mistake(fmt.Errorf("%s is a matrix of several jobs", last.Group),
			fmt.Sprintf("name one, such as '%s'", last.Name))
	}
	if last.Skip != "" {
		return fault.Mistake(fmt.Errorf("job %s is skipped: %s", last.Name, last.Skip),
			"give the context that it runs in, with --event, --branch or -p")
	}
	w.options.Shell = last.Name
	return nil
}

// inBackground starts a computation, and returns the way to wait for it.
func inBackground[T any](compute func() (T, error)) func() (T, error) {
	once := sync.OnceValues(compute)
	go func() { _, _ = once() }()
	return once
}

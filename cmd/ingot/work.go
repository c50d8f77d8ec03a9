package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/gitrepo"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// workFlags are those that `run` and `shell` share.
func workFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{
		paramFlag(), varFlag(),
		&cli.StringSliceFlag{Name: "secret", Usage: "take the secret `NAME` from the variable of that name"},
		&cli.StringSliceFlag{Name: "secret-file", Usage: "take secrets from the NAME=VALUE lines of `FILE`"},
	}, contextFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "no-cache", Usage: "execute every step afresh; cache mounts stay warm"},
		&cli.BoolFlag{Name: "locked", Usage: "refuse an image or include that the lock does not pin", Sources: cli.EnvVars("INGOT_LOCKED")},
		offlineFlag(),
		&cli.StringFlag{Name: "platform", Usage: "run jobs that name no platform on `OS/ARCH`", Sources: cli.EnvVars("INGOT_PLATFORM")},
		&cli.BoolFlag{Name: "allow-privileged", Usage: "consent to privileged jobs and services"},
		&cli.IntFlag{Name: "parallel", Aliases: []string{"j"}, HideDefault: true, Usage: "run at most `N` jobs at a time"},
		&cli.StringFlag{Name: "progress", Value: "auto", Usage: "show progress as `MODE`: auto, tty, plain or quiet", Sources: cli.EnvVars("INGOT_PROGRESS")},
	})
}

// work turns a call of `run` or `shell` into the engine's options.
type work struct {
	cmd   *cli.Command
	state *state
	// here is the project in the working tree, and exported the folder of another commit, if any.
	here     project.Project
	exported string
	out      output
	options  engine.Options
}

func (w *work) close() {
	w.out.close()
	if w.exported != "" {
		_ = os.RemoveAll(w.exported)
	}
}

func (w *work) readFlags() (err error) {
	cmd, s := w.cmd, w.state
	w.options = engine.Options{
		ID: s.id, Home: s.home, Blobs: s.blobs, Config: s.config, SSHAgent: os.Getenv("SSH_AUTH_SOCK"),
		NoCache: cmd.Bool("no-cache"), Locked: cmd.Bool("locked"), Push: cmd.Bool("push"),
	}
	w.options.Config.Parallel = cmp.Or(cmd.Int("parallel"), s.config.Parallel)
	w.options.Config.AllowPrivileged = cmd.Bool("allow-privileged") || s.config.AllowPrivileged
	if dir := cmd.String("output"); dir != "" {
		w.out.dir = resolve(dir)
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
	return cmp.Or(checkChoice(cmd, "progress", "auto", "tty", "plain", "quiet"), err)
}

// load reads the pipeline from the working tree, or from the commit that was asked for.
func (w *work) load(ctx context.Context) (l *loaded, rev *revision, err error) {
	// The commit may have a pipeline that the working tree lacks.
	if w.here, err = findProject(w.cmd); err != nil && (!errors.Is(err, project.ErrNoPipeline) || w.cmd.String("commit") == "") {
		return nil, nil, err
	}
	if rev, err = openRevision(ctx, w.cmd, w.here.Root); err != nil {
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

// plan fills in the options. It reports at once all that keeps the jobs from running.
func (a *app) plan(ctx context.Context, w *work) error {
	if err := w.readFlags(); err != nil {
		return err
	}
	l, rev, err := w.load(ctx)
	if err != nil {
		return err
	}
	given, secretErr := readSecrets(w.cmd)
	files := source.Options{
		Root: l.Root, Unfiltered: w.exported != "",
		Omit: append([]string{resolve(w.state.home.Dir)}, given.files...), Outputs: w.out.folders(l.plan),
	}
	run, err := rev.describeRun(ctx, w.cmd, slices.Concat(files.Omit, files.Outputs))
	if err != nil {
		return err
	}
	run.ID, run.Jobs = w.state.id, w.cmd.Args().Slice()
	jobs, problems, selectErr := l.plan.Bind(run)
	if selectErr != nil {
		selectErr = fault.Mistake(selectErr, "")
	}

	l.problems = slices.Concat(l.problems, problems, engine.CheckHost(jobs, w.options.Config, w.options.SSHAgent))
	if secretErr == nil {
		l.problems = append(l.problems, given.missing(jobs)...)
	}
	tree, sourceErr := source.List(ctx, files)
	if sourceErr == nil {
		tagged, inDockerfiles := engine.TaggedImages(ctx, jobs, tree)
		if l.problems = slices.Concat(l.problems, engine.CheckInputs(jobs, tree), inDockerfiles); w.options.Locked {
			l.requirePins(tagged)
		}
	}
	if err := cmp.Or(a.reportProblems(l), selectErr, secretErr, sourceErr, w.chooseShell(jobs)); err != nil {
		return err
	}
	for include := range l.includes {
		if l.lock.Includes[include] == "" {
			a.screen.Notice(fmt.Sprintf("not in the lock: %s; run `ingot lock`, so that every run includes the same commit", include))
		}
	}
	for _, name := range tree.MissingSubmodules() {
		a.screen.Notice(fmt.Sprintf("the submodule %s is not checked out, so no job sees it; run `git submodule update --init`", name))
	}

	o := &w.options
	o.Plan, o.Jobs, o.Source, o.Lock = l.plan, jobs, tree, l.lock
	o.Secrets = given.declared(slices.Concat(l.plan.Jobs, jobs))
	o.History = sync.OnceValues(func() (*gitrepo.History, error) { return rev.history(ctx) })
	o.Namespace = cache.Namespace{Project: l.plan.Name, Scope: cache.Scope(cmp.Or(w.cmd.String("scope"), string(cache.Local)))}
	if l.plan.Name == "" {
		o.Namespace.Project = gitrepo.DefaultProject(ctx, w.here.Root)
	}
	return nil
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

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/standalone"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/internal/source/watch"
	"github.com/ingot-ci/ingot/pipeline"
)

// errEdited ends a run that a later one is about to take over.
var errEdited = errors.New("the source has changed")

// watch runs again after each edit, until it is interrupted.
func (a *app) watch(ctx context.Context, cmd *cli.Command) error {
	for _, flag := range []string{"commit", "debug"} {
		if cmd.IsSet(flag) {
			return usageError(cmd, fmt.Errorf("--watch does not go with --%s", flag))
		}
	}
	session := standalone.NewSession(ctx)
	// oldest is the run whose lease covers all jobs that are running, if any are.
	var oldest *work
	settle := func() {
		session.Wait()
		if oldest != nil {
			oldest.close()
		}
		oldest = nil
	}
	defer settle()

	var watcher *watch.Watcher
	matters := func(string) bool { return true }
	for first := true; ; first = false {
		w, err := openWork(cmd)
		if err != nil {
			return err
		}
		oldest = cmp.Or(oldest, w)
		w.options.Session = session
		w.repeated = !first
		err = a.prepare(ctx, w)
		// A mistake in the call stays, but one in the pipeline can be edited away.
		if _, inPipeline := errors.AsType[exitCode](err); first &&
			(err != nil && !inPipeline || w.options.Source == nil) {
			return err
		}
		if w.options.Source != nil {
			watcher = watcher.Next(ctx, w.options.Source, w.definition)
		}
		// With a base, changed() can read any path.
		if err == nil && !cmd.IsSet("base") {
			matters = readBy(w.jobs)
		}
		round, endRound := context.WithCancelCause(ctx)
		edited := make(chan []string, 1)
		go func() {
			edited <- watcher.Await(ctx, matters)
			endRound(errEdited)
		}()
		if err == nil {
			err = a.execute(round, w)
		}
		if w != oldest {
			w.close()
		}
		if round.Err() == nil {
			_ = a.conclude(ctx, err)
			if session.Idle() {
				settle()
			}
			a.screen.Notice("watching for changes; Ctrl-C stops")
		}
		paths := <-edited
		if ctx.Err() != nil {
			if !session.Idle() {
				a.screen.Notice("waiting for jobs to stop and clean up; Ctrl-C again kills them")
			}
			return exitInterrupted
		}
		a.screen.Edited(paths)
		if watcher.Echoes() {
			a.screen.Notice(paths[0] + " changes with every run; if that is the cause, list it in .gitignore")
		}
	}
}

// readBy returns a test for the paths that may matter to the jobs, which any YAML file may have shaped.
func readBy(jobs []*pipeline.Job) func(path string) bool {
	lists := []glob.List{glob.Compile([]string{"**/*.yml", "**/*.yaml"})}
	add := func(inputs []pipeline.Text) {
		globs := make([]string, len(inputs))
		for i, input := range inputs {
			globs[i] = input.Value
		}
		lists = append(lists, glob.Compile(globs))
	}
	for _, j := range jobs {
		add(j.Inputs)
		for _, step := range j.Steps {
			add(step.Inputs)
			if step.Build != nil || step.Inputs == nil && j.Inputs == nil {
				return func(string) bool { return true }
			}
		}
	}
	return func(path string) bool {
		return slices.ContainsFunc(lists, func(list glob.List) bool { return list.Match(path) })
	}
}

// ownOutput returns the files that standard output and error lead to. As source,
// each run would start the next.
func ownOutput() []string {
	return []string{resolve("/dev/stdout"), resolve("/dev/stderr")}
}

package local

import (
	"context"
	"errors"
	"slices"

	"github.com/ingot-ci/ingot/engine/standalone"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/internal/source/watch"
	"github.com/ingot-ci/ingot/pipeline"
)

// ErrEdited is the cause with which a Watch cancels the context of a run, when the next run is about to take over.
var ErrEdited = errors.New("the source has changed")

// Watch runs a pipeline again after each edit. Its runs share an engine session, in which a job that an edit does not
// affect goes on executing.
type Watch struct {
	Options Options
	Display Display
	// Execute executes a prepared run, and shows it.
	Execute func(context.Context, *Run) error
	// Ended gets the error, or nil, of each run that has ended before the next edit.
	Ended func(error)
	// Edited gets the paths that have changed, before the next run.
	Edited func(paths []string)
}

// watching is the state of one call of Watch.Run.
type watching struct {
	Watch
	session *standalone.Session
	watcher *watch.Watcher
	// matters reports whether an edit of a path can affect the jobs.
	matters func(path string) bool
	// oldest is the run that stays open while jobs are executing, because its lease on the store protects their blobs
	// from eviction. It may be nil.
	oldest *Run
}

// Run watches until ctx ends, and then returns ErrCanceled. It returns earlier for an error that no edit can mend.
func (w Watch) Run(ctx context.Context) error {
	state := &watching{Watch: w, session: standalone.NewSession(ctx), matters: anyPath}
	defer state.closeOldest()

	for first := true; ; first = false {
		paths, err := state.runUntilEdit(ctx, first)
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			if !state.session.Idle() {
				w.Display.Notice("waiting for jobs to stop and clean up; Ctrl-C again kills them")
			}
			return ErrCanceled
		}

		w.Edited(paths)
		if state.watcher.IsLooping() {
			w.Display.Notice(paths[0] + " changes with every run; if that is the cause, list it in .gitignore")
		}
	}
}

// runUntilEdit makes one run, and returns the paths of the next edit, which may come before the run's end.
func (w *watching) runUntilEdit(ctx context.Context, first bool) ([]string, error) {
	run, err := w.open(first)
	if err != nil {
		return nil, err
	}
	runErr := run.Prepare(ctx)
	// No edit can fix a mistake on the command line. An edit can fix one in the pipeline, provided that there is source
	// to watch.
	canBeMended := runErr == nil || errors.Is(runErr, ErrMistakes)
	if first && (!canBeMended || run.Source == nil) {
		return nil, runErr
	}

	if run.Source != nil {
		w.watcher = w.watcher.Next(ctx, run.Source, run.definitionFiles)
	}
	// With a base, changed() can read any path.
	if runErr == nil && w.Options.Revision.Base == "" {
		w.matters = readBy(run.Jobs)
	}
	untilEdit, cancel := context.WithCancelCause(ctx)
	edited := make(chan []string, 1)
	go func() {
		edited <- w.watcher.Await(ctx, w.matters)
		cancel(ErrEdited)
	}()

	if runErr == nil {
		runErr = w.Execute(untilEdit, run)
	}
	if run != w.oldest {
		run.Close()
	}
	if untilEdit.Err() == nil {
		w.Ended(runErr)
		if w.session.Idle() {
			w.closeOldest()
		}
		w.Display.Notice("watching for changes; Ctrl-C stops")
	}
	return <-edited, nil
}

// open opens the next run. Only the first run executes every step afresh, if the options ask for that.
func (w *watching) open(first bool) (*Run, error) {
	options := w.Options
	if !first {
		options.NoCache = false
		options.Cold = false
	}
	run, err := Open(options, w.Display)
	if err != nil {
		return nil, err
	}

	run.engineOptions.Session = w.session
	if w.oldest == nil {
		w.oldest = run
	}
	return run, nil
}

// closeOldest waits for the jobs that are executing, and closes the run whose lease has covered them.
func (w *watching) closeOldest() {
	w.session.Wait()
	if w.oldest != nil {
		w.oldest.Close()
		w.oldest = nil
	}
}

func anyPath(string) bool { return true }

// readBy returns a test for the paths that may matter to jobs: their inputs, and any YAML file, which the pipeline
// may include.
func readBy(jobs []*pipeline.Job) func(path string) bool {
	lists := []glob.List{glob.Compile([]string{"**/*.yml", "**/*.yaml"})}
	for _, j := range jobs {
		lists = append(lists, compileInputs(j.Inputs))
		for _, step := range j.Steps {
			readsAll := step.Inputs == nil && j.Inputs == nil
			if step.Build != nil || readsAll {
				return anyPath
			}
			lists = append(lists, compileInputs(step.Inputs))
		}
	}
	return func(path string) bool {
		return slices.ContainsFunc(lists, func(list glob.List) bool { return list.Match(path) })
	}
}

func compileInputs(inputs []pipeline.Text) glob.List {
	globs := make([]string, len(inputs))
	for i, input := range inputs {
		globs[i] = input.Value
	}
	return glob.Compile(globs)
}

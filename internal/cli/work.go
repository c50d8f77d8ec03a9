package cli

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/standalone"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source/watch"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// selectionFlags decide which jobs there are, and what their keys are.
func selectionFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{paramFlag(), varFlag()}, secretFlags(), contextFlags(), sharedFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "no-cache", Usage: "execute every step afresh; cache mounts stay warm"},
		&cli.BoolFlag{Name: "cold", Usage: "execute every step afresh, and start with empty cache mounts"},
		&cli.BoolFlag{
			Name:    "locked",
			Usage:   "refuse an image or include that the lock does not pin",
			Sources: cli.EnvVars("INGOT_LOCKED"),
		},
		offlineFlag(),
		&cli.StringFlag{
			Name:    "platform",
			Usage:   "run jobs that name no platform on `OS/ARCH`",
			Sources: cli.EnvVars("INGOT_PLATFORM"),
		},
	})
}

// workFlags are those that `run` and `shell` share.
func workFlags() []cli.Flag { return slices.Concat(selectionFlags(), executionFlags()) }

func executionFlags() []cli.Flag {
	return slices.Concat(hostFlags(), []cli.Flag{
		&cli.BoolFlag{Name: "allow-privileged", Usage: "consent to privileged jobs and services"},
		&cli.IntFlag{
			Name:        "parallel",
			Aliases:     []string{"j"},
			HideDefault: true,
			Usage:       "run at most `N` jobs at a time",
		},
		progressFlag(),
	})
}

func progressFlag() cli.Flag {
	return &cli.StringFlag{
		Name:    "progress",
		Value:   "auto",
		Usage:   "show progress as `MODE`: auto, tty, plain or quiet",
		Sources: cli.EnvVars("INGOT_PROGRESS"),
	}
}

func checkProgress(cmd *cli.Command) error {
	return checkChoice(cmd, "progress", "auto", "tty", "plain", "quiet")
}

// work is one call of `run`, `shell`, `plan` or `reproduce`, or of a command that follows a server's run.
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
	// trace is nil without --trace. anyEnded is true once a job has.
	trace    *report.Trace
	anyEnded bool
	// server is nil for a run on this machine's hosts. accepted is the id that it has given the run.
	server   *api.Mirror
	accepted string
	// notSource holds the paths in the project that no job sees.
	notSource []string
	options   standalone.Options
	// plan is the pipeline, and jobs holds those of its jobs that the run has.
	plan     *pipeline.Plan
	jobs     []*pipeline.Job
	outcomes []job.Outcome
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
	if w.exported != "" {
		_ = os.RemoveAll(w.exported)
	}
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

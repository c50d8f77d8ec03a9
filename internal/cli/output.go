package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// output is the folder of `run -o` or `--evidence`. Without that flag, it does nothing.
type output struct {
	flag, dir string
	root      *os.Root
}

func newOutput(flag, dir string) output {
	if dir != "" {
		dir = resolve(dir)
	}
	return output{flag: flag, dir: dir}
}

// resolve returns an absolute path without links, of a file that may not exist yet.
func resolve(path string) string {
	path, _ = filepath.Abs(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil || filepath.Dir(path) == path {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

// folders returns where any run of the plan may write, so that the output of
// one run is not the source of the next.
func (o *output) folders(plan *pipeline.Plan) []string {
	if o.dir == "" {
		return nil
	}
	var folders []string
	for _, j := range plan.Jobs {
		if len(j.Artifacts) > 0 || len(j.Reports) > 0 ||
			j.Deferred || slices.ContainsFunc(j.Steps, func(s pipeline.Step) bool { return s.Build != nil }) {
			folders = append(folders, filepath.Join(o.dir, bundle.Folder(j.Name)))
		}
	}
	return folders
}

// open comes before the run, so that a bad folder costs no time.
func (o *output) open(projectRoot string) error {
	if o.dir == "" {
		return nil
	}
	if o.dir == projectRoot {
		return fault.Mistake(errors.New("the output folder is the project's root, and a run never writes to the source"), "give "+o.flag+" a folder of its own")
	}
	err := os.MkdirAll(o.dir, 0o777)
	// A later run without -o would take the files for source.
	if content, _ := os.ReadDir(o.dir); err == nil &&
		len(content) == 0 && strings.HasPrefix(o.dir, projectRoot+string(filepath.Separator)) {
		err = replaceFile(filepath.Join(o.dir, ".gitignore"), []byte("*\n"), 0o666)
	}
	if err == nil {
		o.root, err = os.OpenRoot(o.dir)
	}
	if err != nil {
		err = fault.Writing(o.dir, fmt.Errorf("cannot use the output folder: %w", err))
		return asMistake(err, "give "+o.flag+" a folder that you can write")
	}
	return nil
}

func (o *output) close() {
	if o.root != nil {
		_ = o.root.Close()
	}
}

func (o *output) deliver(ctx context.Context, blobs *cas.Store, outcomes []job.Outcome) error {
	for _, outcome := range outcomes {
		if o.root == nil || ctx.Err() != nil {
			break
		}
		err := bundle.Deliver(blobs, o.root, outcome)
		if fault.IsOwnDiskFull(err) {
			return fault.WithFix(fmt.Errorf("cannot write the files of job %s: the disk that holds %s is full",
				outcome.Name, o.dir),
				"make room there, or give -o another folder")
		}
		if err != nil {
			return fault.WithFix(fmt.Errorf("cannot write the files of job %s to %s: %w", outcome.Name, o.dir, err),
				cmp.Or(fault.Fix(err), "make room there, or give -o another folder"))
		}
	}
	return nil
}

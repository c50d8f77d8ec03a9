package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ingot-ci/ingot/internal/bundle"
	"github.com/ingot-ci/ingot/internal/cas"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// output is the folder of `run -o`. Without that flag, it does nothing.
type output struct {
	dir  string
	root *os.Root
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
		if len(j.Artifacts) > 0 || len(j.Reports) > 0 {
			folders = append(folders, filepath.Join(o.dir, j.Name))
		}
	}
	return folders
}

// open comes before the run, so that a bad folder costs no time.
func (o *output) open() error {
	if o.dir == "" {
		return nil
	}
	err := os.MkdirAll(o.dir, 0o777)
	if err == nil {
		o.root, err = os.OpenRoot(o.dir)
	}
	if err != nil {
		return fault.Mistake(fmt.Errorf("cannot use the output folder: %w", err), "give -o a folder that you can write")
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
		if err := bundle.Deliver(blobs, o.root, outcome); err != nil {
			return fault.WithFix(fmt.Errorf("cannot write the files of job %s to %s: %w", outcome.Name, o.dir, err),
				cmp.Or(fault.Fix(err), "make room there, or give -o another folder"))
		}
	}
	return nil
}

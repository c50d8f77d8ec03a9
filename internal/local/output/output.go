// Package output writes what a run has made into the folders that the user has named with -o and --evidence. It serves
// runs on this machine and runs on a server alike.
package output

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
	"github.com/ingot-ci/ingot/internal/system/userfile"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Folders holds the folder for the jobs' files and the folder for the run's evidence.
type Folders struct {
	files, evidence folder
}

// New returns the folders at two paths, which the caller closes. A path is empty if the user wants no such output.
func New(files, evidence string) *Folders {
	return &Folders{files: newFolder("-o", files), evidence: newFolder("--evidence", evidence)}
}

// Evidence returns the absolute path of the folder for evidence, or "" if there is none.
func (f *Folders) Evidence() string { return f.evidence.dir }

// Paths returns the folders that any run of a pipeline may write to, given all of its jobs. The folders are kept out of
// the source, so that the output of one run is not the input of the next.
func (f *Folders) Paths(jobs []*pipeline.Job) []string {
	var paths []string
	if f.files.dir != "" {
		for _, j := range jobs {
			if mayMakeFiles(j) {
				paths = append(paths, filepath.Join(f.files.dir, bundle.Folder(j.Name)))
			}
		}
	}
	if f.evidence.dir != "" {
		paths = append(paths, f.evidence.dir)
	}
	return paths
}

func mayMakeFiles(j *pipeline.Job) bool {
	builds := slices.ContainsFunc(j.Steps, func(step pipeline.Step) bool { return step.Build != nil })
	return len(j.Artifacts) > 0 || len(j.Reports) > 0 || j.Deferred || builds
}

// Open creates the folders. It is called before the run, so that a bad path is reported at once.
func (f *Folders) Open(projectRoot string) error {
	if err := f.files.open(projectRoot); err != nil {
		return err
	}
	return f.evidence.open(projectRoot)
}

// Close releases the folders, whether or not they were opened.
func (f *Folders) Close() {
	f.files.close()
	f.evidence.close()
}

// Deliver writes the artifacts, reports and images of jobs, if the user has asked for them. It first calls fetch for
// each outcome, to bring its blobs into the store.
func (f *Folders) Deliver(
	ctx context.Context,
	blobs *cas.Store,
	outcomes []job.Outcome,
	fetch func(*job.Outcome) error,
) error {
	if f.files.root == nil {
		return nil
	}
	for _, outcome := range outcomes {
		if err := fetch(&outcome); err != nil {
			return err
		}
	}

	for _, outcome := range outcomes {
		if ctx.Err() != nil {
			break
		}
		if err := bundle.Deliver(blobs, f.files.root, outcome); err != nil {
			return f.explain(outcome.Name, err)
		}
	}
	return nil
}

// explain returns the user's error for a failure to write the files of a job.
func (f *Folders) explain(name string, err error) error {
	const fix = "make room there, or give -o another folder"
	if fault.IsOwnDiskFull(err) {
		full := fmt.Errorf("cannot write the files of job %s: the disk that holds %s is full", name, f.files.dir)
		return fault.WithFix(full, fix)
	}
	failure := fmt.Errorf("cannot write the files of job %s to %s: %w", name, f.files.dir, err)
	return fault.WithFix(failure, cmp.Or(fault.Fix(err), fix))
}

// folder is one output folder. If dir is empty, its methods do nothing.
type folder struct {
	// flag names the folder in messages.
	flag string
	dir  string
	// root is nil until the folder is open.
	root *os.Root
}

func newFolder(flag, dir string) folder {
	if dir != "" {
		dir = userfile.Resolve(dir)
	}
	return folder{flag: flag, dir: dir}
}

func (f *folder) open(projectRoot string) error {
	if f.dir == "" {
		return nil
	}
	if f.dir == projectRoot {
		err := errors.New("the output folder is the project's root, and a run never writes to the source")
		return fault.Mistake(err, "give "+f.flag+" a folder of its own")
	}

	root, err := f.create(projectRoot)
	if err != nil {
		err = fault.Writing(f.dir, fmt.Errorf("cannot use the output folder: %w", err))
		return userfile.AsMistake(err, "give "+f.flag+" a folder that you can write")
	}
	f.root = root
	return nil
}

// create makes the folder. An empty one inside the project gets a .gitignore, because a later run without the flag
// would take its files for source.
func (f *folder) create(projectRoot string) (*os.Root, error) {
	if err := os.MkdirAll(f.dir, 0o777); err != nil {
		return nil, err
	}
	content, _ := os.ReadDir(f.dir)
	if len(content) == 0 && strings.HasPrefix(f.dir, projectRoot+string(filepath.Separator)) {
		if err := userfile.Replace(filepath.Join(f.dir, ".gitignore"), []byte("*\n"), 0o666); err != nil {
			return nil, err
		}
	}
	return os.OpenRoot(f.dir)
}

func (f *folder) close() {
	if f.root != nil {
		_ = f.root.Close()
	}
}

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/gitinclude"
	"github.com/ingot-ci/ingot/pipeline"
)

// ErrMistakes is the error for a pipeline that has mistakes. The mistakes themselves are in Loaded.Problems.
var ErrMistakes = errors.New("the pipeline has mistakes")

// lockFix is the fix for a lock that does not match its pipeline.
const lockFix = "run `ingot lock`, and commit the file"

// LoadOptions says how a pipeline is read.
type LoadOptions struct {
	Params map[string]string
	// Offline asks no git remote and no registry.
	Offline bool
	// Locked refuses a git include or an image that the lock lacks.
	Locked bool

	// checkout is where a relative git URL starts. It defaults to the project's root.
	checkout string
	// recorded maps the name of a git include to the commit to use, whatever the lock says. A rebuild fills it from the
	// original run's evidence.
	recorded map[string]string
	// updates reports whether an include is resolved afresh although the lock pins it. It may be nil.
	updates func(images.Include) bool
}

// Loaded is a project whose pipeline and lock have been read. They may have problems.
type Loaded struct {
	project.Project
	project.Pipeline
	// Lock is empty if the lock file is absent or cannot be read. lockErr says why it cannot.
	Lock    *images.Lock
	lockErr error
}

// Load reads a project's pipeline and its lock. A mistake in either is no error here; see Loaded.Err.
func Load(ctx context.Context, p project.Project, options LoadOptions) (*Loaded, error) {
	l := withLock(p)
	read, err := p.LoadIncluding(options.Params, l.includes(ctx, options))
	if err != nil {
		return nil, err
	}
	l.Pipeline = read
	return l, nil
}

// JobNames returns the sorted names of a project's jobs and matrices, as far as they can be determined without the
// network, whatever is wrong with the pipeline.
func JobNames(ctx context.Context, p project.Project) []string {
	read, _ := p.LoadIncluding(nil, withLock(p).includes(ctx, LoadOptions{Offline: true}))
	if read.Parsed == nil {
		return nil
	}

	var names []string
	for _, j := range read.Parsed.Jobs() {
		names = append(names, j.Group, j.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// withLock returns a project of which only the lock has been read.
func withLock(p project.Project) *Loaded {
	lock, err := p.ReadLock()
	if err != nil {
		return &Loaded{Project: p, Lock: &images.Lock{}, lockErr: err}
	}
	return &Loaded{Project: p, Lock: lock}
}

// includes reads git includes through the copies that the home keeps of them.
func (l *Loaded) includes(ctx context.Context, options LoadOptions) project.Includes {
	return project.Includes{
		Pinned: func(include images.Include) string {
			if commit := options.recorded[include.String()]; commit != "" {
				return commit
			}
			if options.updates != nil && options.updates(include) {
				return ""
			}
			return l.Lock.Includes[include]
		},
		Read: func(include images.Include, pinned string) (fs.FS, string, error) {
			return l.readInclude(ctx, options, include, pinned)
		},
	}
}

func (l *Loaded) readInclude(
	ctx context.Context,
	options LoadOptions,
	include images.Include,
	pinned string,
) (files fs.FS, commit string, err error) {
	own, err := home.Find()
	if err != nil {
		return nil, "", err
	}
	if pinned == "" && options.Locked {
		return nil, "", fault.Mistake(fmt.Errorf("%s is not in %s", include, l.LockName()), lockFix)
	}

	remotes := gitinclude.Cache{Dir: own.Includes(), Base: cmp.Or(options.checkout, l.Root), Offline: options.Offline}
	commit = pinned
	if commit == "" {
		commit, err = remotes.Resolve(ctx, include.URL, include.Ref)
		if err != nil {
			return nil, "", err
		}
	}
	files, err = remotes.Files(ctx, include.URL, commit)
	return files, commit, err
}

// Err returns why the pipeline cannot run: the error of its lock, or ErrMistakes. Warnings do not count.
func (l *Loaded) Err() error {
	if l.lockErr != nil {
		return l.lockErr
	}
	if l.Problems.Errors() > 0 {
		return ErrMistakes
	}
	return nil
}

// Definition returns everything that determines which jobs the pipeline has.
func (l *Loaded) Definition() api.Definition {
	return api.DefinitionOf(l.Name(), l.Parsed, l.IncludeCommits())
}

// Check adds to the problems all that can be found without a run, in every job. It fails if the source cannot be
// listed, and has then added the problems that need no source.
func (l *Loaded) Check(ctx context.Context) error {
	l.Problems = append(l.Problems, preflight.CheckHostJobs(l.Parsed.Jobs())...)
	tree, err := source.List(ctx, source.Options{Root: l.Root})
	if err != nil {
		return err
	}
	l.checkSource(ctx, l.Parsed.Jobs(), tree)
	return nil
}

// imageUses holds the images that a lock has to pin, each with a place in the pipeline that uses it.
type imageUses = map[images.Ref]pipeline.Position

// checkSource adds to the problems what is wrong with the jobs' inputs and Dockerfiles.
func (l *Loaded) checkSource(ctx context.Context, jobs []*pipeline.Job, tree *source.Tree) imageUses {
	used, inDockerfiles := preflight.TaggedImages(ctx, jobs, tree)
	l.Problems = slices.Concat(l.Problems, preflight.CheckInputs(jobs, tree), inDockerfiles)
	return used
}

// requirePins adds a problem for each image that the lock lacks.
func (l *Loaded) requirePins(used imageUses) {
	if l.lockErr != nil {
		return
	}
	for ref, pos := range used {
		if _, pinned := l.Lock.Images[ref]; !pinned {
			message := fmt.Sprintf("%s is not in %s", ref, l.LockName())
			l.Problems = append(l.Problems, pipeline.Problem{Pos: pos, Message: message, Fix: lockFix})
		}
	}
}

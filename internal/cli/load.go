package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/source/gitinclude"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/pipeline"
)

func paramFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name:    "param",
		Aliases: []string{"p"},
		Usage:   "give a parameter its value, as `NAME=VALUE`",
	}
}

func varFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "var", Usage: "set vars.NAME for expressions, as `NAME=VALUE`"}
}

func offlineFlag() cli.Flag {
	return &cli.BoolFlag{
		Name:    "offline",
		Usage:   "ask no registry or git remote, and use what is here",
		Sources: cli.EnvVars("INGOT_OFFLINE"),
	}
}

// loaded is a project whose pipeline has been read, but may have problems.
type loaded struct {
	project.Project
	plan     *pipeline.Plan
	problems pipeline.Problems
	lock     *images.Lock
	lockErr  error
	// includes holds the commit of each git include that was read.
	includes map[images.Include]string
}

// loading says how a pipeline is read.
type loading struct {
	project.Project
	// checkout is where a relative git URL starts. It defaults to the project's root.
	checkout string
	// locked refuses a git include that the lock lacks.
	locked bool
	// moves says which of the lock's includes to resolve afresh. It may be nil.
	moves func(images.Include) bool
	// recorded, unless it is nil, has the parameters and the includes' commits.
	recorded *evidence.Request
}

func load(ctx context.Context, cmd *cli.Command, how loading) (*loaded, error) {
	params, err := assignments(cmd, "param")
	if err != nil {
		return nil, err
	}
	if how.recorded != nil {
		params = how.recorded.Parameters
	}
	l := &loaded{Project: how.Project, includes: map[images.Include]string{}}
	l.lock, l.lockErr = l.ReadLock()
	if l.lockErr != nil {
		l.lock = &images.Lock{}
	}
	read, err := l.LoadIncluding(params, project.Includes{
		Pinned: func(include images.Include) string {
			if how.recorded != nil && how.recorded.Pipeline.Includes[include.String()] != "" {
				return how.recorded.Pipeline.Includes[include.String()]
			}
			if how.moves != nil && how.moves(include) {
				return ""
			}
			return l.lock.Includes[include]
		},
		Read: func(include images.Include, pinned string) (fs.FS, string, error) {
			return l.include(ctx, how, include, pinned, cmd.Bool("offline"))
		},
	})
	l.plan = read.Plan
	l.problems = read.Problems
	l.includes = read.Includes
	return l, err
}

func (l *loaded) include(
	ctx context.Context,
	how loading,
	include images.Include,
	commit string,
	offline bool,
) (fs.FS, string, error) {
	h, err := home.Find()
	if err != nil {
		return nil, "", err
	}
	remotes := gitinclude.Cache{Dir: h.Includes(), Base: cmp.Or(how.checkout, l.Root), Offline: offline}
	if commit == "" && how.locked {
		return nil, "", fault.Mistake(fmt.Errorf("%s is not in %s", include, l.LockName()),
			"run `ingot lock`, and commit the file")
	}
	if commit == "" {
		commit, err = remotes.Resolve(ctx, include.URL, include.Ref)
		if err != nil {
			return nil, "", err
		}
	}
	files, err := remotes.Files(ctx, include.URL, commit)
	return files, commit, err
}

func (l *loaded) definition() api.Definition {
	return api.DefinitionOf(l.Name(), l.plan, project.Pipeline{Includes: l.includes}.IncludeCommits())
}

// loadHere reads the pipeline of the working tree.
func loadHere(ctx context.Context, cmd *cli.Command, how loading) (l *loaded, err error) {
	how.Project, err = findProject(cmd)
	if err != nil {
		return nil, err
	}
	return load(ctx, cmd, how)
}

// exportCommit puts a commit's files into a scratch folder, which the caller removes.
func exportCommit(
	ctx context.Context,
	s *state,
	here project.Project,
	repo *gitrepo.Repo,
	commit string,
) (project.Project, error) {
	dir, err := s.blobs.TempDir()
	if err != nil {
		return project.Project{}, err
	}
	exported, err := here.In(resolve(dir))
	if err == nil {
		err = repo.Export(ctx, commit, exported.Root)
	}
	if _, missing := os.Lstat(exported.File); err == nil && errors.Is(missing, fs.ErrNotExist) {
		err = fault.Mistake(fmt.Errorf("commit %.12s has no %s", commit, here.Name()), "")
	}
	if err != nil {
		_ = os.RemoveAll(dir)
	}
	return exported, err
}

// checkSource reports what is wrong with the jobs' inputs and Dockerfiles, and returns the images that a lock has to pin.
func (l *loaded) checkSource(
	ctx context.Context,
	jobs []*pipeline.Job,
	tree *source.Tree,
) map[images.Ref]pipeline.Position {
	tagged, inDockerfiles := preflight.TaggedImages(ctx, jobs, tree)
	l.problems = slices.Concat(l.problems, preflight.CheckInputs(jobs, tree), inDockerfiles)
	return tagged
}

// requirePins reports each reference that the lock lacks.
func (l *loaded) requirePins(used map[images.Ref]pipeline.Position) {
	for ref, pos := range used {
		if _, pinned := l.lock.Images[ref]; !pinned && l.lockErr == nil {
			l.problems = append(l.problems, pipeline.Problem{
				Pos:     pos,
				Message: fmt.Sprintf("%s is not in %s", ref, l.LockName()),
				Fix:     "run `ingot lock`, and commit the file",
			})
		}
	}
}

// reportProblems prints all that is wrong with a project, and fails if it cannot run.
func (a *app) reportProblems(l *loaded) error {
	problems := l.problems.Sorted()
	a.screen.Problems(l.plan, problems)
	if a.outer != nil {
		a.outer.Problems(problems)
	}
	if l.lockErr != nil {
		return l.lockErr
	}
	if count := problems.Errors(); count > 0 {
		_, _ = fmt.Fprintf(a.screen, "%s found\n", report.Count(count, "mistake"))
		return exitMistake
	}
	return nil
}

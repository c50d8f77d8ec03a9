package project

import (
	"fmt"
	"io/fs"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/frontend"
	"github.com/ingot-ci/ingot/pipeline"
)

// Includes says how the git includes of a pipeline are read.
type Includes struct {
	// Pinned returns the commit that an include must be read at, usually the lock's, or "" to follow its ref.
	Pinned func(images.Include) string
	// Read returns the YAML files of an include at the pinned commit. If pinned is empty, it resolves the include's
	// ref first. It returns the commit too, once it knows it.
	Read func(include images.Include, pinned string) (files fs.FS, commit string, err error)
}

// Pipeline is a pipeline that has been read with its git includes. It may have problems.
type Pipeline struct {
	// Parsed is nil if the file cannot be read.
	Parsed   frontend.Pipeline
	Problems pipeline.Problems
	// Includes holds the commit of each git include that was read.
	Includes map[images.Include]string
}

// LoadIncluding reads the pipeline with its git includes. An include that is named twice is read at one commit. A
// remote that is down is returned as an error, not as a mistake in the pipeline.
func (p Project) LoadIncluding(params map[string]string, includes Includes) (Pipeline, error) {
	commits := map[images.Include]string{}
	var unreachable error
	remote := func(url, ref string) (fs.FS, error) {
		include := images.Include{URL: url, Ref: ref}
		pinned := commits[include]
		if pinned == "" {
			pinned = includes.Pinned(include)
		}

		files, commit, err := includes.Read(include, pinned)
		if commit != "" {
			commits[include] = commit
		}
		if err != nil && !fault.IsMistake(err) && unreachable == nil {
			unreachable = err
		}
		// The error becomes the text of a problem, which would lose its fix.
		if fix := fault.Fix(err); fix != "" {
			err = fmt.Errorf("%w; %s", err, fix)
		}
		return files, err
	}

	parsed, problems, err := p.load(pipeline.Source{Params: params, Remote: remote})
	loaded := Pipeline{Parsed: parsed, Problems: problems, Includes: commits}
	if err != nil {
		return loaded, err
	}
	return loaded, unreachable
}

// IncludeCommits returns the commit of each git include under its name, URL#REF.
func (p Pipeline) IncludeCommits() map[string]string {
	commits := map[string]string{}
	for include, commit := range p.Includes {
		commits[include.String()] = commit
	}
	return commits
}

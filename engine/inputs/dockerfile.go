package inputs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// Dockerfile is what an image build reads from the source before it starts.
type Dockerfile struct {
	Content []byte
	// Ignore holds the patterns of the build's .dockerignore.
	Ignore []string
	// Context is the folder of the build's context, with all links resolved.
	Context string
	// GeneratedContext is true if the source lacks the context, which a step or an artifact must then bring.
	GeneratedContext bool
}

// ReadDockerfile reads a build's Dockerfile and .dockerignore from the whole source, whatever the job's `inputs` are.
func ReadDockerfile(ctx context.Context, tree *source.Tree, build *pipeline.Build) (Dockerfile, error) {
	content, err := tree.ReadFile(ctx, build.Dockerfile.Value)
	if errors.Is(err, fs.ErrNotExist) {
		return Dockerfile{}, fault.Mistake(fmt.Errorf("there is no %s in the source", build.Dockerfile.Value),
			"its path starts at the project's root, and git must not ignore it")
	}
	if err != nil {
		return Dockerfile{}, err
	}
	file := Dockerfile{Content: content}

	file.Context, err = tree.Folder(build.Context)
	if errors.Is(err, fs.ErrNotExist) {
		file.Context = build.Context
		file.GeneratedContext = true
	} else if err != nil {
		return Dockerfile{}, err
	}

	file.Ignore, err = readIgnorePatterns(ctx, tree, build)
	if err != nil {
		return Dockerfile{}, err
	}
	return file, nil
}

// readIgnorePatterns reads the ignore file that is named after the Dockerfile, or else the context's .dockerignore.
func readIgnorePatterns(ctx context.Context, tree *source.Tree, build *pipeline.Build) ([]string, error) {
	candidates := []string{build.Dockerfile.Value + ".dockerignore", path.Join(build.Context, ".dockerignore")}
	for _, name := range candidates {
		content, err := tree.ReadFile(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return parseIgnorePatterns(name, content)
	}
	return nil, nil
}

func parseIgnorePatterns(name string, content []byte) ([]string, error) {
	patterns, err := ignorefile.ReadAll(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	// A job's key hashes JSON, which replaces all invalid bytes alike, so two such patterns could share a key.
	if !utf8.ValidString(strings.Join(patterns, "\n")) {
		return nil, fault.Mistake(fmt.Errorf("%s has a pattern that is not UTF-8", name), "save the file as UTF-8")
	}
	if _, err := patternmatcher.New(patterns); err != nil {
		return nil, fault.Mistake(fmt.Errorf("%s: %w", name, err), "")
	}
	return patterns, nil
}

// emptyFolders is the folders of a build's context in which .dockerignore leaves no file. Docker keeps such folders,
// but a set of source files brings only the folders that hold one of its files, so the empty folders are delivered
// separately.
type emptyFolders struct {
	// paths is sorted, and each path ends in a slash.
	paths []string
	// digest is empty if there are no such folders.
	digest digest.Digest
}

// selectContext returns the files that a build can see among the given source files, and the folders that it sees
// empty.
func selectContext(tree *source.Tree, files source.Set, build Dockerfile) (source.Set, emptyFolders) {
	isVisible := build.visibility()
	kept := tree.Filter(files, isVisible)

	var empty emptyFolders
	seen := map[string]bool{".": true}
	for _, name := range tree.PathsOf(files.Minus(kept)) {
		for folder := path.Dir(name); !seen[folder]; folder = path.Dir(folder) {
			seen[folder] = true
			if isVisible(folder) && !tree.HasFolder(kept, folder) {
				empty.paths = append(empty.paths, folder+"/")
			}
		}
	}
	if len(empty.paths) > 0 {
		slices.Sort(empty.paths)
		empty.digest = digest.FromString(fmt.Sprintf("empty folders %q", empty.paths))
	}
	return kept, empty
}

// visibility returns a function that reports whether a path from the project's root is in the build's context, and
// is not ignored.
func (d Dockerfile) visibility() func(path string) bool {
	matcher, _ := patternmatcher.New(d.Ignore) // ReadDockerfile has checked the patterns.
	return func(name string) bool {
		relative, isInside := strings.CutPrefix(name, d.Context+"/")
		isIgnored, _ := matcher.MatchesOrParentMatches(relative)
		return (isInside || d.Context == ".") && !isIgnored
	}
}

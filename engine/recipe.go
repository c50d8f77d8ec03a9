package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// recipe is a build's Dockerfile, and the patterns of its .dockerignore.
type recipe struct {
	dockerfile []byte
	ignore     []string
	// context has no links in it. generated is true if the source lacks that folder.
	context   string
	generated bool
}

// readRecipe reads from the source, whatever the job's inputs are.
func readRecipe(ctx context.Context, tree *source.Tree, build *pipeline.Build) (found recipe, err error) {
	found.dockerfile, err = tree.ReadFile(ctx, build.Dockerfile.Value)
	if errors.Is(err, fs.ErrNotExist) {
		return found, fault.Mistake(fmt.Errorf("there is no %s in the source", build.Dockerfile.Value),
			"its path starts at the project's root, and git must not ignore it")
	} else if err != nil {
		return found, err
	}
	found.context, err = tree.Folder(build.Context)
	if errors.Is(err, fs.ErrNotExist) {
		found.context = build.Context
		found.generated = true
	} else if err != nil {
		return found, err
	}
	for _, name := range []string{build.Dockerfile.Value + ".dockerignore", path.Join(build.Context, ".dockerignore")} {
		data, err := tree.ReadFile(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			found.ignore, err = ignorefile.ReadAll(bytes.NewReader(data))
		}
		if err != nil {
			return found, err
		}
		// A key hashes JSON, which would not tell such patterns apart.
		if !utf8.ValidString(strings.Join(found.ignore, "\n")) {
			return found, fault.Mistake(fmt.Errorf("%s has a pattern that is not UTF-8", name),
				"save the file as UTF-8")
		} else if _, err := patternmatcher.New(found.ignore); err != nil {
			return found, fault.Mistake(fmt.Errorf("%s: %w", name, err), "")
		}
		return found, nil
	}
	return found, nil
}

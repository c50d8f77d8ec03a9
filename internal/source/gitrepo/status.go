package gitrepo

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

// statusFields holds the number of fields in a record of `git status --porcelain=v2`, by the record's first byte.
// The kinds are an untracked, a changed and an unmerged file. The path is the last field.
var statusFields = map[byte]int{'?': 2, '1': 9, 'u': 11}

// editedSubmodule starts the status of a submodule that is at its recorded commit, but has changes in its files.
const editedSubmodule = "1 .M S."

// Dirty reports whether the folder has changes to tracked files, or untracked files that are not ignored. It
// overlooks the absolute paths in omit, and all that is below them.
func (r *Repo) Dirty(ctx context.Context, omit []string) (bool, error) {
	out, err := r.Git().Output(ctx, "status",
		"--porcelain=v2", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none", "--", ".")
	if err != nil {
		return false, err
	}

	for record := range gitcmd.Records(out) {
		count, known := statusFields[record[0]]
		if !known {
			continue
		}
		fields := strings.SplitN(record, " ", count)
		path := filepath.Join(r.top, fields[len(fields)-1])
		if isOmitted(path, omit) {
			continue
		}
		if !strings.HasPrefix(record, editedSubmodule) {
			return true, nil
		}

		// The submodule's changes may all be in omitted files.
		submodule := &Repo{top: path, dir: path}
		dirty, err := submodule.Dirty(ctx, omit)
		if err != nil || dirty {
			return dirty, err
		}
	}
	return false, nil
}

// Uncommitted returns the tracked files and submodules that differ from HEAD, by their paths from the top, sorted.
func (r *Repo) Uncommitted(ctx context.Context) ([]string, error) {
	out, err := r.Git().Output(ctx,
		"status", "--porcelain=v1", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=untracked")
	if err != nil {
		return nil, err
	}

	var paths []string
	for record := range gitcmd.Records(out) {
		// The record is two letters of status, a space and the path.
		paths = append(paths, record[len("XY "):])
	}
	slices.Sort(paths)
	return paths, nil
}

// MayHideChanges reports whether the folder, without the absolute paths in omit, may differ from its commit
// although git sees no change. That happens if git converts line ends, overlooks a file as in a sparse checkout, or
// tracks a file that is omitted.
func (r *Repo) MayHideChanges(ctx context.Context, omit []string) (bool, error) {
	autoCRLF, _ := r.Git().Line(ctx, "config", "--type=bool-or-str", "core.autocrlf")
	if autoCRLF == "true" {
		return true, nil
	}

	omit = slices.DeleteFunc(slices.Clone(omit), func(path string) bool { return !isWithin(path, r.dir) })
	out, err := r.Git().Output(ctx, "ls-files", "-z", "-v", "--recurse-submodules")
	if err != nil {
		return false, err
	}
	for record := range gitcmd.Records(out) {
		// The record is a letter, a space and the path. The letter is H for an ordinary file, which git checks.
		if record[0] != 'H' {
			return true, nil
		}
		if len(omit) > 0 && isOmitted(filepath.Join(r.dir, record[len("H "):]), omit) {
			return true, nil
		}
	}
	return false, nil
}

func isOmitted(path string, omit []string) bool {
	return slices.ContainsFunc(omit, func(omitted string) bool { return isWithin(path, omitted) })
}

// isWithin reports whether path is folder or lies below it.
func isWithin(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

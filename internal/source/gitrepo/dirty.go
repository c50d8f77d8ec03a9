package gitrepo

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// Dirty reports whether the folder has tracked changes or untracked files that
// are not ignored, apart from the absolute paths in omit and what is below them.
func (r *Repo) Dirty(ctx context.Context, omit []string) (bool, error) {
	out, err := r.git().output(ctx, "status",
		"--porcelain=v2", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none", "--", ".")
	if err != nil {
		return false, err
	}
	for record := range records(out) {
		// The path is the last field, and the kind of record says how many there are.
		count, known := map[byte]int{'?': 2, '1': 9, 'u': 11}[record[0]]
		if !known {
			continue
		}
		fields := strings.SplitN(record, " ", count)
		name := filepath.Join(r.top, fields[len(fields)-1])
		if slices.ContainsFunc(omit, func(omitted string) bool { return within(omitted, name) }) {
			continue
		}
		// In a submodule that is at its recorded commit, only omitted files may differ.
		if !strings.HasPrefix(record, "1 .M S.") {
			return true, nil
		}
		if dirty, err := (&Repo{top: name, dir: name}).Dirty(ctx, omit); dirty || err != nil {
			return dirty, err
		}
	}
	return false, nil
}

// Uncommitted returns, in order, the tracked files and submodules that differ from HEAD, by their paths from the top.
func (r *Repo) Uncommitted(ctx context.Context) ([]string, error) {
	out, err := r.git().output(ctx,
		"status", "--porcelain=v1", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=untracked")
	var paths []string
	for record := range records(out) {
		// The record is two letters of status, a space and the path.
		paths = append(paths, record[len("XY "):])
	}
	slices.Sort(paths)
	return paths, err
}

func within(folder, name string) bool {
	rel, err := filepath.Rel(folder, name)
	return err == nil && filepath.IsLocal(rel)
}

package gitrepo

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

// File is a path that git tracks or would add. It may be gone from the disk.
type File struct {
	// Path is relative to the Repo's folder.
	Path    string
	Tracked bool
	// Sparse is true for a tracked file that git does not expect on the disk.
	Sparse bool
	// Unreadable is true for a folder that git could not look into.
	Unreadable bool
}

// Files lists the files in the folder and below it. A submodule or nested repository is a single entry, and a file
// with a merge conflict has one entry for each side.
func (r *Repo) Files(ctx context.Context) ([]File, error) {
	git := r.Git()
	// unreadableFolders needs the warnings in English.
	git.Env = slices.Concat(git.Env, []string{"LC_ALL=C"})
	args := []string{"ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"}
	out, warnings, err := git.OutputAndWarnings(ctx, args...)
	if err != nil {
		return nil, err
	}

	files := make([]File, 0, strings.Count(out, "\x00"))
	for record := range gitcmd.Records(out) {
		status, name, _ := strings.Cut(record, " ")
		files = append(files, File{Path: name, Tracked: status != "?", Sparse: status == "S"})
	}
	for _, folder := range unreadableFolders(warnings) {
		files = append(files, File{Path: strings.TrimPrefix(folder, r.prefix()), Unreadable: true})
	}
	return files, nil
}

var unreadableFolderWarning = regexp.MustCompile(`(?m)^warning: could not open directory '(.+/)': Permission denied$`)

// unreadableFolders returns the folders that `git ls-files` could not look into, by their paths from the top.
// A warning is the only sign that git gives of such a folder.
func unreadableFolders(warnings string) []string {
	var folders []string
	for _, match := range unreadableFolderWarning.FindAllStringSubmatch(warnings, -1) {
		folders = append(folders, match[1])
	}
	return folders
}

// Tracks reports whether a file in the folder is in the index.
func (r *Repo) Tracks(ctx context.Context, name string) bool {
	out, _ := r.Git().Output(ctx, "ls-files", "-z", "--", ":(literal)"+name)
	return out != ""
}

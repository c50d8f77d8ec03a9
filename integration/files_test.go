package integration

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// fileWith returns the path of a file below dir that holds the text, or "" if there is none.
func fileWith(dir, text string) (found string) {
	// The daemon may be deleting files meanwhile.
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				found = path
			}
		}
		return nil
	})
	return found
}

// contentOf returns the content of a file that must exist.
func contentOf(t testing.TB, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	must(t, err)
	return string(content)
}

// absolute returns the absolute form of a path.
func absolute(t testing.TB, path string) string {
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

// glob returns the paths that match a pattern.
func glob(pattern string) []string {
	paths, _ := filepath.Glob(pattern)
	return paths
}

// linkTargets returns the targets of the links that match a pattern, sorted.
func linkTargets(pattern string) (targets []string) {
	for _, path := range glob(pattern) {
		if target, err := os.Readlink(path); err == nil {
			targets = append(targets, target)
		}
	}
	slices.Sort(targets)
	return targets
}

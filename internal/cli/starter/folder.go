package starter

import (
	"cmp"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDepth is how many folders below the root a project is looked for.
const maxDepth = 2

// ignoredFolder matches the folders whose projects are not the repository's own.
var ignoredFolder = regexp.MustCompile(`(^|/)(\.[^/]+|node_modules|vendor|third[-_]party|venv|testdata|` +
	`(__)?fixtures(__)?|examples?|samples?|templates?|docs?)(/|$)`)

// folder is a part of the source that may be a project. Its methods take names and globs that are relative to it.
type folder struct {
	// files is the whole repository.
	files fs.FS
	// dir is the folder's path from the root. It is "." for the root.
	dir string
	// names lists the files in the folder and below it.
	names []string
}

// candidateFolders returns the folders that may be projects, each after the folders above it.
func candidateFolders(files fs.FS, paths []string) []folder {
	namesByDir := map[string][]string{}
	for _, name := range paths {
		parts := strings.SplitN(name, "/", maxDepth+1)
		for depth := 1; depth < len(parts); depth++ {
			dir := strings.Join(parts[:depth], "/")
			namesByDir[dir] = append(namesByDir[dir], name[len(dir)+1:])
		}
	}
	// With the slashes, the folders below a folder follow it directly.
	dirs := slices.SortedFunc(maps.Keys(namesByDir), func(a, b string) int { return cmp.Compare(a+"/", b+"/") })

	folders := []folder{{files: files, dir: ".", names: paths}}
	for _, dir := range dirs {
		if !ignoredFolder.MatchString(dir) {
			folders = append(folders, folder{files: files, dir: dir, names: namesByDir[dir]})
		}
	}
	return folders
}

// within reports whether a path is dir or lies below it.
func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// matches reports whether any glob matches a file. As in a pipeline, a glob that matches a folder matches all in it.
func matches(name string, globs ...string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

func (f folder) isRoot() bool { return f.dir == "." }

// path returns a name or glob relative to the root.
func (f folder) path(name string) string { return path.Join(f.dir, name) }

// find returns the files that match a glob.
func (f folder) find(glob string) []string {
	var found []string
	for _, name := range f.names {
		if doublestar.MatchUnvalidated(glob, name) {
			found = append(found, name)
		}
	}
	return found
}

// has reports whether any file matches a glob.
func (f folder) has(glob string) bool {
	return slices.ContainsFunc(f.names, func(name string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// matchingGlobs returns those globs that match a file, relative to the root. Any other glob would get a warning in a
// pipeline.
func (f folder) matchingGlobs(globs ...string) []string {
	var matching []string
	for _, glob := range globs {
		if slices.ContainsFunc(f.names, func(name string) bool { return matches(name, glob) }) {
			matching = append(matching, f.path(glob))
		}
	}
	return matching
}

// readRaw returns the start of a file as it is saved, or "" if the file cannot be read.
func (f folder) readRaw(name string) string {
	const maxBytes = 1 << 20
	info, err := fs.Stat(f.files, f.path(name))
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := f.files.Open(f.path(name))
	if err != nil {
		return ""
	}
	defer file.Close()

	data, _ := io.ReadAll(io.LimitReader(file, maxBytes))
	return string(data)
}

// read is like readRaw, but returns UTF-8 with "\n" as the line ending, however the file was saved.
func (f folder) read(name string) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), f.readRaw(name))
	return strings.ReplaceAll(text, "\r\n", "\n")
}

// readAll reads the files that match a glob, and joins their texts.
func (f folder) readAll(glob string) string {
	var texts []string
	for _, name := range f.find(glob) {
		texts = append(texts, f.read(name))
	}
	return strings.Join(texts, "\n")
}

// readNearest reads the first of some files that is not empty. Like a version manager, it looks in the folder, and
// then in each folder above it.
func (f folder) readNearest(names ...string) string {
	for _, name := range names {
		if text := f.read(name); text != "" {
			return text
		}
	}
	if f.isRoot() {
		return ""
	}
	parent := folder{files: f.files, dir: path.Dir(f.dir)}
	return parent.readNearest(names...)
}

// capture returns the first group of a pattern's first match, or "". All text that goes from a project's files into
// the pipeline passes through such a pattern, which keeps out commands and expressions.
func capture(pattern, text string) string {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}

// containsAny reports whether a text contains any of some substrings.
func containsAny(text string, substrings ...string) bool {
	return slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(text, substring) })
}

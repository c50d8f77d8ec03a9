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

// folder is a part of the source that may be a project.
type folder struct {
	files fs.FS
	// dir is "." for the root.
	dir string
	// names has the files in it and below it, from there.
	names []string
}

// foldersOf returns each folder after those above it.
func foldersOf(files fs.FS, paths []string) (folders []folder) {
	names := map[string][]string{".": paths}
	for _, name := range paths {
		parts := strings.SplitN(name, "/", deepest+1)
		for depth := 1; depth < len(parts); depth++ {
			dir := strings.Join(parts[:depth], "/")
			names[dir] = append(names[dir], name[len(dir)+1:])
		}
	}
	for _, dir := range slices.SortedFunc(maps.Keys(names),
		func(a, b string) int { return cmp.Compare(a+"/", b+"/") }) {
		if f := (folder{files, dir, names[dir]}); dir == "." {
			folders = slices.Insert(folders, 0, f)
		} else if !foreign.MatchString(dir) {
			folders = append(folders, f)
		}
	}
	return folders
}

func within(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// matches takes a folder for all in it, as a pipeline's globs do.
func matches(name string, globs ...string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

// path leads from the root.
func (f folder) path(name string) string { return path.Join(f.dir, name) }

func (f folder) find(glob string) (found []string) {
	for _, name := range f.names {
		if doublestar.MatchUnvalidated(glob, name) {
			found = append(found, name)
		}
	}
	return found
}

func (f folder) has(glob string) bool {
	return slices.ContainsFunc(f.names, func(name string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// present returns, from the root, the globs that match something. Any other would get a warning.
func (f folder) present(globs ...string) (found []string) {
	for _, glob := range globs {
		if slices.ContainsFunc(f.names, func(name string) bool { return matches(name, glob) }) {
			found = append(found, f.path(glob))
		}
	}
	return found
}

// raw returns the start of a file, or nothing if it cannot be read.
func (f folder) raw(name string) string {
	const limit = 1 << 20
	if info, err := fs.Stat(f.files, f.path(name)); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := f.files.Open(f.path(name))
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, limit))
	return string(data)
}

// read returns a file as UTF-8 with plain line ends, however it was saved.
func (f folder) read(name string) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), f.raw(name))
	return strings.ReplaceAll(text, "\r\n", "\n")
}

// text joins the files that match.
func (f folder) text(glob string) string {
	var texts []string
	for _, name := range f.find(glob) {
		texts = append(texts, f.read(name))
	}
	return strings.Join(texts, "\n")
}

// setting is the text of the nearest files that match: in the folder, or else above it, as version managers look.
func (f folder) setting(names ...string) string {
	for _, name := range names {
		if text := f.read(name); text != "" {
			return text
		}
	}
	if f.dir == "." {
		return ""
	}
	return folder{files: f.files, dir: path.Dir(f.dir)}.setting(names...)
}

// capture returns the first group of the first match. What a pipeline takes from a file passes through such a pattern.
func capture(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

func mentions(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

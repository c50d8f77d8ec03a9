package pipeline

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	maxIncludes = 1000
	// maxIncludedSize bounds all included files of one pipeline together.
	maxIncludedSize = 4 << 20
	// fileWeightDivisor makes reading a value from a file count less towards maxWeight than decoding it.
	fileWeightDivisor = 4
)

// repository is where the paths of a file's includes start: the project, or a git repository at one ref.
type repository struct {
	files fs.FS
	// prefix goes before a file's path in messages. It is "" for the project, and else URL@REF/.
	prefix string
}

// gitInclude is an item of `include` that names files in a git repository.
type gitInclude struct {
	url, ref string
	path     *node
}

// gitIncludeKeys lists the keys of a gitInclude.
var gitIncludeKeys = keyTable[gitInclude]{what: "an include", keys: []keyEntry[gitInclude]{
	{
		name:   "git",
		schema: scalarSchema,
		doc:    "The repository's URL.",
		decode: func(d *decoder, value *node, include *gitInclude) {
			include.url, _ = d.decodeLiteral(value, "git")
		},
	},
	{
		name:   "ref",
		schema: scalarSchema,
		doc:    "A branch, tag or commit. The lock pins it.",
		decode: func(d *decoder, value *node, include *gitInclude) {
			include.ref, _ = d.decodeLiteral(value, "ref")
		},
	},
	{
		name:   "path",
		schema: scalarSchema,
		doc:    "A path or glob in that repository.",
		decode: func(d *decoder, value *node, include *gitInclude) {
			if _, ok := d.decodeLiteral(value, "path"); ok {
				include.path = value
			}
		},
	},
}}

// includer reads a pipeline file and all files that it includes.
type includer struct {
	*decoder
	source Source
	// chain names the files that are being read, each included by the one before.
	chain []string
	// includedSize is the size of the included files so far.
	includedSize int
	// documents holds the root of each file, after the roots of the files that it includes.
	documents []*node
	// incomplete is true if a file or a section of one could not be read.
	incomplete bool
}

// readFiles reads a pipeline file with all that it includes, and merges them into one mapping, which always has the
// keys jobs and templates. The files' `defaults` go to d.defaults.
func (d *decoder) readFiles(source Source) (root *node, complete bool) {
	includer := &includer{decoder: d, source: source}
	includer.readFile(source.Name, source.Data, repository{files: source.Files})
	root = includer.mergeDocuments()
	return root, !includer.incomplete
}

// readFile parses one file, reads the files that it includes, and then adds it to documents.
func (in *includer) readFile(name string, data []byte, from repository) {
	root, lines := readYAML(in.collector, name, data)
	in.lines[name] = lines
	in.contents[name] = data
	if root == nil || !in.checkVersion(root) {
		in.incomplete = true
		return
	}
	if !in.addWeight(root.pos, root.weight/fileWeightDivisor) {
		return
	}

	if includes := root.get("include"); includes != nil {
		in.chain = append(in.chain, name)
		in.readIncludes(includes, from)
		in.chain = in.chain[:len(in.chain)-1]
	}
	in.documents = append(in.documents, root)
}

// readIncludes reads the files that the value of `include` names.
func (in *includer) readIncludes(includes *node, from repository) {
	failuresBefore := in.failures
	for _, item := range includes.asList() {
		if item.kind == mapNode {
			in.includeFromGit(item)
		} else {
			in.includeGlob(item, from)
		}
	}
	if in.failures > failuresBefore {
		in.incomplete = true
	}
}

func (in *includer) includeFromGit(item *node) {
	var include gitInclude
	failuresBefore := in.failures
	gitIncludeKeys.decode(in.decoder, item, &include)
	switch {
	case in.failures > failuresBefore:
		return
	case include.url == "" || include.ref == "" || include.path == nil:
		in.fail(item.pos, "an include from git needs git, ref and path", "write {git: URL, ref: REF, path: PATH}")
		return
	case hasHTTPCredentials(include.url):
		in.fail(item.pos, "this URL holds credentials, which would end up in the lock",
			"leave them to git's credential helper")
		return
	case in.source.Remote == nil:
		in.fail(item.pos, "nothing can be included from git here", "")
		return
	}

	files, err := in.source.Remote(include.url, include.ref)
	if err != nil {
		in.fail(item.pos, err.Error(), "")
		return
	}
	in.includeGlob(include.path, repository{files: files, prefix: include.url + "@" + include.ref + "/"})
}

func hasHTTPCredentials(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.User != nil && strings.HasPrefix(parsed.Scheme, "http")
}

// includeGlob reads the files of a repository that a path or glob names.
func (in *includer) includeGlob(value *node, from repository) {
	text, ok := in.decodeLiteral(value, "an include")
	if !ok {
		return
	}
	glob, problem := cleanGlob(text, "include")
	switch {
	case problem != nil:
		in.fail(value.pos, problem.Message, problem.Fix)
		return
	case hasExpression(text):
		in.fail(value.pos, "an include cannot hold an expression", "")
		return
	case from.files == nil:
		in.fail(value.pos, "no files can be included here", "")
		return
	}

	isPlainPath := !strings.ContainsAny(glob, "*?[{")
	if isPlainPath {
		in.includePath(value.pos, glob, from)
		return
	}
	// A glob may well match the file in which it stands. That is not meant as a cycle.
	isIncludingFile := func(path string) bool { return from.prefix+path == value.pos.File }
	paths := slices.DeleteFunc(globFiles(from.files, glob), isIncludingFile)
	if len(paths) == 0 {
		in.fail(value.pos, fmt.Sprintf("the include %q matches no file", text),
			"paths in include start at the project's root")
	}
	for _, path := range paths {
		in.includePath(value.pos, path, from)
	}
}

// globFiles returns the files that a clean glob matches, sorted.
func globFiles(files fs.FS, glob string) []string {
	var paths []string
	anyPattern(glob, func(pattern string) bool {
		matches, _ := doublestar.Glob(files, pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		paths = append(paths, matches...)
		return false
	})
	slices.Sort(paths)
	return slices.Compact(paths)
}

// includePath reads one file for the include at pos, unless the file has been read already.
func (in *includer) includePath(pos Position, path string, from repository) {
	name := from.prefix + path
	if slices.Contains(in.chain, name) {
		in.fail(pos, "files include each other in a cycle: "+describeCycle(in.chain, name), "")
		return
	}
	_, isRead := in.contents[name]
	if isRead || in.tooManyErrors() {
		return
	}
	if len(in.contents) > maxIncludes || in.includedSize > maxIncludedSize {
		in.fail(pos, fmt.Sprintf("a pipeline includes at most %d files, of 4 MiB in all", maxIncludes), "")
		return
	}

	data, err := readRegularFile(from.files, path)
	in.includedSize += len(data)
	if err != nil {
		// The message names the file itself.
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		in.fail(pos, fmt.Sprintf("cannot include %s: %v", name, err),
			"paths in include start at the project's root, and no link may lead out of it")
		return
	}
	in.readFile(name, data, from)
}

// readRegularFile reads up to one byte more than MaxFileSize, so that readYAML can detect that a file is too large.
func readRegularFile(files fs.FS, path string) ([]byte, error) {
	info, err := fs.Stat(files, path)
	if err != nil {
		return nil, err
	}
	// Opening a named pipe would wait for ever.
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a file")
	}

	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxFileSize+1))
}

// mergeDocuments lays each file over the files that it includes. Jobs and templates are not merged: each of them must
// be defined in one file only.
func (in *includer) mergeDocuments() *node {
	root := &node{kind: mapNode}
	jobs := newSection("jobs")
	templates := newSection("templates")
	for _, document := range in.documents {
		// No top-level key has a decode function, so this only reports the unknown keys.
		topLevelKeys.decode(in.decoder, document, &struct{}{})
		if document.kind != mapNode {
			in.incomplete = true
			continue
		}

		if defaults := document.get("defaults"); defaults != nil {
			in.defaults = in.extendJob(in.defaults, defaults)
		}
		root = overlay(root, document.without("jobs", "templates", "include", "defaults"))
		in.collect(jobs, document)
		in.collect(templates, document)
	}

	root.pairs = append(root.pairs, jobs.asPair(), templates.asPair())
	return root
}

// section gathers the entries that all files have under one top-level key: jobs or templates.
type section struct {
	key     string
	entries []keyValue
	// definedAt holds the position of each entry's name.
	definedAt map[string]Position
}

func newSection(key string) *section {
	return &section{key: key, definedAt: map[string]Position{}}
}

func (s *section) asPair() keyValue {
	return keyValue{key: &node{kind: textNode, text: s.key}, value: &node{kind: mapNode, pairs: s.entries}}
}

// collect adds a file's entries to a section.
func (in *includer) collect(into *section, document *node) {
	mapping := document.get(into.key)
	if mapping == nil {
		return
	}
	if mapping.kind != mapNode {
		in.incomplete = true
	}

	for _, entry := range in.decodePairs(mapping, into.key) {
		name := entry.key.text
		if other, taken := into.definedAt[name]; taken {
			in.fail(entry.key.pos, fmt.Sprintf("%q is in the %s of two files", name, into.key),
				fmt.Sprintf("the other is at %s; rename one, or share it as a template", other))
			continue
		}
		into.definedAt[name] = entry.key.pos
		into.entries = append(into.entries, entry)
	}
}

package pipeline

import (
	"cmp"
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
	// maxIncludedSize bounds all files of one pipeline together.
	maxIncludedSize = 4 << 20
)

// origin is a repository that files are included from.
type origin struct {
	files fs.FS
	// prefix goes before the names of its files.
	prefix string
}

// includer reads a pipeline file and all that it includes.
type includer struct {
	*decoder
	source Source
	// trail holds the files that are being read.
	trail []string
	size  int
	// documents has each file after those that it includes.
	documents []*node
}

type gitInclude struct {
	url, ref string
	path     *node
}

var gitIncludeShape = shape[gitInclude]{name: "an include", fields: []field[gitInclude]{
	{
		"git", scalar, "The repository's URL.",
		func(d *decoder, n *node, g *gitInclude) { g.url, _ = d.literal(n, "git") },
	},
	{
		"ref", scalar, "A branch, tag or commit. The lock pins it.",
		func(d *decoder, n *node, g *gitInclude) { g.ref, _ = d.literal(n, "ref") },
	},
	{"path", scalar, "A path or glob in that repository.", func(d *decoder, n *node, g *gitInclude) {
		if _, ok := d.literal(n, "path"); ok {
			g.path = n
		}
	}},
}}

func (in *includer) read(name string, data []byte, from origin) {
	root, lines := readYAML(in.collector, name, data)
	in.lines[name] = lines
	in.contents[name] = data
	if root == nil || !in.knownVersion(root) {
		in.incomplete = true
		return
	}
	if !in.spend(root.pos, root.weight/4) {
		return
	}
	in.trail = append(in.trail, name)
	if includes := root.get("include"); includes != nil {
		failures := in.failures
		for _, item := range list(includes) {
			if item.kind == mapNode {
				in.includeRemote(item)
			} else {
				in.includePath(item, from)
			}
		}
		in.incomplete = in.incomplete || in.failures > failures
	}
	in.trail, in.documents = in.trail[:len(in.trail)-1], append(in.documents, root)
}

func (in *includer) includeRemote(n *node) {
	var remote gitInclude
	failures := in.failures
	gitIncludeShape.decode(in.decoder, n, &remote)
	address, err := url.Parse(remote.url)
	switch {
	case in.failures > failures:
	case remote.url == "" || remote.ref == "" || remote.path == nil:
		in.fail(n.pos, "an include from git needs git, ref and path", "write {git: URL, ref: REF, path: PATH}")
	case err == nil && address.User != nil && strings.HasPrefix(address.Scheme, "http"):
		in.fail(n.pos, "this URL holds credentials, which would end up in the lock",
			"leave them to git's credential helper")
	case in.source.Remote == nil:
		in.fail(n.pos, "nothing can be included from git here", "")
	default:
		files, err := in.source.Remote(remote.url, remote.ref)
		if err != nil {
			in.fail(n.pos, err.Error(), "")
			return
		}
		in.includePath(remote.path, origin{files: files, prefix: remote.url + "@" + remote.ref + "/"})
	}
}

func (in *includer) includePath(n *node, from origin) {
	text, ok := in.literal(n, "an include")
	if !ok {
		return
	}
	pattern, problem := cleanGlob(text, "include")
	switch {
	case problem != nil:
		in.fail(n.pos, problem.Message, problem.Fix)
	case strings.Contains(text, opener):
		in.fail(n.pos, "an include cannot hold an expression", "")
	case from.files == nil:
		in.fail(n.pos, "no files can be included here", "")
	case !strings.ContainsAny(pattern, "*?[{"):
		in.includeFile(n, pattern, from)
	default:
		// A glob may well match the file that it stands in.
		isItself := func(name string) bool { return from.prefix+name == n.pos.File }
		matches := slices.DeleteFunc(globFiles(from.files, pattern), isItself)
		if len(matches) == 0 {
			in.fail(n.pos, fmt.Sprintf("the include %q matches no file", text),
				"paths in include start at the project's root")
		}
		for _, name := range matches {
			in.includeFile(n, name, from)
		}
	}
}

// globFiles returns the files that a checked glob matches, in order.
func globFiles(files fs.FS, glob string) []string {
	var names []string
	anyPattern(glob, func(pattern string) bool {
		matches, _ := doublestar.Glob(files, pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		names = append(names, matches...)
		return false
	})
	slices.Sort(names)
	return slices.Compact(names)
}

func (in *includer) includeFile(n *node, path string, from origin) {
	name := from.prefix + path
	if start := slices.Index(in.trail, name); start >= 0 {
		in.fail(n.pos, "files include each other in a cycle: "+
			strings.Join(slices.Concat(in.trail[start:], []string{name}), " -> "), "")
		return
	}
	if _, done := in.lines[name]; done || in.full() {
		return
	}
	if len(in.lines) > maxIncludes || in.size > maxIncludedSize {
		in.fail(n.pos, fmt.Sprintf("a pipeline includes at most %d files, of 4 MiB in all", maxIncludes), "")
		return
	}
	data, err := readFile(from.files, path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	in.size += len(data)
	if err != nil {
		in.fail(n.pos, fmt.Sprintf("cannot include %s: %v", name, err),
			"paths in include start at the project's root, and no link may lead out of it")
		return
	}
	in.read(name, data, from)
}

func readFile(files fs.FS, path string) ([]byte, error) {
	// Opening a pipe would wait for ever.
	if info, err := fs.Stat(files, path); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, errors.New("it is not a file"))
	}
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxFileSize+1))
}

// merged lays each file over those that it includes. A job or template belongs to one file.
func (in *includer) merged() *node {
	root := &node{kind: mapNode}
	collected := map[string]*node{"jobs": {kind: mapNode}, "templates": {kind: mapNode}}
	defined := map[[2]string]Position{}
	for _, document := range in.documents {
		documentShape.decode(in.decoder, document, &struct{}{})
		if document.kind != mapNode {
			in.incomplete = true
			continue
		}
		own := document.without("jobs", "templates", "include", "defaults")
		if defaults := document.get("defaults"); defaults != nil {
			in.defaults = in.extend(in.defaults, defaults)
		}
		root = overlay(root, own)
		for section, all := range collected {
			if document.get(section) == nil {
				continue
			}
			for _, p := range in.pairs(document.get(section), section) {
				if first, taken := defined[[2]string{section, p.key.text}]; taken {
					in.fail(p.key.pos, fmt.Sprintf("%q is in the %s of two files", p.key.text, section),
						fmt.Sprintf("the other is at %s; rename one, or share it as a template", first))
					continue
				}
				defined[[2]string{section, p.key.text}] = p.key.pos
				all.pairs = append(all.pairs, p)
			}
			in.incomplete = in.incomplete || document.get(section).kind != mapNode
		}
	}
	for section, all := range collected {
		root.pairs = append(root.pairs, pair{&node{kind: textNode, text: section}, all})
	}
	return root
}

package pipeline

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

const (
	// MaxFileSize is the size in bytes of the largest pipeline file.
	MaxFileSize = 1 << 20

	maxNesting = 64
	// maxWeight bounds a pipeline with its aliases and inheritance expanded.
	maxWeight = 1_000_000
	// textPerWeight is how many bytes of text weigh as much as one value.
	textPerWeight = 32
)

// lineBreaks holds all that the YAML library counts as one.
var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

// reader turns the YAML of one file into nodes.
type reader struct {
	*collector
	file  string
	lines []string
	// anchored holds nil for an anchor whose value is still being read.
	anchored map[*yaml.Node]*node
	weight   int
	stopped  bool
}

// readYAML returns the file's lines, and its root unless it cannot be read.
func readYAML(c *collector, file string, data []byte) (*node, []string) {
	r := &reader{collector: c, file: file, anchored: map[*yaml.Node]*node{}}
	start := Position{File: file, Line: 1, Column: 1}
	if len(data) > MaxFileSize {
		r.fail(start, "the file is larger than 1 MiB", "move long scripts into files of their own")
		return nil, nil
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		r.fail(start, err.Error(), "save the file as UTF-8")
		return nil, nil
	}
	r.lines = strings.Split(lineBreaks.Replace(text), "\n")
	for i, line := range r.lines {
		if !utf8.ValidString(line) {
			r.fail(Position{File: file, Line: i + 1, Column: 1}, "this line is not valid UTF-8",
				"save the file as UTF-8")
			return nil, nil
		}
	}

	var root *yaml.Node
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			r.syntaxError(err)
			return nil, r.lines
		}
		if content := document.Content[0]; content.ShortTag() != "!!null" {
			if root != nil {
				r.fail(r.position(content), "a second YAML document starts here", "remove the --- line above it")
				return nil, r.lines
			}
			root = content
		}
	}
	if root == nil {
		r.fail(start, "the file is empty", "add `jobs:` with at least one job")
		return nil, r.lines
	}
	if converted := r.convert(root, 0); !r.stopped {
		return converted, r.lines
	}
	return nil, r.lines
}

var (
	syntaxMessage = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// syntaxError places the YAML library's error, which has at best a line.
func (r *reader) syntaxError(err error) {
	line := 1
	message := err.Error()
	if m := syntaxMessage.FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = m[2]
	}
	// The library counts lines from 0 in its parser, and from 1 in its scanner.
	if strings.HasPrefix(message, "did not find expected ',") ||
		strings.HasPrefix(message, "did not find expected node") {
		line++
	}
	// For a misplaced line, it names the start of the block around it.
	if strings.HasPrefix(message, "did not find expected key") ||
		strings.HasPrefix(message, "did not find expected '-'") {
		line = sort.Search(len(r.lines), func(count int) bool {
			early := yaml.Unmarshal([]byte(strings.Join(r.lines[:count], "\n")), &yaml.Node{})
			return early != nil && early.Error() == err.Error()
		})
	}
	line = min(max(line, 1), len(r.lines))

	fix := "check the indentation and the quotes, here and in the lines that follow"
	tabbed := r.findLine(line, func(text string) bool { return strings.HasPrefix(strings.TrimLeft(text, " "), "\t") })
	pasted := r.findLine(max(line-1, 1), func(text string) bool {
		return strings.Contains(text, ":\u00a0") || strings.HasPrefix(strings.TrimLeft(text, " -"), "\u00a0")
	})
	switch anchor := unknownAnchor.FindStringSubmatch(message); {
	case anchor != nil:
		line = max(1, r.findLine(1, func(text string) bool { return strings.Contains(text, "*"+anchor[1]) }))
		fix = fmt.Sprintf("define &%s above this line, or put quotes around a value that starts with *", anchor[1])
	case tabbed != 0 && (tabbed <= line+1 || strings.Contains(message, "tab character")):
		line = tabbed
		message = "this line is indented with a tab"
		fix = "YAML indents with spaces only"
	case pasted != 0 && pasted <= line+1:
		line = pasted
		message = "this line has a no-break space"
		fix = "type a plain space in its place"
	case strings.HasPrefix(r.lines[line-1], "```"):
		message = "this line is a Markdown fence"
		fix = "remove it, and the one that closes it"
	case strings.Contains(message, "alphabetic or numeric"):
		fix = `put quotes around a value that starts with * or &, as in "*.go"`
	case strings.Contains(message, "expected ','") &&
		(strings.Contains(r.lines[line-1], opener) || strings.Count(r.lines[line-1], "[") > 1):
		fix = `inside [ ] or { }, put quotes around a value with brackets or braces, as in "build[amd64]" or "${{ git.sha }}"`
	case strings.Contains(message, "mapping values are not allowed"):
		fix = "put quotes around a value that contains `: `, or check the indentation"
	}
	text := r.lines[line-1]
	r.fail(Position{
		File:   r.file,
		Line:   line,
		Column: 1 + len(text) - len(strings.TrimLeft(text, " ")),
	}, "invalid YAML: "+message, fix)
}

// findLine returns the first line from start on that matches, or 0.
func (r *reader) findLine(start int, match func(string) bool) int {
	for line := start; line <= len(r.lines); line++ {
		if match(r.lines[line-1]) {
			return line
		}
	}
	return 0
}

func (r *reader) position(y *yaml.Node) Position {
	return Position{File: r.file, Line: y.Line, Column: y.Column}
}

// stop gives up on a file that would be too costly to read on.
func (r *reader) stop(pos Position, message, fix string) *node {
	if !r.stopped {
		r.stopped = true
		r.fail(pos, message, fix)
	}
	return &node{kind: brokenNode, pos: pos}
}

func (r *reader) convert(y *yaml.Node, depth int) *node {
	pos := r.position(y)
	if r.stopped || depth > maxNesting {
		return r.stop(pos, fmt.Sprintf("values are nested more than %d deep", maxNesting), "")
	}
	if y.Kind == yaml.AliasNode {
		target := r.anchored[y.Alias]
		if target == nil {
			return r.stop(pos, fmt.Sprintf("the alias *%s is used inside its own anchor", y.Value), "")
		}
		r.weight += target.weight
		if r.weight > maxWeight {
			return r.stop(pos, "aliases expand to more than a million values", "use fewer aliases inside anchors")
		}
		return target
	}

	n := &node{pos: pos}
	before := r.weight
	r.weight += 1 + len(y.Value)/textPerWeight
	switch y.Kind {
	case yaml.SequenceNode:
		n.kind = listNode
		for _, item := range y.Content {
			n.items = append(n.items, r.convertItem(item, depth+1)...)
		}
	case yaml.MappingNode:
		n.kind = mapNode
		n.pairs = r.convertPairs(y, depth+1)
	default:
		if y.ShortTag() != "!!null" {
			n.kind = textNode
			n.text = y.Value
		}
	}
	if r.tagged(y) {
		r.fail(pos, "YAML reads a value that starts with ! as a tag, and drops it",
			`put quotes around the value, as in "!docs/**"`)
		n = &node{kind: brokenNode, pos: pos}
	}
	n.weight = r.weight - before
	if y.Anchor != "" {
		r.anchored[y] = n
	}
	return n
}

// convertItem returns what one item of a list stands for. YAML cannot join lists, so the items of one
// that has an anchor take its place. Any other list stays, to be refused: it may be a command like [ -f x ].
func (r *reader) convertItem(y *yaml.Node, depth int) []*node {
	item := r.convert(y, depth)
	if item.kind != listNode {
		return []*node{item}
	}
	if y.Kind == yaml.AliasNode || y.Anchor != "" {
		return item.items
	}
	item.nested = true
	return []*node{item}
}

// tagged finds `!docs/**` and `! grep x`. The second leaves no trace in the
// node, yet without its mark the command means the opposite.
func (r *reader) tagged(y *yaml.Node) bool {
	if y.Style&yaml.TaggedStyle != 0 {
		return !strings.HasPrefix(y.Tag, "!!")
	}
	if y.Kind != yaml.ScalarNode || y.Value == "" || y.Line > len(r.lines) {
		return false
	}
	// Scanning a huge one-line file once for each of its values would be quadratic.
	const maxColumn = 1000
	if y.Column > maxColumn {
		return false
	}
	rest := r.lines[y.Line-1]
	for range y.Column - 1 {
		_, size := utf8.DecodeRuneInString(rest)
		rest = rest[size:]
	}
	// A value starts at its anchor, after which there may be comments.
	rest = strings.TrimLeft(strings.TrimPrefix(rest, "&"+y.Anchor), " \t")
	for next := y.Line; y.Anchor != "" && next < len(r.lines) && (rest == "" || rest[0] == '#'); next++ {
		rest = strings.TrimLeft(r.lines[next], " \t")
	}
	return strings.HasPrefix(rest, "!")
}

func (r *reader) convertPairs(y *yaml.Node, depth int) []pair {
	var own, merged []pair
	defined := map[string]Position{}
	for i := 0; i+1 < len(y.Content); i += 2 {
		key := r.convert(y.Content[i], depth)
		value := r.convert(y.Content[i+1], depth)
		if key.kind == nullNode && y.Content[i].Value != "" {
			key = &node{kind: textNode, pos: key.pos, text: y.Content[i].Value}
		}
		first, repeated := defined[key.text]
		switch {
		case key.kind == brokenNode:
		case y.Content[i].ShortTag() == "!!merge":
			merged = append(merged, r.mergedPairs(value)...)
		case key.kind != textNode:
			r.fail(key.pos, "a key must be text, not "+key.describe(),
				"put quotes around a value that starts with { or [")
		case repeated:
			r.fail(key.pos, fmt.Sprintf("duplicate key %q", key.text),
				fmt.Sprintf("it is already set on line %d; keep one of the two", first.Line))
		default:
			defined[key.text] = key.pos
			own = append(own, pair{key, value})
		}
	}
	var pairs []pair
	for _, p := range merged {
		if _, taken := defined[p.key.text]; !taken {
			defined[p.key.text] = p.key.pos
			pairs = append(pairs, p)
		}
	}
	return append(pairs, own...)
}

// mergedPairs returns what a `<<` key brings in, strongest first.
func (r *reader) mergedPairs(value *node) []pair {
	sources := []*node{value}
	if value.kind == listNode {
		sources = value.items
	}
	var pairs []pair
	for _, source := range sources {
		if source.kind != mapNode && source.kind != brokenNode {
			r.fail(source.pos, "<< merges mappings, not "+source.describe(), "")
		}
		pairs = append(pairs, source.pairs...)
	}
	return pairs
}

package pipeline

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// MaxFileSize is the size in bytes of the largest pipeline file.
const MaxFileSize = 1 << 20

// maxNesting bounds the depth of YAML values, and of expressions.
const maxNesting = 64

// lineBreaks turns everything that the YAML library counts as a line break into "\n".
var lineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

// yamlReader turns the YAML of one file into nodes.
type yamlReader struct {
	*collector
	file  string
	lines []string
	// anchors holds the node of each anchor whose value has been read to its end.
	anchors map[*yaml.Node]*node
	// weight is the weight of the file so far, with its aliases expanded.
	weight int
	// stopped is true once the file has proved too costly to read on.
	stopped bool
}

// readYAML returns a file's root and its lines. The root is nil if the file cannot be read.
func readYAML(problems *collector, file string, data []byte) (root *node, lines []string) {
	reader := &yamlReader{collector: problems, file: file, anchors: map[*yaml.Node]*node{}}
	text, ok := reader.readText(data)
	if !ok {
		return nil, nil
	}
	document := reader.parse(text)
	if document == nil {
		return nil, reader.lines
	}
	root = reader.convert(document, 0)
	if reader.stopped {
		return nil, reader.lines
	}
	return root, reader.lines
}

// readText returns a file's content as UTF-8, and sets r.lines. A byte order mark may select UTF-16.
func (r *yamlReader) readText(data []byte) (string, bool) {
	if len(data) > MaxFileSize {
		r.fail(r.startOfLine(1), "the file is larger than 1 MiB", "move long scripts into files of their own")
		return "", false
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		r.fail(r.startOfLine(1), err.Error(), "save the file as UTF-8")
		return "", false
	}

	r.lines = strings.Split(lineBreaks.Replace(text), "\n")
	for i, line := range r.lines {
		if !utf8.ValidString(line) {
			r.fail(r.startOfLine(i+1), "this line is not valid UTF-8", "save the file as UTF-8")
			return "", false
		}
	}
	return text, true
}

// parse returns the content of the file's one YAML document, or nil after a mistake. Empty documents do not count.
func (r *yamlReader) parse(text string) *yaml.Node {
	var root *yaml.Node
	documents := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			r.failSyntax(err)
			return nil
		}

		content := document.Content[0]
		if isNull(content) {
			continue
		}
		if root != nil {
			r.fail(r.position(content), "a second YAML document starts here", "remove the --- line above it")
			return nil
		}
		root = content
	}

	if root == nil {
		r.fail(r.startOfLine(1), "the file is empty", "add `jobs:` with at least one job")
	}
	return root
}

func isNull(raw *yaml.Node) bool { return raw.ShortTag() == "!!null" }

func (r *yamlReader) position(raw *yaml.Node) Position {
	return Position{File: r.file, Line: raw.Line, Column: raw.Column}
}

func (r *yamlReader) startOfLine(line int) Position {
	return Position{File: r.file, Line: line, Column: 1}
}

// stop gives up on the file, and returns a node to stand for the value at pos. Only the first call reports its problem.
func (r *yamlReader) stop(pos Position, message, fix string) *node {
	if !r.stopped {
		r.stopped = true
		r.fail(pos, message, fix)
	}
	return &node{kind: brokenNode, pos: pos}
}

// convert turns one of the library's nodes, which lies at the given depth, into a node.
func (r *yamlReader) convert(raw *yaml.Node, depth int) *node {
	pos := r.position(raw)
	if r.stopped {
		return &node{kind: brokenNode, pos: pos}
	}
	if depth > maxNesting {
		return r.stop(pos, fmt.Sprintf("values are nested more than %d deep", maxNesting), "")
	}
	if raw.Kind == yaml.AliasNode {
		return r.resolveAlias(raw)
	}

	weightBefore := r.weight
	r.weight += 1 + len(raw.Value)/bytesPerWeight
	converted := &node{kind: nullNode, pos: pos}
	switch {
	case raw.Kind == yaml.SequenceNode:
		converted.kind = listNode
		for _, item := range raw.Content {
			converted.items = append(converted.items, r.convertItem(item, depth+1)...)
		}
	case raw.Kind == yaml.MappingNode:
		converted.kind = mapNode
		converted.pairs = r.convertPairs(raw, depth+1)
	case !isNull(raw):
		converted.kind = textNode
		converted.text = raw.Value
	}

	if r.hasAccidentalTag(raw) {
		r.fail(pos, "YAML reads a value that starts with ! as a tag, and drops it",
			`put quotes around the value, as in "!docs/**"`)
		converted = &node{kind: brokenNode, pos: pos}
	}
	converted.weight = r.weight - weightBefore
	if raw.Anchor != "" {
		r.anchors[raw] = converted
	}
	return converted
}

// resolveAlias returns the node of an alias's anchor. The node is shared, but its weight counts for each alias.
func (r *yamlReader) resolveAlias(alias *yaml.Node) *node {
	pos := r.position(alias)
	target := r.anchors[alias.Alias]
	if target == nil {
		return r.stop(pos, fmt.Sprintf("the alias *%s is used inside its own anchor", alias.Value), "")
	}
	r.weight += target.weight
	if r.weight > maxWeight {
		return r.stop(pos, "aliases expand to more than a million values", "use fewer aliases inside anchors")
	}
	return target
}

// convertItem returns the items that one item of a list stands for.
//
// YAML has no way to join lists. So if the item is a list with an anchor, or an alias of one, its items take its place.
// Any other list stays an item and is refused later, because it may be a command such as [ -f x ].
func (r *yamlReader) convertItem(raw *yaml.Node, depth int) []*node {
	item := r.convert(raw, depth)
	if item.kind != listNode {
		return []*node{item}
	}
	if raw.Kind == yaml.AliasNode || raw.Anchor != "" {
		return item.items
	}
	item.nested = true
	return []*node{item}
}

// hasAccidentalTag reports whether a value starts with a "!" that YAML has taken for a tag, as in `!docs/**` and
// `! grep x`. The second form leaves no trace in the library's node, yet without its "!" the command means the
// opposite. So the file's text is examined too.
func (r *yamlReader) hasAccidentalTag(raw *yaml.Node) bool {
	if raw.Style&yaml.TaggedStyle != 0 {
		isStandardTag := strings.HasPrefix(raw.Tag, "!!")
		return !isStandardTag
	}
	if raw.Kind != yaml.ScalarNode || raw.Value == "" || raw.Line > len(r.lines) {
		return false
	}
	// To scan a huge one-line file once for each of its values would take quadratic time.
	const maxColumn = 1000
	if raw.Column > maxColumn {
		return false
	}
	return strings.HasPrefix(r.textOfValue(raw), "!")
}

// textOfValue returns the file's text from where a value starts to the end of that line.
func (r *yamlReader) textOfValue(raw *yaml.Node) string {
	text := r.lines[raw.Line-1]
	for range raw.Column - 1 {
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
	text = strings.TrimLeft(strings.TrimPrefix(text, "&"+raw.Anchor), " \t")
	if raw.Anchor == "" {
		return text
	}

	// The node's position is that of its anchor. Comments and blank lines may lie between the anchor and the value.
	for _, nextLine := range r.lines[raw.Line:] {
		if text != "" && text[0] != '#' {
			break
		}
		text = strings.TrimLeft(nextLine, " \t")
	}
	return text
}

// convertPairs returns the entries of a mapping: first those that `<<` keys bring in and the mapping does not set
// itself, and then its own.
func (r *yamlReader) convertPairs(mapping *yaml.Node, depth int) []keyValue {
	var own, merged []keyValue
	definedAt := map[string]Position{}
	for rawPair := range slices.Chunk(mapping.Content, 2) {
		rawKey := rawPair[0]
		key := r.convert(rawKey, depth)
		value := r.convert(rawPair[1], depth)
		if key.kind == nullNode && rawKey.Value != "" {
			// As a key, the word null is just text.
			key = &node{kind: textNode, pos: key.pos, text: rawKey.Value}
		}

		earlier, isRepeated := definedAt[key.text]
		switch {
		case key.kind == brokenNode:
		case rawKey.ShortTag() == "!!merge":
			merged = append(merged, r.pairsToMerge(value)...)
		case key.kind != textNode:
			r.fail(key.pos, "a key must be text, not "+key.describe(),
				"put quotes around a value that starts with { or [")
		case isRepeated:
			r.fail(key.pos, fmt.Sprintf("duplicate key %q", key.text),
				fmt.Sprintf("it is already set on line %d; keep one of the two", earlier.Line))
		default:
			definedAt[key.text] = key.pos
			own = append(own, keyValue{key: key, value: value})
		}
	}

	var pairs []keyValue
	for _, pair := range merged {
		if _, taken := definedAt[pair.key.text]; !taken {
			definedAt[pair.key.text] = pair.key.pos
			pairs = append(pairs, pair)
		}
	}
	return append(pairs, own...)
}

// pairsToMerge returns the entries that the value of a `<<` key brings in. Of two with one key, the first wins.
func (r *yamlReader) pairsToMerge(value *node) []keyValue {
	var pairs []keyValue
	for _, source := range value.asList() {
		if source.kind != mapNode && source.kind != brokenNode {
			r.fail(source.pos, "<< merges mappings, not "+source.describe(), "")
		}
		pairs = append(pairs, source.pairs...)
	}
	return pairs
}

// Package admit decides whether verified evidence meets a policy. It is separate from the packages that produce
// evidence, and signs nothing.
package admit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"gopkg.in/yaml.v3"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/project/yamlfile"
)

const (
	maxPolicySize = 1 << 20
	maxRules      = 500
)

// Policy lists the keys to trust, and the rules that evidence must meet.
type Policy struct {
	// File is the absolute path of the policy.
	File   string
	Digest digest.Digest
	Trust  evidence.Trust
	// Level is the SLSA Build level that the policy's owner credits its runners with. It may be empty.
	Level string
	rules []rule
}

type rule struct {
	name      string
	condition *condition
	// message is shown when the rule fails. It may be empty.
	message string
}

// Read loads a policy, and reports every mistake in it.
func Read(path string) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxPolicySize+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// policyParser builds a Policy from YAML, and collects the mistakes that it finds.
type policyParser struct {
	*Policy
	// path is the policy's file as messages name it.
	path     string
	lines    []string
	problems []error
	// onServer is true for a policy that a server stores.
	onServer bool
}

// Parse parses the content of a policy's file. Relative paths of keys start at the file's folder.
func Parse(path string, data []byte) (*Policy, error) { return parse(path, data, false) }

// ParseStored parses a policy that a server stores. Such a policy cannot name the file of a key, and need not list
// any key.
func ParseStored(name string, data []byte) (*Policy, error) { return parse(name, data, true) }

func parse(path string, data []byte, onServer bool) (*Policy, error) {
	if len(data) > maxPolicySize {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	var document yaml.Node
	err := yamlfile.Decode(path, data, &document)
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s is empty, and so admits nothing", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; a condition needs quotes if it has a leading ! or quote, or holds \": \"", err)
	}

	policy := &Policy{Digest: digest.FromBytes(data)}
	policy.File, _ = filepath.Abs(path)
	parser := &policyParser{Policy: policy, path: path, lines: yamlfile.Lines(data), onServer: onServer}
	parser.readRoot(document.Content[0])
	return policy, errors.Join(parser.problems...)
}

// fail records a mistake at the position of a node.
func (p *policyParser) fail(node *yaml.Node, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	p.problems = append(p.problems, fmt.Errorf("%s:%d:%d: %s", p.path, node.Line, node.Column, message))
}

// eachEntry visits the entries of a mapping, which messages call label. If choices is not nil, each key must be among
// them.
func (p *policyParser) eachEntry(node *yaml.Node, label string, choices []string, visit func(key, value *yaml.Node)) {
	if node.Kind != yaml.MappingNode {
		p.fail(node, "%s must be a mapping, of `name: value` lines", label)
		return
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		value := cmp.Or(pair[1].Alias, pair[1])
		switch {
		case key.Kind != yaml.ScalarNode || key.Value == "":
			p.fail(key, "a name in %s must be a word", label)
		case seen[key.Value]:
			p.fail(key, "%s has %q twice", label, key.Value)
		case choices != nil && !slices.Contains(choices, key.Value):
			p.fail(key, "%s has no key %q; choose from %s", label, key.Value, strings.Join(choices, ", "))
		default:
			seen[key.Value] = true
			visit(key, value)
		}
	}
}

func (p *policyParser) readRoot(root *yaml.Node) {
	hasVersion := false
	choices := []string{"version", "keys", "reproducers", "slsa-level", "rules"}
	p.eachEntry(root, "the policy", choices, func(key, value *yaml.Node) {
		switch key.Value {
		case "version":
			hasVersion = true
			if value.Value != "1" {
				p.fail(value, "version %q needs a newer ingot; this one reads version 1", value.Value)
			}
		case "keys":
			p.readKeys(value, key.Value, &p.Trust.Runners)
		case "reproducers":
			p.readKeys(value, key.Value, &p.Trust.Reproducers)
		case "slsa-level":
			p.Level = "SLSA_BUILD_LEVEL_" + value.Value
			if value.Value != "1" && value.Value != "2" {
				p.fail(value, "slsa-level is 1 or 2, as no way of running ingot reaches more")
			}
		case "rules":
			p.eachEntry(value, "rules", nil, p.readRule)
		}
	})

	switch {
	case len(p.problems) > 0:
		// A part may seem to be missing only because of a mistake that has been reported.
	case !hasVersion:
		p.fail(root, "the policy lacks the line `version: 1`")
	case len(p.Trust.Runners) == 0 && !p.onServer:
		p.fail(root, "the policy trusts no key, and so admits nothing; add `keys: {NAME: FILE.pub}`")
	case len(p.rules) == 0:
		p.fail(root, "the policy has no rule, and so admits nothing; add `rules: {NAME: CONDITION}`")
	}
}

// readKeys reads a mapping of names to public keys, and appends the keys to one of the policy's lists.
func (p *policyParser) readKeys(node *yaml.Node, label string, list *[]keys.Public) {
	p.eachEntry(node, label, nil, func(name, value *yaml.Node) {
		loaded, err := p.loadKeys(value.Value)
		if err != nil {
			p.fail(value, "the key %s: %v", name.Value, err)
		}
		for _, key := range loaded {
			key.Name = name.Value
			// A key with two names would let one party pass for two.
			if otherName, found := p.otherNameOf(key); found {
				p.fail(name, "%s is the same key as %s", key.Name, otherName)
			}
			*list = append(*list, key)
		}
	})
}

// loadKeys returns the public keys in a text, which is either PEM or the path of a file.
func (p *policyParser) loadKeys(text string) ([]keys.Public, error) {
	switch {
	case text == "":
		return nil, errors.New("write the path of a .pub file, or its content")
	case keys.IsPEM(text):
		return keys.Parse(text)
	case p.onServer:
		return nil, errors.New(
			"a server reads no file; write the key's content, or leave out `keys` to trust all of its agents")
	case filepath.IsAbs(text):
		return keys.Read(text)
	default:
		return keys.Read(filepath.Join(filepath.Dir(p.path), text))
	}
}

// otherNameOf returns a different name under which the policy already lists a key.
func (p *policyParser) otherNameOf(key keys.Public) (name string, found bool) {
	for _, known := range slices.Concat(p.Trust.Runners, p.Trust.Reproducers) {
		if known.ID() == key.ID() && known.Name != key.Name {
			return known.Name, true
		}
	}
	return "", false
}

// leadingBang matches a "!" at the start of a value, also if an anchor and comments come before it.
var leadingBang = regexp.MustCompile(`^(&[\w-]+(\s|#.*\n)+)?!`)

// startsWithBang reports whether a node's source starts with "!". It reads the source because the YAML parser leaves
// no trace of a "!" that stands alone.
func (p *policyParser) startsWithBang(node *yaml.Node) bool {
	if node.Line > len(p.lines) {
		return false
	}
	line := []rune(p.lines[node.Line-1])
	text := string(line[min(node.Column-1, len(line)):])
	if node.Anchor != "" {
		text += "\n" + strings.Join(p.lines[node.Line:], "\n")
	}
	return leadingBang.MatchString(text)
}

// readRule reads a rule, which is either a condition or a mapping with a condition and a message.
func (p *policyParser) readRule(name, node *yaml.Node) {
	parsed := rule{name: name.Value}
	conditionNode := node
	if node.Kind == yaml.MappingNode {
		p.eachEntry(node, "a rule", []string{"require", "message"}, func(key, value *yaml.Node) {
			if key.Value == "require" {
				conditionNode = value
			} else {
				parsed.message = strings.TrimSpace(value.Value)
			}
		})
	}

	var err error
	switch {
	case len(p.rules) > maxRules:
		// The first rule beyond the limit has been reported.
		return
	case len(p.rules) == maxRules:
		err = fmt.Errorf("a policy has at most %d rules", maxRules)
	case conditionNode.Style&yaml.TaggedStyle != 0 || p.startsWithBang(conditionNode):
		// YAML would drop the "!" of `! job.reused`, and so negate the condition.
		err = errors.New("YAML reads a leading ! as a tag; put the condition in quotes")
	case conditionNode.Kind != yaml.ScalarNode || conditionNode.Value == "":
		err = errors.New("write a condition, or {require: CONDITION, message: TEXT}")
	default:
		parsed.condition, err = compile(conditionNode.Value)
	}
	p.rules = append(p.rules, parsed)
	if err != nil {
		p.fail(conditionNode, "the rule %s: %v", name.Value, err)
	}
}

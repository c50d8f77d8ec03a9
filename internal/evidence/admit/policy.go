// Package admit judges verified evidence by a policy. It is apart from all that produces evidence, and signs nothing.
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
	maxPolicy = 1 << 20
	maxRules  = 500
)

// Policy is whom to believe, and what to require.
type Policy struct {
	// File is absolute.
	File   string
	Digest digest.Digest
	Trust  evidence.Trust
	// Level is the SLSA Build level that the policy's owner credits its runners with, or empty.
	Level string
	rules []rule
}

type rule struct {
	name      string
	condition *condition
	// message is the owner's word on a failure, or empty.
	message string
}

// Read loads a policy, and reports every mistake in it.
func Read(path string) (*Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxPolicy+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

type reader struct {
	*Policy
	name     string
	lines    []string
	problems []error
	// held is true for a policy on a server.
	held bool
}

// Parse reads a policy, whose keys' paths start at its folder.
func Parse(path string, data []byte) (*Policy, error) { return parse(path, data, false) }

// ParseHeld reads one that a server keeps. It can name no file, and needs no keys.
func ParseHeld(name string, data []byte) (*Policy, error) { return parse(name, data, true) }

func parse(path string, data []byte, held bool) (*Policy, error) {
	if len(data) > maxPolicy {
		return nil, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	var document yaml.Node
	switch err := yamlfile.Decode(path, data, &document); {
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s is empty, and so admits nothing", path)
	case err != nil:
		return nil, fmt.Errorf("%w; a condition needs quotes if it has a leading ! or quote, or holds \": \"", err)
	}
	r := &reader{Policy: &Policy{Digest: digest.FromBytes(data)}, name: path, lines: yamlfile.Lines(data), held: held}
	r.File, _ = filepath.Abs(path)
	r.readRoot(document.Content[0])
	return r.Policy, errors.Join(r.problems...)
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	r.problems = append(r.problems, fmt.Errorf("%s:%d:%d: %s", r.name, n.Line, n.Column, fmt.Sprintf(format, args...)))
}

// each visits the entries of a mapping. If there are choices, each key must be one.
func (r *reader) each(n *yaml.Node, what string, choices []string, visit func(key, value *yaml.Node)) {
	if n.Kind != yaml.MappingNode {
		r.fail(n, "%s must be a mapping, of `name: value` lines", what)
		return
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		switch key := pair[0]; {
		case key.Kind != yaml.ScalarNode || key.Value == "":
			r.fail(key, "a name in %s must be a word", what)
		case seen[key.Value]:
			r.fail(key, "%s has %q twice", what, key.Value)
		case choices != nil && !slices.Contains(choices, key.Value):
			r.fail(key, "%s has no key %q; choose from %s", what, key.Value, strings.Join(choices, ", "))
		default:
			seen[key.Value] = true
			visit(key, cmp.Or(pair[1].Alias, pair[1]))
		}
	}
}

func (r *reader) readRoot(root *yaml.Node) {
	versioned := false
	r.each(root, "the policy", []string{"version", "keys", "reproducers", "slsa-level", "rules"},
		func(key, value *yaml.Node) {
			switch key.Value {
			case "version":
				versioned = true
				if value.Value != "1" {
					r.fail(value, "version %q needs a newer ingot; this one reads version 1", value.Value)
				}
			case "keys":
				r.readKeys(value, key.Value, &r.Trust.Runners)
			case "reproducers":
				r.readKeys(value, key.Value, &r.Trust.Reproducers)
			case "slsa-level":
				r.Level = "SLSA_BUILD_LEVEL_" + value.Value
				if value.Value != "1" && value.Value != "2" {
					r.fail(value, "slsa-level is 1 or 2, as no way of running ingot reaches more")
				}
			case "rules":
				r.each(value, "rules", nil, r.readRule)
			}
		})
	switch {
	case len(r.problems) > 0:
	case !versioned:
		r.fail(root, "the policy lacks the line `version: 1`")
	case len(r.Trust.Runners) == 0 && !r.held:
		r.fail(root, "the policy trusts no key, and so admits nothing; add `keys: {NAME: FILE.pub}`")
	case len(r.rules) == 0:
		r.fail(root, "the policy has no rule, and so admits nothing; add `rules: {NAME: CONDITION}`")
	}
}

func (r *reader) readKeys(n *yaml.Node, what string, into *[]keys.Public) {
	r.each(n, what, nil, func(name, value *yaml.Node) {
		var list []keys.Public
		var err error
		switch text := value.Value; {
		case text == "":
			err = errors.New("write the path of a .pub file, or its content")
		case keys.IsPEM(text):
			list, err = keys.Parse(text)
		case r.held:
			err = errors.New("a server reads no file; write the key's content, or leave out `keys` to trust all of its agents")
		case filepath.IsAbs(text):
			list, err = keys.Read(text)
		default:
			list, err = keys.Read(filepath.Join(filepath.Dir(r.name), text))
		}
		if err != nil {
			r.fail(value, "the key %s: %v", name.Value, err)
		}
		for _, key := range list {
			// One party must not pass for two.
			known := slices.Concat(r.Trust.Runners, r.Trust.Reproducers)
			if i := slices.IndexFunc(known, func(other keys.Public) bool { return other.ID() == key.ID() && other.Name != name.Value }); i >= 0 {
				r.fail(name, "%s is the same key as %s", name.Value, known[i].Name)
			}
			key.Name = name.Value
			*into = append(*into, key)
		}
	})
}

// leadingBang also looks behind an anchor, and the comments after that.
var leadingBang = regexp.MustCompile(`^(&[\w-]+(\s|#.*\n)+)?!`)

// startsWithBang finds a lone "!", of which the parser leaves no trace.
func (r *reader) startsWithBang(n *yaml.Node) bool {
	if n.Line > len(r.lines) {
		return false
	}
	line := []rune(r.lines[n.Line-1])
	text := string(line[min(n.Column-1, len(line)):])
	if n.Anchor != "" {
		text += "\n" + strings.Join(r.lines[n.Line:], "\n")
	}
	return leadingBang.MatchString(text)
}

func (r *reader) readRule(name, n *yaml.Node) {
	made := rule{name: name.Value}
	text := n
	if n.Kind == yaml.MappingNode {
		r.each(n, "a rule", []string{"require", "message"}, func(key, value *yaml.Node) {
			if key.Value == "require" {
				text = value
			} else {
				made.message = strings.TrimSpace(value.Value)
			}
		})
	}
	var err error
	switch {
	case len(r.rules) > maxRules:
		return
	case len(r.rules) == maxRules:
		err = fmt.Errorf("a policy has at most %d rules", maxRules)
	// YAML would drop the "!" of `! job.reused`, and so turn it around.
	case text.Style&yaml.TaggedStyle != 0 || r.startsWithBang(text):
		err = errors.New("YAML reads a leading ! as a tag; put the condition in quotes")
	case text.Kind != yaml.ScalarNode || text.Value == "":
		err = errors.New("write a condition, or {require: CONDITION, message: TEXT}")
	default:
		made.condition, err = compile(text.Value)
	}
	r.rules = append(r.rules, made)
	if err != nil {
		r.fail(text, "the rule %s: %v", name.Value, err)
	}
}

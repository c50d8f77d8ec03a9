package images

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"
	"gopkg.in/yaml.v3"

	"github.com/ingot-ci/ingot/internal/project/yamlfile"
)

const lockVersion = 1

// Lock is the content of ingot.lock.
type Lock struct {
	// Platform is that of the jobs that name none. It may be empty.
	Platform string
	// Images maps each tagged reference to the digest of its index.
	Images map[Ref]digest.Digest
	// Includes maps each git include to its commit.
	Includes map[Include]string
}

// Include is a git repository at a ref, as the pipeline spells them.
type Include struct {
	URL, Ref string
}

func (i Include) String() string { return i.URL + "#" + i.Ref }

var commitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

type lockFile struct {
	Version  string               `yaml:"version"`
	Platform string               `yaml:"platform"`
	Images   map[string]yaml.Node `yaml:"images"`
	Includes map[string]yaml.Node `yaml:"includes"`
}

// ParseLock reads a lock. Its errors start with the file's name.
func ParseLock(file string, data []byte) (*Lock, error) {
	if bytes.Contains(data, []byte("\n<<<<<<< ")) || bytes.HasPrefix(data, []byte("<<<<<<< ")) {
		return nil, fmt.Errorf("%s has an unresolved merge conflict", file)
	}
	var content lockFile
	err := yamlfile.Decode(file, data, &content)
	switch version, _ := strconv.Atoi(content.Version); {
	case version > lockVersion:
		return nil, fmt.Errorf("%s has version %d, which needs a newer ingot", file, version)
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s is empty", file)
	case err != nil:
		return nil, errors.New(strings.ReplaceAll(err.Error(), " in type images.lockFile", ""))
	case version != lockVersion:
		return nil, fmt.Errorf("%s lacks the line `version: %d`", file, lockVersion)
	}

	lock := &Lock{Images: map[Ref]digest.Digest{}, Includes: map[Include]string{}}
	if content.Platform != "" {
		lock.Platform, err = ParsePlatform(content.Platform)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(content.Images)) {
		n := content.Images[text]
		pinned := digest.Digest(n.Value)
		ref, err := ParseRef(text)
		switch earlier, repeated := lock.Images[ref]; {
		case err != nil:
		case pinned.Validate() != nil || pinned.Algorithm() != digest.SHA256:
			err = fmt.Errorf("%q is not a sha256 digest", n.Value)
		case repeated && earlier != pinned:
			err = fmt.Errorf("%s is pinned to two digests", ref)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d:%d: %w", file, n.Line, n.Column, err)
		}
		lock.Images[ref] = pinned
	}
	for text, n := range content.Includes {
		url, ref, found := strings.Cut(text, "#")
		if !found || !commitID.MatchString(n.Value) {
			return nil, fmt.Errorf("%s:%d:%d: an include must be pinned as URL#REF: COMMIT", file, n.Line, n.Column)
		}
		lock.Includes[Include{url, ref}] = n.Value
	}
	return lock, nil
}

// Marshal returns the lock as sorted YAML, with one line for each image.
func (l *Lock) Marshal() []byte {
	text := fmt.Appendf(nil,
		"# Written by `ingot lock`. Commit it; `ingot lock --update` moves the pins.\nversion: %d\n", lockVersion)
	if l.Platform != "" {
		text = fmt.Appendf(text, "platform: %s\n", l.Platform)
	}
	text = append(text, "images:\n"...)
	for _, ref := range slices.SortedFunc(maps.Keys(l.Images),
		func(a, b Ref) int { return strings.Compare(a.String(), b.String()) }) {
		name := ref.String()
		// Only a registry at an IPv6 address starts with a character that YAML reads.
		if name[0] == '[' {
			name = `"` + name + `"`
		}
		text = fmt.Appendf(text, "  %s: %s\n", name, l.Images[ref])
	}
	if len(l.Includes) > 0 {
		pins := map[string]string{}
		for include, commit := range l.Includes {
			pins[include.String()] = commit
		}
		out := bytes.NewBuffer(text)
		encoder := yaml.NewEncoder(out)
		encoder.SetIndent(2)
		_ = encoder.Encode(map[string]map[string]string{"includes": pins})
		_ = encoder.Close()
		text = out.Bytes()
	}
	return text
}

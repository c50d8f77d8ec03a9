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
	// Platform is the platform of the jobs that name none. It may be empty.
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
	content, err := decodeLock(file, data)
	if err != nil {
		return nil, err
	}

	lock := &Lock{Images: map[Ref]digest.Digest{}, Includes: map[Include]string{}}
	if content.Platform != "" {
		lock.Platform, err = ParsePlatform(content.Platform)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(content.Images)) {
		pin := content.Images[name]
		if err := lock.pinImage(name, digest.Digest(pin.Value)); err != nil {
			return nil, fmt.Errorf("%s:%d:%d: %w", file, pin.Line, pin.Column, err)
		}
	}
	for name, pin := range content.Includes {
		url, ref, found := strings.Cut(name, "#")
		if !found || !commitID.MatchString(pin.Value) {
			return nil, fmt.Errorf("%s:%d:%d: an include must be pinned as URL#REF: COMMIT", file, pin.Line, pin.Column)
		}
		lock.Includes[Include{URL: url, Ref: ref}] = pin.Value
	}
	return lock, nil
}

// decodeLock reads the YAML of a lock, and checks its version.
func decodeLock(file string, data []byte) (lockFile, error) {
	var content lockFile
	if bytes.Contains(data, []byte("\n<<<<<<< ")) || bytes.HasPrefix(data, []byte("<<<<<<< ")) {
		return content, fmt.Errorf("%s has an unresolved merge conflict", file)
	}
	err := yamlfile.Decode(file, data, &content)
	version, _ := strconv.Atoi(content.Version)
	switch {
	// A newer lock may have unknown keys, so its version explains more than the error does.
	case version > lockVersion:
		return content, fmt.Errorf("%s has version %d, which needs a newer ingot", file, version)
	case errors.Is(err, io.EOF):
		return content, fmt.Errorf("%s is empty", file)
	case err != nil:
		// The YAML library names the Go type in its message, which means nothing to a user.
		return content, errors.New(strings.ReplaceAll(err.Error(), fmt.Sprintf(" in type %T", content), ""))
	case version != lockVersion:
		return content, fmt.Errorf("%s lacks the line `version: %d`", file, lockVersion)
	}
	return content, nil
}

// pinImage adds an image's line of the lock. Two lines may spell one reference in different ways.
func (l *Lock) pinImage(name string, pinned digest.Digest) error {
	ref, err := ParseRef(name)
	if err != nil {
		return err
	}
	if pinned.Validate() != nil || pinned.Algorithm() != digest.SHA256 {
		return fmt.Errorf("%q is not a sha256 digest", string(pinned))
	}
	if earlier, repeated := l.Images[ref]; repeated && earlier != pinned {
		return fmt.Errorf("%s is pinned to two digests", ref)
	}
	l.Images[ref] = pinned
	return nil
}

// Marshal returns the lock as sorted YAML, with one line for each image.
func (l *Lock) Marshal() []byte {
	text := fmt.Appendf(nil,
		"# Written by `ingot lock`. Commit it; `ingot lock --update` moves the pins.\nversion: %d\n", lockVersion)
	if l.Platform != "" {
		text = fmt.Appendf(text, "platform: %s\n", l.Platform)
	}
	text = append(text, "images:\n"...)
	byName := func(a, b Ref) int { return strings.Compare(a.String(), b.String()) }
	for _, ref := range slices.SortedFunc(maps.Keys(l.Images), byName) {
		name := ref.String()
		// A name needs quotes only if its registry is an IPv6 address, whose bracket would start a YAML list.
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

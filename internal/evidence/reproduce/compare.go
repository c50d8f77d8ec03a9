package reproduce

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// maxLookedInto is how many files of a job are compared byte by byte.
const maxLookedInto = 10

// Difference is one way in which a rebuild is not its original.
type Difference struct {
	// Path is that of an artifact, or empty for the job as a whole.
	Path string `json:"path,omitempty"`
	How  string `json:"how"`
}

// Compare leaves out reports, which hold times, and logs.
func Compare(blobs *cas.Store, original *evidence.Job, rebuilt job.Outcome) ([]Difference, error) {
	switch {
	case rebuilt.Failure != nil:
		return []Difference{{How: "it failed: " + rebuilt.Failure.Message}}, nil
	case rebuilt.Status != job.Passed:
		return []Difference{{How: "it did not run: " + cmp.Or(append(rebuilt.Why, string(rebuilt.Status))...)}}, nil
	}
	subjects, symlinks, err := attest.Subjects(blobs, &rebuilt.Result)
	if err != nil {
		return nil, err
	}
	c := comparison{blobs: blobs, original: original, rebuilt: &rebuilt.Result}
	c.compareFiles(artifactsOf(original.Subjects, original.Symlinks), artifactsOf(subjects, symlinks))
	var packed digest.Digest
	if files := rebuilt.Result.Artifacts; files != nil {
		packed = files.Archive.Digest
	}
	if len(c.found) == 0 && packed != original.Artifacts {
		c.add("", "its files are the same, but its folders or their modes are not")
	}
	outputs := keysOf(original.Outputs, rebuilt.Result.Outputs)
	if image := rebuilt.Result.Image; image != nil {
		// The image's digest replaces whatever the steps gave for these.
		outputs = slices.DeleteFunc(outputs, func(name string) bool { return name == "digest" || name == "ref" })
		c.compareImage(image)
	} else if original.Image != "" {
		c.add("", "it has built no image")
	}
	for _, name := range outputs {
		if was, is := original.Outputs[name], rebuilt.Result.Outputs[name]; was != is {
			c.add("", "its output %s was %.80q, and is %.80q", name, was, is)
		}
	}
	return c.found, nil
}

func keysOf[V any](a, b map[string]V) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}

// artifact is a file, or with a link a symbolic one.
type artifact struct {
	evidence.Subject
	link string
}

func (a artifact) String() string {
	if a.link != "" {
		return fmt.Sprintf("a link to %q", a.link)
	}
	return fmt.Sprintf("%d bytes with %.19s", a.Size, a.Digest)
}

func artifactsOf(subjects []evidence.Subject, symlinks map[string]string) map[string]artifact {
	all := map[string]artifact{}
	for _, subject := range subjects {
		if subject.Kind == evidence.KindArtifact {
			all[subject.Name] = artifact{Subject: subject}
		}
	}
	for path, target := range symlinks {
		all[path] = artifact{link: target}
	}
	return all
}

type comparison struct {
	blobs    *cas.Store
	original *evidence.Job
	rebuilt  *job.Result
	found    []Difference
}

func (c *comparison) add(path, format string, args ...any) {
	c.found = append(c.found, Difference{path, fmt.Sprintf(format, args...)})
}

func (c *comparison) compareFiles(before, after map[string]artifact) {
	for _, path := range keysOf(before, after) {
		was, existed := before[path]
		switch is, exists := after[path]; {
		case was == is:
		case !existed:
			c.add(path, "is new: %s", is)
		case !exists:
			c.add(path, "is missing")
		case was.Digest == is.Digest && was.link == is.link:
			c.add(path, "had the mode %s, and has %s", was.Mode, is.Mode)
		case was.link == "" && is.link == "" && len(c.found) < maxLookedInto:
			c.add(path, "was %s, and is %s%s", was, is, c.lookInto(path))
		default:
			c.add(path, "was %s, and is %s", was, is)
		}
	}
}

// lookInto says where a file first differs, if this home still has the original.
func (c *comparison) lookInto(path string) (where string) {
	read := func(packed digest.Digest, use func(io.Reader)) {
		_ = bundle.Walk(c.blobs, &job.Bundle{
			Archive: ocispec.Descriptor{Digest: packed},
		}, func(entry archive.Entry, content io.Reader) error {
			if entry.Path != path {
				return nil
			}
			use(content)
			return fs.SkipAll
		})
	}
	if c.original.Artifacts.Validate() == nil {
		read(c.original.Artifacts, func(was io.Reader) {
			read(c.rebuilt.Artifacts.Archive.Digest, func(is io.Reader) { where = firstDifference(was, is) })
		})
	}
	return where
}

func firstDifference(a, b io.Reader) string {
	before := bufio.NewReader(a)
	after := bufio.NewReader(b)
	for offset, line := 0, 1; ; {
		was, wasErr := before.ReadSlice('\n')
		is, _ := after.ReadSlice('\n')
		if bytes.Equal(was, is) {
			offset += len(was)
			if wasErr == nil {
				line++
			} else if !errors.Is(wasErr, bufio.ErrBufferFull) {
				return ""
			}
			continue
		}
		same := 0
		for same < min(len(was), len(is)) && was[same] == is[same] {
			same++
		}
		if both := slices.Concat(was, is); utf8.Valid(both) && !bytes.Contains(both, []byte{0}) {
			start := max(0, same-40)
			return fmt.Sprintf("; line %d was %.80q, and is %.80q", line, bytes.TrimSuffix(was[start:], []byte("\n")),
				bytes.TrimSuffix(is[start:], []byte("\n")))
		}
		return fmt.Sprintf("; they first differ at byte %d", offset+same+1)
	}
}

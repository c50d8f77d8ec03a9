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
const (
	// maxDetailedFiles is how many of a job's differing files are compared byte by byte.
	maxDetailedFiles = 10
	// contextBytes is how much of a line is shown before the first byte that differs.
	contextBytes = 40
)

// Difference is one respect in which a rebuilt job differs from its original.
type Difference struct {
	// Path names the file that differs. It is empty for a difference of the job as a whole.
	Path string `json:"path,omitempty"`
	// How describes the difference.
	How string `json:"how"`
}

// Compare returns how the artifacts, the image and the outputs of a rebuilt job differ from the original's. It does not
// compare logs, or reports, which contain times.
func Compare(blobs *cas.Store, original *evidence.Job, rebuilt job.Outcome) ([]Difference, error) {
	if rebuilt.Failure != nil {
		return []Difference{{How: "it failed: " + rebuilt.Failure.Message}}, nil
	}
	if rebuilt.Status != job.Passed {
		reason := cmp.Or(rebuilt.Why...)
		if reason == "" {
			reason = string(rebuilt.Status)
		}
		return []Difference{{How: "it did not run: " + reason}}, nil
	}

	c := comparison{blobs: blobs, original: original, rebuilt: &rebuilt.Result}
	if err := c.compareArtifacts(); err != nil {
		return nil, err
	}
	c.compareImage()
	c.compareOutputs()
	return c.differences, nil
}

// sortedKeys returns each key that is in either of two maps, in order.
func sortedKeys[V any](a, b map[string]V) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}

// artifact is a regular file, or a symbolic link if link is set.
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

// artifactsOf returns the files and symbolic links among a job's artifacts, by their paths.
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

// comparison collects the differences between one job and its rebuild.
type comparison struct {
	blobs       *cas.Store
	original    *evidence.Job
	rebuilt     *job.Result
	differences []Difference
}

func (c *comparison) add(path, format string, args ...any) {
	c.differences = append(c.differences, Difference{Path: path, How: fmt.Sprintf(format, args...)})
}

func (c *comparison) compareOutputs() {
	for _, name := range sortedKeys(c.original.Outputs, c.rebuilt.Outputs) {
		// For a job that builds an image, these two outputs come from the image, whatever the steps gave for them.
		if c.rebuilt.Image != nil && (name == "digest" || name == "ref") {
			continue
		}
		before := c.original.Outputs[name]
		after := c.rebuilt.Outputs[name]
		if before != after {
			c.add("", "its output %s was %.80q, and is %.80q", name, before, after)
		}
	}
}

func (c *comparison) compareArtifacts() error {
	subjects, symlinks, err := attest.Subjects(c.blobs, c.rebuilt)
	if err != nil {
		return err
	}
	c.compareFiles(artifactsOf(c.original.Subjects, c.original.Symlinks), artifactsOf(subjects, symlinks))

	var rebuiltArchive digest.Digest
	if c.rebuilt.Artifacts != nil {
		rebuiltArchive = c.rebuilt.Artifacts.Archive.Digest
	}
	if len(c.differences) == 0 && rebuiltArchive != c.original.Artifacts {
		c.add("", "its files are the same, but its folders or their modes are not")
	}
	return nil
}

func (c *comparison) compareFiles(original, rebuilt map[string]artifact) {
	for _, path := range sortedKeys(original, rebuilt) {
		before, existed := original[path]
		after, exists := rebuilt[path]
		switch {
		case before == after:
		case !existed:
			c.add(path, "is new: %s", after)
		case !exists:
			c.add(path, "is missing")
		case before.Digest == after.Digest && before.link == after.link:
			c.add(path, "had the mode %s, and has %s", before.Mode, after.Mode)
		case before.link == "" && after.link == "" && len(c.differences) < maxDetailedFiles:
			c.add(path, "was %s, and is %s%s", before, after, c.locateDifference(path))
		default:
			c.add(path, "was %s, and is %s", before, after)
		}
	}
}

// locateDifference describes where a file first differs. It returns "" if the original is not in the store.
func (c *comparison) locateDifference(path string) string {
	if c.original.Artifacts.Validate() != nil {
		return ""
	}
	description := ""
	c.readArtifact(c.original.Artifacts, path, func(original io.Reader) {
		c.readArtifact(c.rebuilt.Artifacts.Archive.Digest, path, func(rebuilt io.Reader) {
			description = firstDifference(original, rebuilt)
		})
	})
	return description
}

// readArtifact calls read with the content of one file in an archive, if the archive can be read and has the file.
func (c *comparison) readArtifact(archiveDigest digest.Digest, path string, read func(io.Reader)) {
	files := &job.Bundle{Archive: ocispec.Descriptor{Digest: archiveDigest}}
	_ = bundle.Walk(c.blobs, files, func(entry archive.Entry, content io.Reader) error {
		if entry.Path != path {
			return nil
		}
		read(content)
		return fs.SkipAll
	})
}

// firstDifference returns a clause that tells where two files first differ, or "" if it finds no difference.
func firstDifference(original, rebuilt io.Reader) string {
	originalLines := bufio.NewReader(original)
	rebuiltLines := bufio.NewReader(rebuilt)
	offset := 0
	line := 1
	for {
		before, err := originalLines.ReadSlice('\n')
		after, _ := rebuiltLines.ReadSlice('\n')
		if !bytes.Equal(before, after) {
			return describeLineDifference(before, after, line, offset)
		}
		offset += len(before)
		switch {
		case err == nil:
			line++
		case errors.Is(err, bufio.ErrBufferFull):
			// The line is longer than the buffer, and the next read continues it.
		default:
			return ""
		}
	}
}

// describeLineDifference quotes two lines that differ, or gives the position of the first differing byte if they are
// not text. The lines start at offset in their files.
func describeLineDifference(before, after []byte, line, offset int) string {
	common := 0
	for common < min(len(before), len(after)) && before[common] == after[common] {
		common++
	}
	both := slices.Concat(before, after)
	if !utf8.Valid(both) || bytes.Contains(both, []byte{0}) {
		return fmt.Sprintf("; they first differ at byte %d", offset+common+1)
	}
	start := max(0, common-contextBytes)
	before = bytes.TrimSuffix(before[start:], []byte("\n"))
	after = bytes.TrimSuffix(after[start:], []byte("\n"))
	return fmt.Sprintf("; line %d was %.80q, and is %.80q", line, before, after)
}

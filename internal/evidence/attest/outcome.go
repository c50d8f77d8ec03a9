package attest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"testing/iotest"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/findings"
	"github.com/ingot-ci/ingot/internal/evidence/junit"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// describeOutcome returns the parts of an outcome that a result gives without any of its blobs being read.
func (a *Attestor) describeOutcome(result *job.Result) evidence.Outcome {
	outcome := evidence.Outcome{Outputs: map[string]string{}}
	for name, value := range result.Outputs {
		outcome.Outputs[name] = a.secretPatterns.Mask(value)
	}
	if result.Artifacts != nil {
		outcome.Artifacts = result.Artifacts.Archive.Digest
	}
	if result.Reports != nil {
		outcome.ReportFiles = result.Reports.Archive.Digest
	}
	if result.Image != nil {
		outcome.Image = result.Image.Root.Digest
	}
	return outcome
}

// Subjects returns the files and the image of a result, and the target of each symbolic link among its artifacts.
func Subjects(
	blobs *cas.Store,
	result *job.Result,
) (subjects []evidence.Subject, symlinks map[string]string, err error) {
	archives := []struct {
		files *job.Bundle
		kind  evidence.Kind
	}{
		{result.Artifacts, evidence.KindArtifact},
		{result.Reports, evidence.KindReport},
	}
	symlinks = map[string]string{}
	// A file that is both an artifact and a report is listed once.
	listed := map[string]digest.Digest{}
	for _, source := range archives {
		entries, err := bundle.List(blobs, source.files)
		if err != nil {
			return nil, nil, err
		}
		for _, entry := range entries {
			switch {
			case entry.Mode.Type() == fs.ModeSymlink && source.kind == evidence.KindArtifact:
				symlinks[entry.Path] = entry.Link
			case entry.Mode.IsRegular() && listed[entry.Path] != entry.Digest:
				listed[entry.Path] = entry.Digest
				mode := fmt.Sprintf("%04o", archive.UnixMode(entry.Mode))
				traits := evidence.Traits{Kind: source.kind, Size: entry.Size, Mode: mode}
				subjects = append(subjects, evidence.Subject{Name: entry.Path, Digest: entry.Digest, Traits: traits})
			}
		}
	}
	if result.Image != nil {
		subjects = append(subjects, imageSubjects(result.Image)...)
	}
	return subjects, symlinks, nil
}

// imageSubjects returns a subject for each index and manifest of an image. The root alone would not do, as a
// container runtime knows an image of several platforms by the digest of one manifest.
func imageSubjects(image *job.Image) []evidence.Subject {
	var subjects []evidence.Subject
	for _, blob := range slices.Backward(image.Blobs) {
		if !images.IsIndexType(blob.MediaType) && !images.IsManifestType(blob.MediaType) {
			continue
		}
		name := "image"
		if blob.Digest != image.Root.Digest {
			name += "@" + blob.Digest.String()
		}
		traits := evidence.Traits{Kind: evidence.KindImage, Size: blob.Size}
		subjects = append(subjects, evidence.Subject{Name: name, Digest: blob.Digest, Traits: traits})
	}
	return subjects
}

// summariseReports reads a job's reports. It passes over their archive once for each kind of report, as one file may
// be of several kinds.
func summariseReports(blobs *cas.Store, reports *job.Bundle) (findings.Summary, error) {
	entries, err := bundle.List(blobs, reports)
	if err != nil {
		return findings.Summary{}, err
	}
	pathsByKind := map[findings.Kind]map[string]bool{}
	for _, entry := range entries {
		for _, name := range entry.Kinds {
			kind := findings.Kind(name)
			if pathsByKind[kind] == nil {
				pathsByKind[kind] = map[string]bool{}
			}
			pathsByKind[kind][entry.Path] = true
		}
	}
	// Reports of the kind "files" are collected, but never read.
	delete(pathsByKind, "files")
	junit.KeepReports(pathsByKind[findings.KindJUnit])

	var reader findings.Reader
	for _, kind := range slices.Sorted(maps.Keys(pathsByKind)) {
		paths := pathsByKind[kind]
		err := bundle.Walk(blobs, reports, func(entry archive.Entry, content io.Reader) error {
			switch {
			case !paths[entry.Path]:
			case entry.Link == "":
				reader.Add(kind, entry.Path, content)
			case !paths[path.Join(path.Dir(entry.Path), entry.Link)]:
				// The link's target was not collected, so the report counts as unreadable.
				reader.Add(kind, entry.Path, iotest.ErrReader(errors.New("it is a link; name the file itself")))
			}
			return nil
		})
		if err != nil {
			return findings.Summary{}, err
		}
	}
	return reader.Summary(), nil
}

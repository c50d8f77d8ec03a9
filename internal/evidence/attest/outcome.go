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

// outcomeOf fills in what a result's record alone tells.
func (a *Attestor) outcomeOf(result *job.Result) (outcome evidence.Outcome) {
	outcome.Outputs = map[string]string{}
	for name, value := range result.Outputs {
		outcome.Outputs[name] = a.hidden.Mask(value)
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

func sameOutcome(a, b evidence.Outcome) bool {
	return a.Artifacts == b.Artifacts &&
		a.ReportFiles == b.ReportFiles && a.Image == b.Image && maps.Equal(a.Outputs, b.Outputs)
}

// Subjects returns the files and the image of a result, and the targets of the links among its artifacts.
func Subjects(
	blobs *cas.Store,
	result *job.Result,
) (subjects []evidence.Subject, symlinks map[string]string, err error) {
	symlinks = map[string]string{}
	listed := map[string]digest.Digest{}
	for _, files := range []struct {
		*job.Bundle
		kind evidence.Kind
	}{{result.Artifacts, evidence.KindArtifact}, {result.Reports, evidence.KindReport}} {
		entries, err := bundle.List(blobs, files.Bundle)
		if err != nil {
			return nil, nil, err
		}
		for _, entry := range entries {
			if entry.Mode.Type() == fs.ModeSymlink && files.kind == evidence.KindArtifact {
				symlinks[entry.Path] = entry.Link
			} else if entry.Mode.IsRegular() && listed[entry.Path] != entry.Digest {
				listed[entry.Path] = entry.Digest
				traits := evidence.Traits{
					Kind: files.kind,
					Size: entry.Size,
					Mode: fmt.Sprintf("%04o", archive.UnixMode(entry.Mode)),
				}
				subjects = append(subjects, evidence.Subject{Name: entry.Path, Digest: entry.Digest, Traits: traits})
			}
		}
	}
	if result.Image == nil {
		return subjects, symlinks, nil
	}
	// A runtime knows an image of several platforms by the digest of one manifest.
	for _, blob := range slices.Backward(result.Image.Blobs) {
		subject := evidence.Subject{
			Name:   "image",
			Digest: blob.Digest,
			Traits: evidence.Traits{Kind: evidence.KindImage, Size: blob.Size},
		}
		if blob.Digest != result.Image.Root.Digest {
			subject.Name += "@" + blob.Digest.String()
		}
		if images.IsIndexType(blob.MediaType) || images.IsManifestType(blob.MediaType) {
			subjects = append(subjects, subject)
		}
	}
	return subjects, symlinks, nil
}

// summarise passes over the archive once for each kind, as a file may be of several.
func summarise(blobs *cas.Store, reports *job.Bundle) (findings.Summary, error) {
	var reader findings.Reader
	entries, err := bundle.List(blobs, reports)
	paths := map[findings.Kind]map[string]bool{}
	for _, entry := range entries {
		for _, name := range entry.Kinds {
			kind := findings.Kind(name)
			if paths[kind] == nil {
				paths[kind] = map[string]bool{}
			}
			paths[kind][entry.Path] = true
		}
	}
	// Those are only collected.
	delete(paths, "files")
	junit.KeepReports(paths[findings.KindJUnit])
	for _, kind := range slices.Sorted(maps.Keys(paths)) {
		if err == nil {
			err = bundle.Walk(blobs, reports, func(entry archive.Entry, content io.Reader) error {
				// What it leads to was not collected.
				if entry.Link != "" {
					content = iotest.ErrReader(errors.New("it is a link; name the file itself"))
				}
				if paths[kind][entry.Path] &&
					(entry.Link == "" || !paths[kind][path.Join(path.Dir(entry.Path), entry.Link)]) {
					reader.Add(kind, entry.Path, content)
				}
				return nil
			})
		}
	}
	return reader.Summary(), err
}

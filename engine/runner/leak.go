package runner

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// leakError is an artifact that holds a secret. Masking would corrupt it.
type leakError struct {
	path, secret string
}

func (l *leakError) Error() string {
	return fmt.Sprintf("the artifact %s holds the value of the secret %s", l.path, l.secret)
}

// sought returns what must not be in the job's artifacts or image, by secret.
func (e *execution) sought() map[string]*secret.Patterns {
	sought := map[string]*secret.Patterns{}
	for _, name := range secretNames(e.Spec.Steps...) {
		sought[name] = secret.Sought([]string{e.Secrets[name]})
	}
	return sought
}

func copyUnlessLeaked(
	w io.Writer,
	entry archive.Entry,
	content func(io.Writer) error,
	sought map[string]*secret.Patterns,
) error {
	names := slices.Sorted(maps.Keys(sought))
	scanners := make([]*secret.Writer, len(names))
	writers := []io.Writer{w}
	for i, name := range names {
		scanners[i] = sought[name].Writer(io.Discard)
		_, _ = fmt.Fprintf(scanners[i], "%s\x00%s\x00", entry.Path, entry.Link)
		writers = append(writers, scanners[i])
	}
	if err := content(io.MultiWriter(writers...)); err != nil {
		return err
	}
	for i, scanner := range scanners {
		_ = scanner.Close()
		if scanner.Found() {
			return &leakError{path: entry.Path, secret: names[i]}
		}
	}
	return nil
}

// findLeakInImage looks for the job's secrets in what a build has added to its
// bases, and deletes each blob that holds one.
func (e *execution) findLeakInImage(step *job.Step, image *job.Image) (failure *job.Failure, err error) {
	sought := e.sought()
	if len(sought) == 0 {
		return nil, nil
	}
	inherited, err := e.layersOf(step.Build.Bases)
	if err != nil {
		return nil, err
	}
	short := e.shortSecrets()
	for _, blob := range image.Blobs {
		if inherited[blob.Digest] {
			continue
		}
		content := func(w io.Writer) error { return e.copyUnpacked(w, blob.Digest) }
		content = short.watch(fmt.Sprintf("the image of step %q", step.Name), "", content)
		err := copyUnlessLeaked(io.Discard, archive.Entry{}, content, sought)
		if leak, leaked := errors.AsType[*leakError](err); leaked {
			failure = &job.Failure{
				Message: fmt.Sprintf("the image of step %q holds the value of the secret %s", step.Name, leak.secret),
				Fix:     "read it with RUN --mount=type=secret, and write it to no file",
			}
			err = e.Blobs.Delete(blob.Digest)
		}
		if err != nil {
			return failure, err
		}
	}
	return failure, nil
}

func (e *execution) layersOf(bases []job.Base) (map[digest.Digest]bool, error) {
	layers := map[digest.Digest]bool{}
	for _, base := range bases {
		manifest, _, err := images.ReadManifest(e.Blobs, base.Image)
		if err != nil {
			return nil, err
		}
		for _, layer := range manifest.Layers {
			layers[layer.Digest] = true
		}
	}
	return layers, nil
}

func (e *execution) copyUnpacked(w io.Writer, blob digest.Digest) error {
	stored, err := e.Blobs.Reader(blob)
	if err != nil {
		return err
	}
	defer stored.Close()
	plain, err := compression.DecompressStream(stored)
	if err != nil {
		return err
	}
	defer plain.Close()
	_, err = io.Copy(w, plain)
	return err
}

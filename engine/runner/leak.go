package runner

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// leakError says that an artifact or an image holds a secret. Masking would corrupt either, so the job fails.
type leakError struct {
	subject, secret string
}

func (e *leakError) Error() string {
	return fmt.Sprintf("%s holds the value of the secret %s", e.subject, e.secret)
}

// leakFinder looks for a job's secrets in the files that it hands on.
type leakFinder struct {
	// sought holds, by the name of each secret, the patterns that prove a leak.
	sought map[string]*secret.Patterns
	// short holds the secrets that are too short to prove a leak, such as "admin", and have not been found yet. A file
	// may hold one by chance, so a match gives only a warning.
	short map[string]*secret.Patterns
	warn  func(message string)
}

func (a *attempt) newLeakFinder() *leakFinder {
	f := &leakFinder{sought: map[string]*secret.Patterns{}, short: map[string]*secret.Patterns{}, warn: a.Warn}
	for _, name := range sandbox.SecretNames(a.spec.Steps...) {
		value := a.job.Secrets[name]
		f.sought[name] = secret.ForFiles([]string{value})
		if secret.IsShort(value) {
			f.short[name] = secret.ForLogs([]string{value})
		}
	}
	return f
}

// copy writes an entry's content to w, and searches that content, the entry's path and its link. It returns a
// *leakError if it finds a secret. The subject names the entry in messages.
func (f *leakFinder) copy(w io.Writer, subject string, entry archive.Entry, content copyFunc) error {
	sought := newScanners(f.sought, entry)
	short := newScanners(f.short, entry)
	if err := content(io.MultiWriter(w, sought, short)); err != nil {
		return err
	}

	for _, name := range short.finish() {
		delete(f.short, name)
		f.warn(fmt.Sprintf("%s holds the value of the secret %s; as that is under %d characters, "+
			"this may be chance, and the job does not fail for it", subject, name, secret.MinLengthInFiles))
	}
	found := sought.finish()
	if len(found) > 0 {
		return &leakError{subject: subject, secret: found[0]}
	}
	return nil
}

// scanners searches one stream for several secrets, which are its keys.
type scanners map[string]*secret.Writer

// newScanners returns scanners that have already searched an entry's path and link.
func newScanners(patterns map[string]*secret.Patterns, entry archive.Entry) scanners {
	all := scanners{}
	for name, pattern := range patterns {
		all[name] = pattern.Writer(io.Discard)
		_, _ = fmt.Fprintf(all[name], "%s\x00%s\x00", entry.Path, entry.Link)
	}
	return all
}

func (s scanners) Write(p []byte) (int, error) {
	for _, scanner := range s {
		if _, err := scanner.Write(p); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// finish ends the stream, and returns the sorted names of the secrets that were found.
func (s scanners) finish() []string {
	var found []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		_ = s[name].Close()
		if s[name].Found() {
			found = append(found, name)
		}
	}
	return found
}

// findLeakInImage looks for the job's secrets in what a build has added to its base images, and deletes each blob that
// holds one.
func (s *step) findLeakInImage(image *job.Image) (*job.Failure, error) {
	blobs := s.attempt.job.Blobs
	leaks := s.attempt.newLeakFinder()
	if len(leaks.sought) == 0 {
		return nil, nil
	}
	var bases []digest.Digest
	for _, base := range s.spec.Build.Bases {
		bases = append(bases, base.Image)
	}
	inherited, err := images.LayerSet(blobs, bases)
	if err != nil {
		return nil, err
	}

	var failure *job.Failure
	subject := fmt.Sprintf("the image of step %q", s.spec.Name)
	for _, blob := range image.Blobs {
		if inherited[blob.Digest] {
			continue
		}
		content := func(w io.Writer) error { return images.CopyDecompressed(w, blobs, blob.Digest) }
		err := leaks.copy(io.Discard, subject, archive.Entry{}, content)
		if leak, ok := errors.AsType[*leakError](err); ok {
			failure = &job.Failure{
				Message: leak.Error(),
				Fix:     "read it with RUN --mount=type=secret, and write it to no file",
			}
			err = blobs.Delete(blob.Digest)
		}
		if err != nil {
			return failure, err
		}
	}
	return failure, nil
}

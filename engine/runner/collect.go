package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// copyFunc writes the content of a file. It can be called only once.
type copyFunc func(io.Writer) error

// collect stores the job's reports, and also its artifacts if it has passed.
func (a *attempt) collect(ctx context.Context) error {
	wantsArtifacts := len(a.spec.Artifacts) > 0 && !a.hasFailed()
	if len(a.spec.Reports) == 0 && !wantsArtifacts {
		return nil
	}
	files, err := a.sandbox.Files(ctx)
	if err != nil {
		return err
	}
	if err := a.collectReports(ctx, files); err != nil {
		return err
	}
	if !wantsArtifacts {
		return nil
	}
	return a.collectArtifacts(ctx, files)
}

// collectArtifacts stores the job's artifacts. The job fails if a glob matches nothing, or a file holds a secret.
func (a *attempt) collectArtifacts(ctx context.Context, files sandbox.Filesystem) error {
	a.events.waiting("saving artifacts", false)
	found, err := selectFiles(ctx, files, a.spec.Artifacts)
	if err != nil {
		return err
	}
	if len(found.unmatched) > 0 {
		pattern := found.unmatched[0]
		a.Fail(job.Failure{
			Message: fmt.Sprintf("the artifact %q matches nothing", pattern),
			Fix: "its path starts at /workspace whatever the workdir is, " +
				"follows no link, and cannot lie in a cache",
			Artifact: pattern,
		})
		return nil
	}
	for _, name := range found.special {
		a.Warn(fmt.Sprintf("%s is a socket, pipe or device, and is left out of the artifacts", name))
	}

	leaks := a.newLeakFinder()
	add := func(out *bundle.Writer, entry archive.Entry, content copyFunc) error {
		subject := "the artifact " + entry.Path
		return out.Add(entry, func(w io.Writer) error { return leaks.copy(w, subject, entry, content) })
	}
	a.outcome.Result.Artifacts, err = a.pack(ctx, files, found.entries, add)
	if leak, ok := errors.AsType[*leakError](err); ok {
		a.Fail(job.Failure{
			Message: leak.Error(),
			Fix:     "artifacts are stored and handed on; give the job that needs the value the secret itself",
		})
		return nil
	}
	return err
}

// collectReports stores the job's reports. They are masked like logs, since test runners copy output into them.
func (a *attempt) collectReports(ctx context.Context, files sandbox.Filesystem) error {
	entries, err := a.findReports(ctx, files)
	if err != nil || len(entries) == 0 {
		return err
	}
	// A tar header states a file's size, which is known only after masking. So each report is first masked into a
	// temporary file.
	spool, err := a.job.Blobs.Temp()
	if err != nil {
		return err
	}
	defer spool.Close()

	inNames := secret.ForFiles(slices.Collect(maps.Values(a.job.Secrets)))
	add := func(out *bundle.Writer, entry archive.Entry, content copyFunc) error {
		spooled := io.NewOffsetWriter(spool, 0)
		masked := a.job.Masked.Writer(spooled)
		copyErr := content(masked)
		closeErr := masked.Close()
		if err := errors.Join(copyErr, closeErr); err != nil {
			return err
		}

		entry.Path = inNames.Mask(entry.Path)
		entry.Link = inNames.Mask(entry.Link)
		entry.Size, _ = spooled.Seek(0, io.SeekCurrent)
		return out.Add(entry, func(w io.Writer) error {
			_, err := io.Copy(w, io.NewSectionReader(spool, 0, entry.Size))
			return err
		})
	}
	a.outcome.Result.Reports, err = a.pack(ctx, files, entries, add)
	return err
}

// findReports returns the files of all reports in the order of their paths, each with the kinds of report it is in.
func (a *attempt) findReports(ctx context.Context, files sandbox.Filesystem) ([]archive.Entry, error) {
	// Do not warn of a missing report if a failure has skipped steps, as one of those may be the step that writes it.
	anySkipped := slices.ContainsFunc(a.outcome.Result.Steps, func(step job.StepResult) bool {
		return step.Status == job.Skipped
	})
	mayBeMissing := a.hasFailed() && anySkipped

	byPath := map[string]archive.Entry{}
	for _, report := range a.spec.Reports {
		a.events.waiting("saving reports", false)
		found, err := selectFiles(ctx, files, report.Globs)
		if err != nil {
			return nil, err
		}
		if !mayBeMissing {
			for _, pattern := range found.unmatched {
				a.Warn(fmt.Sprintf("the %s report %q matches nothing", report.Kind, pattern))
			}
		}
		for _, entry := range found.entries {
			if !entry.Mode.IsDir() {
				entry.Kinds = slices.Concat(byPath[entry.Path].Kinds, []string{report.Kind})
			}
			byPath[entry.Path] = entry
		}
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b archive.Entry) int {
		return cmp.Compare(a.Path, b.Path)
	}), nil
}

// pack makes a bundle in the store. It calls add for each entry in turn, which must read the entry's content.
func (a *attempt) pack(
	ctx context.Context,
	files sandbox.Filesystem,
	entries []archive.Entry,
	add func(*bundle.Writer, archive.Entry, copyFunc) error,
) (*job.Bundle, error) {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	out, err := bundle.NewWriter(a.job.Blobs)
	if err != nil {
		return nil, err
	}
	defer out.Close()

	reader := readAhead(ctx, files, entries)
	for _, entry := range entries {
		content := func(w io.Writer) error { return reader.copyNext(w, entry) }
		if err := add(out, entry, content); err != nil {
			return nil, err
		}
	}
	return out.Commit()
}

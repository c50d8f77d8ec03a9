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
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

func (e *execution) collectArtifacts(ctx context.Context) error {
	if len(e.Spec.Artifacts) == 0 {
		return nil
	}
	e.waiting(e.Spec, "saving artifacts", false)
	found, err := selectFiles(ctx, e.left(), e.Spec.Artifacts)
	if err != nil {
		return err
	}
	if len(found.unmatched) > 0 {
		e.fail(job.Failure{
			Message:  fmt.Sprintf("the artifact %q matches nothing", found.unmatched[0]),
			Fix:      "its path starts at /workspace whatever the workdir is, follows no link, and cannot lie in a cache",
			Artifact: found.unmatched[0],
		})
		return nil
	}
	for _, name := range found.special {
		e.warn(fmt.Sprintf("%s is a socket, pipe or device, and is left out of the artifacts", name))
	}

	sought := e.sought()
	short := e.shortSecrets()
	e.outcome.Result.Artifacts, err = e.pack(ctx, found.entries,
		func(out *bundle.Writer, entry archive.Entry, content func(io.Writer) error) error {
			content = short.watch("the artifact "+entry.Path, entry.Path+"\x00"+entry.Link, content)
			return out.Add(entry, func(w io.Writer) error { return copyUnlessLeaked(w, entry, content, sought) })
		})
	if leak, leaked := errors.AsType[*leakError](err); leaked {
		e.fail(job.Failure{
			Message: leak.Error(),
			Fix:     "artifacts are stored and handed on; give the job that needs the value the secret itself",
		})
		return nil
	}
	return err
}

// collectReports masks them like logs, since test runners copy output into them.
func (e *execution) collectReports(ctx context.Context) error {
	byPath := map[string]archive.Entry{}
	for _, report := range e.Spec.Reports {
		e.waiting(e.Spec, "saving reports", false)
		found, err := selectFiles(ctx, e.left(), report.Globs)
		if err != nil {
			return err
		}
		for _, pattern := range found.unmatched {
			// The step that writes it may not have run.
			if e.outcome.Status != job.Passed && slices.ContainsFunc(e.outcome.Result.Steps,
				func(s job.StepResult) bool { return s.Status == job.Skipped }) {
				break
			}
			e.warn(fmt.Sprintf("the %s report %q matches nothing", report.Kind, pattern))
		}
		for _, entry := range found.entries {
			if !entry.Mode.IsDir() {
				entry.Kinds = append(byPath[entry.Path].Kinds, report.Kind) //nolint:gocritic // It replaces that entry.
			}
			byPath[entry.Path] = entry
		}
	}
	if len(byPath) == 0 {
		return nil
	}
	// A tar header states the size, which is known only after masking.
	spool, err := e.Blobs.Temp()
	if err != nil {
		return err
	}
	defer spool.Close()
	inNames := secret.Sought(slices.Collect(maps.Values(e.Secrets)))
	entries := slices.SortedFunc(maps.Values(byPath),
		func(a, b archive.Entry) int { return cmp.Compare(a.Path, b.Path) })
	e.outcome.Result.Reports, err = e.pack(ctx, entries,
		func(out *bundle.Writer, entry archive.Entry, content func(io.Writer) error) error {
			rewritten := io.NewOffsetWriter(spool, 0)
			masked := e.masked.Writer(rewritten)
			if err := errors.Join(content(masked), masked.Close()); err != nil {
				return err
			}
			entry.Path, entry.Link = inNames.Mask(entry.Path), inNames.Mask(entry.Link)
			entry.Size, _ = rewritten.Seek(0, io.SeekCurrent)
			return out.Add(entry, func(w io.Writer) error {
				_, err := io.Copy(w, io.NewSectionReader(spool, 0, entry.Size))
				return err
			})
		})
	return err
}

// pack makes a bundle by calling add with each entry and a way to read it.
func (e *execution) pack(
	ctx context.Context,
	entries []archive.Entry,
	add func(*bundle.Writer, archive.Entry, func(io.Writer) error) error,
) (*job.Bundle, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out, err := bundle.NewWriter(e.Blobs)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	in := readContents(ctx, e.left(), entries)
	for _, entry := range entries {
		if err := add(out, entry, func(w io.Writer) error { return in.copyNext(w, entry) }); err != nil {
			return nil, err
		}
	}
	return out.Commit()
}

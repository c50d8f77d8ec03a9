package results

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ingot-ci/ingot/internal/evidence/junit"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/blobs"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// maxShownFailures is the most failed tests that Tests describes. It counts all.
const maxShownFailures = 100

// Tests sums up the JUnit reports of a job.
func (s *Service) Tests(ctx context.Context, caller *auth.Caller, ref api.JobRef) (api.Tests, error) {
	project, result, err := s.resultFor(ctx, caller, ref)
	if err != nil {
		return api.Tests{}, err
	}
	summary, problem, err := s.readReports(ctx, project, result.Reports)
	if errors.Is(err, blobs.ErrMissing) {
		return api.Tests{Problem: "the reports have expired"}, nil
	}
	if err != nil {
		return api.Tests{}, err
	}

	tests := api.Tests{Total: summary.Tests, Failed: summary.Failed, Skipped: summary.Skipped, Problem: problem}
	for _, failure := range summary.Failures {
		tests.Failures = append(tests.Failures, api.FailedTest(failure))
	}
	return tests, nil
}

// readReports reads the JUnit files of a bundle, which may be nil.
// problem says why the summary is incomplete, if it is.
func (s *Service) readReports(
	ctx context.Context, project string, reports *job.Bundle,
) (summary junit.Summary, problem string, err error) {
	isJUnit := map[string]bool{}
	err = s.walkListing(ctx, project, reports, func(entry archive.Entry) {
		if slices.Contains(entry.Kinds, string(pipeline.ReportJUnit)) {
			isJUnit[entry.Path] = true
		}
	})
	if err != nil {
		return summary, "", err
	}
	junit.KeepReports(isJUnit)
	if len(isJUnit) == 0 {
		return summary, "", nil
	}

	// The limit is for all files together.
	limited := &io.LimitedReader{N: maxReadBytes}
	err = s.walkArchive(ctx, project, reports, func(name string, content io.Reader) bool {
		if !isJUnit[name] {
			return true
		}
		limited.R = content
		readErr := summary.Read(limited, maxShownFailures)
		if limited.N == 0 {
			problem = fmt.Sprintf("only the first %d MiB of the reports are read", maxReadBytes>>20)
			return false
		}
		if readErr != nil && problem == "" {
			problem = fmt.Sprintf("%s cannot be read as JUnit XML: %v", name, readErr)
		}
		return true
	})
	return summary, problem, err
}

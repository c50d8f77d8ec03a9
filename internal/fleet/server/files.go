package server

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence/junit"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

const (
	filesPerPage = 500
	shownTests   = 100
	// maxRead bounds a listing, and the reports of one job together.
	maxRead = 256 << 20
)

// resultFor is empty until a job has ended.
func (s *Server) resultFor(
	ctx context.Context,
	b *bearer,
	ref api.JobRef,
) (project string, result job.Result, err error) {
	run, course, err := s.courseFor(ctx, b, ref)
	if course.End != nil {
		result = course.End.Outcome.Result
	}
	return run.Project, result, err
}

func bundleOf(result job.Result, reports bool) (bundle *job.Bundle, kind string) {
	if reports {
		return result.Reports, "reports"
	}
	return result.Artifacts, "artifacts"
}

func unreadable(what string) error {
	return unable("the %s of the job's files is malformed or too large; download them as a whole", what)
}

// eachFile streams a listing, without its folders.
func (s *Server) eachFile(ctx context.Context, project string, bundle *job.Bundle, visit func(archive.Entry)) error {
	if bundle == nil {
		return nil
	}
	file, err := s.openBlob(ctx, project, bundle.Listing.Digest)
	if err != nil {
		return err
	}
	defer file.Close()
	listing := json.NewDecoder(io.LimitReader(file, maxRead))
	for _, err = listing.Token(); err == nil && listing.More(); {
		var entry archive.Entry
		err = listing.Decode(&entry)
		if err == nil && !entry.Mode.IsDir() {
			visit(entry)
		}
	}
	if err != nil {
		return unreadable("listing")
	}
	return nil
}

// eachContent passes on the files of an archive until visit is false. It seeks past what is not read.
func (s *Server) eachContent(
	ctx context.Context,
	project string,
	bundle *job.Bundle,
	visit func(name string, content io.Reader) bool,
) error {
	file, err := s.openBlob(ctx, project, bundle.Archive.Digest)
	if err != nil {
		return err
	}
	defer file.Close()
	for files := tar.NewReader(file); ctx.Err() == nil; {
		switch header, err := files.Next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return unreadable("archive")
		case header.Typeflag == tar.TypeReg && !visit(path.Clean(header.Name), files):
			return nil
		}
	}
	return ctx.Err()
}

func (s *Server) listFiles(ctx context.Context, b *bearer, filter api.FileFilter) (list api.FileList, err error) {
	project, result, err := s.resultFor(ctx, b, filter.JobRef)
	if err != nil {
		return list, err
	}
	list.Files = []api.File{}
	bundle, _ := bundleOf(result, filter.Reports)
	err = s.eachFile(ctx, project, bundle, func(entry archive.Entry) {
		if list.Total >= filter.Skip && len(list.Files) < filesPerPage {
			list.Files = append(list.Files, api.File{
				Path:   entry.Path,
				Size:   entry.Size,
				Digest: entry.Digest,
				Link:   entry.Link,
				Kinds:  entry.Kinds,
			})
		}
		list.Total = list.Total + 1
		list.Bytes = list.Bytes + entry.Size
	})
	list.Expired = errors.Is(err, errNoBlob)
	if list.Expired {
		err = nil
	}
	return list, err
}

func (s *Server) downloadFile(w http.ResponseWriter, r *http.Request, b *bearer) error {
	ctx := r.Context()
	ref := jobOf(r)
	name := r.URL.Query().Get("path")
	reports := r.URL.Query().Get("reports") == "true"
	project, result, err := s.resultFor(ctx, b, ref)
	if err != nil {
		return err
	}
	bundle, kind := bundleOf(result, reports)
	if bundle == nil {
		return refuse(connect.CodeNotFound, "job %s has no %s", ref.Job, kind)
	} else if name == "" {
		return s.sendBlob(ctx, w, project, bundle.Archive.Digest, ref.Job+"-"+kind+".tar")
	}
	var listed digest.Digest
	if err := s.eachFile(ctx, project, bundle, func(entry archive.Entry) {
		if entry.Path == name && entry.Mode.IsRegular() {
			listed = entry.Digest
		}
	}); err != nil {
		return expired(err)
	}
	return attach(w, path.Base(name), func(w io.Writer) error {
		failure := refuse(connect.CodeNotFound, "the %s of job %s have no file %.200q", kind, ref.Job, name)
		if listed == "" {
			return failure
		}
		err := s.eachContent(ctx, project, bundle, func(found string, content io.Reader) bool {
			if found != name {
				return true
			}
			var sent digest.Digest
			sent, failure = digest.FromReader(io.TeeReader(content, w))
			if failure == nil && sent != listed {
				failure = unreadable("archive")
			}
			return false
		})
		return cmp.Or(err, failure)
	})
}

func (s *Server) getTests(ctx context.Context, b *bearer, ref api.JobRef) (tests api.Tests, err error) {
	project, result, err := s.resultFor(ctx, b, ref)
	if err != nil {
		return tests, err
	}
	isJUnit := map[string]bool{}
	err = s.eachFile(ctx, project, result.Reports, func(entry archive.Entry) {
		if slices.Contains(entry.Kinds, string(pipeline.ReportJUnit)) {
			isJUnit[entry.Path] = true
		}
	})
	junit.KeepReports(isJUnit)
	var summary junit.Summary
	if limited := (&io.LimitedReader{N: maxRead}); err == nil && len(isJUnit) > 0 {
		err = s.eachContent(ctx, project, result.Reports, func(name string, content io.Reader) bool {
			if !isJUnit[name] {
				return true
			}
			limited.R = content
			if err := summary.Read(limited, shownTests); limited.N == 0 {
				tests.Problem = fmt.Sprintf("only the first %d MiB of the reports are read", maxRead>>20)
			} else if err != nil && tests.Problem == "" {
				tests.Problem = fmt.Sprintf("%s cannot be read as JUnit XML: %v", name, err)
			}
			return limited.N > 0
		})
	}
	if errors.Is(err, errNoBlob) {
		tests.Problem = "the reports have expired"
		err = nil
	}
	tests.Total = summary.Tests
	tests.Failed = summary.Failed
	tests.Skipped = summary.Skipped
	for _, failure := range summary.Failures {
		tests.Failures = append(tests.Failures, api.FailedTest(failure))
	}
	return tests, err
}

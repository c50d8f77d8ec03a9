package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/api"
	"github.com/ingot-ci/ingot/internal/database"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// rerun repeats the jobs that did not pass, and all that follow them, on the same files, vars and images.
func (s *Server) rerun(ctx context.Context, b *bearer, request api.RerunRequest) (accepted api.Accepted, err error) {
	earlier, err := s.runFor(ctx, b, request.Run)
	if err != nil {
		return accepted, err
	} else if earlier.Status == api.Running || earlier.Status == job.Passed {
		return accepted, refuse(connect.CodeFailedPrecondition, "run %s has the status %s, so there is nothing to rerun", earlier.ID, earlier.Status)
	}
	dossier, err := s.db.Dossier(ctx, earlier.ID)
	if err != nil {
		return accepted, err
	}
	ends, err := s.db.EndedJobs(ctx, earlier.ID)
	if err != nil {
		return accepted, err
	}
	dossier.Run, dossier.Plan.Nonce, dossier.Plan.Origin = newRun(b, earlier.Project, earlier.Scope), request.Nonce, cmp.Or(dossier.Plan.Origin, earlier.ID)
	found, err := bind(dossier.Run, &dossier.Plan)
	if err != nil {
		return accepted, err
	}
	carried, blobs := carry(found.jobs, ends, earlier.ID), dossier.Plan.Blobs()
	for _, end := range carried {
		blobs = append(blobs, api.BlobsOf(&end.Outcome)...)
	}
	if missing, err := s.db.MissingBlobs(ctx, earlier.Project, blobs); err != nil {
		return accepted, err
	} else if len(missing) > 0 {
		return accepted, refuse(connect.CodeFailedPrecondition, "the files of run %s have expired; start a new run", earlier.ID)
	}
	if err := s.checkSigners(ctx, earlier.Project, carried); err != nil {
		return accepted, err
	}
	return s.accept(ctx, b, "rerun "+earlier.ID+" as", dossier, carried)
}

// carry returns the outcomes that stand in a rerun. A job that its condition skipped holds up no other.
func carry(jobs []*pipeline.Job, ends []api.Completion, run string) (carried []api.Completion) {
	outcomes, stands := map[string]job.Outcome{}, map[string]bool{}
	for _, end := range ends {
		outcomes[end.Outcome.Name] = end.Outcome
	}
	for _, j := range jobs {
		outcome := outcomes[j.Name]
		passed := outcome.Status == job.Passed || outcome.Allowed
		stands[j.Name] = (passed || outcome.Status == job.Skipped) && !slices.ContainsFunc(j.Needs, func(need pipeline.Need) bool { return !stands[need.Job] })
		if passed && stands[j.Name] {
			outcome.Cached, outcome.Duration, outcome.Pushed, outcome.Since, outcome.Why = true, 0, nil, "", []string{"it stands from run " + run}
			for i, step := range outcome.Result.Steps {
				outcome.Result.Steps[i].Cached = step.Status == job.Passed
			}
			carried = append(carried, api.Completion{Outcome: outcome})
		}
	}
	return carried
}

// checkSigners refuses to build on the work of an agent that has been revoked. To repeat that unasked could repeat its side effects.
func (s *Server) checkSigners(ctx context.Context, project string, carried []api.Completion) error {
	checked := map[digest.Digest]bool{}
	for _, end := range carried {
		for _, blob := range end.Outcome.Result.Evidence {
			if checked[blob.Digest] {
				continue
			}
			checked[blob.Digest] = true
			err := s.copyBlob(ctx, project, blob.Digest, func(content io.Reader, _ int64) error {
				data, err := io.ReadAll(io.LimitReader(content, evidence.MaxBundle))
				if envelope, malformed := evidence.ParseEnvelope(data); err == nil && malformed == nil {
					_, err = s.db.Key(ctx, printable(envelope.Claimed()))
				}
				return err
			})
			if errors.Is(err, database.ErrNotFound) {
				return refuse(connect.CodeFailedPrecondition, "job %s is the work of an agent that has since been revoked; start a new run", end.Outcome.Name)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

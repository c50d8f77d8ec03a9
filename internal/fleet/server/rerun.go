package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// rerun repeats the jobs that did not pass, and all that follow them, on the same files, vars and images.
func (s *Server) rerun(ctx context.Context, b *bearer, request api.RerunRequest) (accepted api.Accepted, err error) {
	earlier, err := s.runFor(ctx, b, request.Run)
	if err != nil {
		return accepted, err
	}
	repeatsAll := earlier.Status == job.Passed && (request.NoCache || request.Cold)
	if request.Job == "" && !repeatsAll && (earlier.Status == record.Running || earlier.Status == job.Passed) {
		return accepted, unable("run %s has the status %s, so there is nothing to rerun", earlier.ID, earlier.Status)
	}
	dossier, err := s.db.Runs().WithPlan(ctx, earlier.ID)
	if err != nil {
		return accepted, err
	}
	dossier.Plan.NoCache = dossier.Plan.NoCache || request.NoCache
	dossier.Plan.Cold = dossier.Plan.Cold || request.Cold
	if len(dossier.Plan.JobNames) == 0 {
		return s.relaunch(ctx, b, dossier, request.Nonce)
	}
	dossier.Plan.Origin = cmp.Or(dossier.Plan.Origin, earlier.ID)
	if request.Job != "" {
		dossier.Plan.Forced = true
		return s.runAlone(ctx, b, "manual job", request.Nonce, dossier, []string{request.Job})
	}
	var ends []record.JobEnd
	if !repeatsAll {
		ends, err = s.db.Jobs().Ends(ctx, earlier.ID)
		if err != nil {
			return accepted, err
		}
	}
	dossier.Plan.Nonce = request.Nonce
	dossier.Run, err = s.repeat(ctx, b, earlier, "rerun")
	if err != nil {
		return accepted, err
	}
	found, err := bindAgain(&dossier)
	if err != nil {
		return accepted, err
	}
	return s.acceptRepeat(ctx, b, "rerun "+earlier.ID+" as", dossier, found, carry(found.jobs, ends, earlier.ID))
}

// relaunch reads again a commit that could not be read, as a submodule's host may be back.
func (s *Server) relaunch(
	ctx context.Context,
	b *bearer,
	d record.PlannedRun,
	nonce string,
) (accepted api.Accepted, err error) {
	c, err := s.connection(ctx, d.Run.Project)
	err = cmp.Or(err, checkNonce(nonce))
	if err != nil {
		return accepted, err
	}
	l := &launch{
		Server:     s,
		connection: c,
		cause:      *d.Plan.Cause,
		nonce:      cmp.Or(nonce, newID()),
		by:         b.actor(),
		lastTry:    true,
		origin:     cmp.Or(d.Plan.Origin, d.Run.ID),
	}
	l.noCache = d.Plan.NoCache
	l.cold = d.Plan.Cold
	l.cause.Ref = d.Plan.Ref
	l.cause.Commit = d.Run.Commit.SHA
	accepted, err = l.start(ctx)
	if err == nil && accepted.Run == "" {
		err = errors.New("the commit's pipeline asks for no run")
	}
	return accepted, outward(err)
}

// repeat returns a new run of the same commit. Whoever repeats a fork's has approved it.
func (s *Server) repeat(ctx context.Context, b *bearer, earlier record.Run, purpose string) (record.Run, error) {
	run, err := s.newRun(ctx, b.actor(), earlier.Project, earlier.Scope)
	run.Parameters = earlier.Parameters
	run.Event = earlier.Event
	run.Commit = earlier.Commit
	run.Repeats = earlier.ID
	run.Purpose = purpose
	if run.Scope == string(cache.Fork) {
		run.ApprovedBy = b.name()
	}
	return run, err
}

func bindAgain(d *record.PlannedRun) (bound, error) {
	found, err := bind(d.Run, &d.Plan)
	if mistakes := errorsOf(found.problems); err == nil && len(mistakes) > 0 {
		err = unable("%s: %s", mistakes[0].Position, mistakes[0].Message)
	}
	return found, err
}

// acceptRepeat stores a run with the jobs that have ended before it begins.
func (s *Server) acceptRepeat(
	ctx context.Context,
	b *bearer,
	action string,
	d record.PlannedRun,
	found bound,
	carried []record.JobEnd,
) (accepted api.Accepted, err error) {
	if missing, err := s.db.Blobs().Missing(ctx, d.Run.Project, blobsOf(d, carried)); err != nil {
		return accepted, err
	} else if len(missing) > 0 {
		return accepted, unable("the files of run %s have expired; start a new run", d.Run.Repeats)
	}
	if err := cmp.Or(setJobs(&d.Plan, found.jobs), s.checkSigners(ctx, d.Run.Project, carried)); err != nil {
		return accepted, err
	}
	return s.accept(ctx, b.actor(), action, d, func(tx database.Tx) (err error) {
		for _, end := range carried {
			node := record.Node{Name: end.Outcome.Name}
			err = cmp.Or(err, tx.Jobs().RecordEnd(ctx, record.RunLease{Run: d.Run.ID}, end),
				s.herald(&d).jobEnded(ctx, tx, node, end, false))
		}
		return err
	})
}

// blobsOf returns all that it takes to build on some jobs of a run.
func blobsOf(d record.PlannedRun, ends []record.JobEnd) []digest.Digest {
	// A fork's commit is stored only once it is approved.
	blobs := slices.DeleteFunc(new(convert.ToAPISubmission(d.Plan.Submission)).Blobs(), func(blob digest.Digest) bool { return blob == "" })
	for _, end := range ends {
		blobs = append(blobs, api.BlobsOf(&end.Outcome)...)
	}
	return blobs
}

// carry returns the outcomes that stand in a rerun. A job that its condition skipped holds up no other.
func carry(jobs []*pipeline.Job, ends []record.JobEnd, run string) (carried []record.JobEnd) {
	ended := byName(ends)
	stands := map[string]bool{}
	for _, j := range jobs {
		outcome := ended[j.Name].Outcome
		passed := outcome.Status == job.Passed || outcome.Allowed
		stands[j.Name] = (passed || outcome.Status == job.Skipped) &&
			!slices.ContainsFunc(j.Needs, func(need pipeline.Need) bool { return !stands[need.Job] })
		if passed && stands[j.Name] {
			carried = append(carried, standing(outcome, run))
		}
	}
	return carried
}

func standing(outcome job.Outcome, run string) record.JobEnd {
	outcome.Cached = true
	outcome.Duration = 0
	outcome.Pushed = nil
	outcome.Since = ""
	outcome.Why = []string{"it stands from run " + run}
	for i, step := range outcome.Result.Steps {
		outcome.Result.Steps[i].Cached = step.Status == job.Passed
	}
	return record.JobEnd{Completion: record.Completion{Outcome: outcome}}
}

// checkSigners refuses to build on the work of an agent that has been revoked. To repeat that unasked could repeat its side effects.
func (s *Server) checkSigners(ctx context.Context, project string, carried []record.JobEnd) error {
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
					_, err = s.db.Agents().ByTrustedKey(ctx, printable(envelope.Claimed()))
				}
				return err
			})
			if errors.Is(err, database.ErrNotFound) {
				return unable("job %s is the work of an agent that has since been revoked; start a new run",
					end.Outcome.Name)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/api"
	"github.com/ingot-ci/ingot/internal/database"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

func unable(format string, args ...any) error {
	return refuse(connect.CodeFailedPrecondition, format, args...)
}

// deploy promotes or rolls back. The new run goes through the environment's gate like any other.
func (s *Server) deploy(ctx context.Context, b *bearer, request api.DeployRequest) (accepted api.Accepted, err error) {
	if request.Run != "" {
		run, err := s.runFor(ctx, b, request.Run)
		if err != nil {
			return accepted, err
		}
		request.Project = run.Project
	}
	project, err := b.project(request.Project)
	if err = cmp.Or(err, checkName("an environment", request.Environment), checkName("an environment", cmp.Or(request.From, "none"))); err != nil {
		return accepted, err
	}
	id, err := s.releaseFor(ctx, project, request)
	if err != nil {
		return accepted, err
	}
	dossier, err := s.db.Dossier(ctx, id)
	if err != nil {
		return accepted, lacks(err, "run %s has expired", id)
	}
	earlier, err := s.deployedBy(ctx, id, request.Environment)
	purpose, names := "rollback", []string(nil)
	for _, d := range earlier {
		names = append(names, d.Job)
	}
	if len(names) == 0 && err == nil {
		purpose = "promotion"
		names, err = jobsFor(dossier, request.Environment)
	}
	if err != nil {
		return accepted, err
	}
	// It is meant to follow newer runs, so it takes a turn of its own.
	dossier.Plan.Origin = ""
	return s.runAlone(ctx, b, purpose, request.Nonce, dossier, names)
}

// releaseFor returns the run that a request means.
func (s *Server) releaseFor(ctx context.Context, project string, request api.DeployRequest) (string, error) {
	if request.Run != "" {
		return request.Run, nil
	}
	environment := cmp.Or(request.From, request.Environment)
	passed, err := s.db.Deployed(ctx, project, environment, 200)
	if err != nil {
		return "", err
	} else if len(passed) == 0 {
		return "", unable("nothing has been deployed to %s of %s", environment, project)
	} else if request.From != "" {
		return passed[0].Run, nil
	}
	// After a deployment that broke off, the way back is to the last that was whole.
	broken, err := s.db.LastBroken(ctx, project, environment)
	if err != nil && !errors.Is(err, database.ErrNotFound) {
		return "", err
	}
	isBroken := broken.Finished.After(passed[0].Finished)
	for _, d := range passed {
		isSame := func(other api.Deployment) bool {
			return other.Run == passed[0].Run && other.Job == d.Job && other.Commit.SHA == d.Commit.SHA && slices.Equal(other.Cargo, d.Cargo)
		}
		if isBroken && d.Run != broken.Run || !isBroken && !slices.ContainsFunc(passed, isSame) {
			return d.Run, nil
		}
	}
	return "", unable("%s has had no other release to go back to", environment)
}

// jobsFor returns those of a run's pipeline that deploy to an environment. A manual one counts only where there is no other.
func jobsFor(d database.Dossier, environment string) ([]string, error) {
	d.Plan.Jobs = nil
	found, err := bindAgain(&d)
	if err != nil {
		return nil, err
	}
	var usual, manual []string
	groups := map[string]bool{}
	for _, j := range found.jobs {
		if j.Environment == environment && j.Manual {
			manual, groups[j.Group] = append(manual, j.Name), true
		} else if j.Environment == environment {
			usual = append(usual, j.Name)
		}
	}
	switch {
	case len(usual) > 0:
		return usual, nil
	case len(groups) > 1:
		return nil, unable("run %s has several manual jobs for %s; name one with `ingot rerun %[1]s --job %[3]s`", d.Run.ID, environment, manual[0])
	case len(manual) == 0:
		return nil, unable("the pipeline of run %s has no job for the environment %s", d.Run.ID, environment)
	}
	return manual, nil
}

// recorded returns the outcomes of a run, and where that has none, those of the runs that it repeats.
func (s *Server) recorded(ctx context.Context, run api.Run) (map[string]job.Outcome, error) {
	outcomes := map[string]job.Outcome{}
	for {
		ends, err := s.db.EndedJobs(ctx, run.ID)
		for _, end := range ends {
			if _, known := outcomes[end.Outcome.Name]; !known {
				outcomes[end.Outcome.Name] = end.Outcome
			}
		}
		if err != nil || run.Repeats == "" {
			return outcomes, err
		} else if run, err = s.db.Run(ctx, run.Repeats); errors.Is(err, database.ErrNotFound) {
			return outcomes, nil
		} else if err != nil {
			return nil, err
		}
	}
}

// runAlone starts a run that executes only some jobs of an earlier one. All that they need stands as it was recorded.
func (s *Server) runAlone(ctx context.Context, b *bearer, purpose, nonce string, d database.Dossier, names []string) (accepted api.Accepted, err error) {
	earlier := d.Run
	if earlier.Held {
		return accepted, unable("run %s waits for approval", earlier.ID)
	}
	outcomes, err := s.recorded(ctx, earlier)
	if err != nil {
		return accepted, err
	}
	d.Run, d.Plan.Nonce, d.Plan.Jobs, d.Plan.Series = repeat(b, earlier, purpose), nonce, names, ""
	found, err := bindAgain(&d)
	if err != nil {
		return accepted, err
	}
	var carried []api.Completion
	for _, j := range found.jobs {
		switch outcome := outcomes[j.Name]; {
		case slices.Contains(names, j.Name) || slices.Contains(names, j.Group):
		case outcome.Status == job.Passed || outcome.Allowed:
			// Unnamed, a manual one would be skipped.
			carried, d.Plan.Jobs = append(carried, standing(outcome, earlier.ID)), append(slices.Clip(d.Plan.Jobs), j.Name)
		case outcome.Status == job.Skipped:
			carried = append(carried, api.Completion{Outcome: outcome})
		case j.Skip == "":
			return accepted, unable("that needs job %s, which has not passed in run %s", j.Name, earlier.ID)
		}
	}
	if found, err = bindAgain(&d); err != nil {
		return accepted, err
	}
	wanted := slices.DeleteFunc(slices.Clone(found.jobs), func(j *pipeline.Job) bool { return !slices.Contains(names, j.Name) && !slices.Contains(names, j.Group) })
	if !slices.ContainsFunc(wanted, func(j *pipeline.Job) bool { return j.Skip == "" }) {
		return accepted, unable("job %s is left out of run %s: %s", wanted[0].Name, earlier.ID, wanted[0].Skip)
	}
	return s.acceptRepeat(ctx, b, fmt.Sprintf("%s of %s as", purpose, earlier.ID), d, found, carried)
}

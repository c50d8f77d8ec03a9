package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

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
	err = cmp.Or(err, checkName("an environment", request.Environment),
		checkName("an environment", cmp.Or(request.From, "none")))
	if err != nil {
		return accepted, err
	}
	past, err := s.rollouts(ctx, project, request.Environment)
	if err != nil {
		return accepted, err
	}
	id, err := s.releaseFor(ctx, project, request, past)
	if err != nil {
		return accepted, err
	}
	dossier, err := s.db.Runs().WithPlan(ctx, id)
	if err != nil {
		return accepted, lacks(err, "run %s has expired", id)
	}
	purpose := "promotion"
	earlier := rollout(nil)
	if i := slices.IndexFunc(past, func(r rollout) bool { return r[0].Release == cmp.Or(dossier.Plan.Origin, id) && r.isWhole() }); i >= 0 {
		purpose = "rollback"
		earlier = past[i]
	}
	names, err := jobsFor(dossier, request.Environment, earlier)
	if err != nil {
		return accepted, err
	}
	// It is meant to follow newer runs, so it takes a turn of its own.
	dossier.Plan.Origin = ""
	// It delivers what was built, so it does not take over a wish to build everything again.
	dossier.Plan.NoCache = false
	dossier.Plan.Cold = false
	dossier.Plan.Forced = false
	// The commit's statuses tell of its own deployment.
	dossier.Plan.ReportsStatus = dossier.Plan.ReportsStatus && purpose != "rollback"
	return s.runAlone(ctx, b, purpose, request.Nonce, dossier, names)
}

// releaseFor returns the run that a request means. past is that of the environment that it deploys to.
func (s *Server) releaseFor(
	ctx context.Context,
	project string,
	request api.DeployRequest,
	past rollouts,
) (id string, err error) {
	if request.Run != "" {
		return request.Run, nil
	} else if request.From != "" {
		past, err = s.rollouts(ctx, project, request.From)
	}
	switch environment := cmp.Or(request.From, request.Environment); {
	case err != nil:
		return "", err
	case past.current() == nil:
		return "", unable("nothing has been deployed to %s of %s", environment, project)
	case request.From != "":
		return past.current()[0].Run, nil
	case past.previous() == nil:
		return "", unable("%s has had no other release to go back to", environment)
	}
	return past.previous()[0].Run, nil
}

// jobsFor returns those of a run's pipeline that deploy to an environment. A manual one counts if it has deployed before, or where there is no other.
func jobsFor(d record.PlannedRun, environment string, earlier rollout) ([]string, error) {
	d.Plan.Jobs = nil
	found, err := bindAgain(&d)
	if err != nil {
		return nil, err
	}
	var usual, manual []string
	groups := map[string]bool{}
	for _, j := range found.jobs {
		if slices.ContainsFunc(earlier, func(was record.Deployment) bool { return was.Job == j.Name }) ||
			j.Environment == environment && !j.Manual && j.Skip == "" {
			usual = append(usual, j.Name)
		} else if j.Environment == environment && j.Manual {
			manual = append(manual, j.Name)
			groups[j.Group] = true
		}
	}
	switch {
	case len(usual) > 0:
		return usual, nil
	case len(groups) > 1:
		return nil, unable("run %s has several manual jobs for %s; name one with `ingot rerun %[1]s --job %[3]s`",
			d.Run.ID, environment, manual[0])
	case len(manual) == 0:
		return nil, unable("the pipeline of run %s has no job for the environment %s that applies to it", d.Run.ID,
			environment)
	}
	return manual, nil
}

// recorded returns the ends of a run's jobs, and where that has none, those of the runs that it repeats.
func (s *Server) recorded(ctx context.Context, id string) (map[string]record.JobEnd, error) {
	latest := map[string]record.JobEnd{}
	for id != "" {
		d, err := s.db.Runs().WithPlan(ctx, id)
		if errors.Is(err, database.ErrNotFound) {
			break
		}
		ends, endsErr := s.db.Jobs().Ends(ctx, id)
		err = cmp.Or(err, endsErr)
		if err != nil {
			return nil, err
		}
		older := byName(ends)
		stale := map[string]bool{}
		// What has tested one build says nothing of another.
		for _, node := range d.Plan.Graph {
			was, ended := older[node.Name]
			if newer, known := latest[node.Name]; known {
				stale[node.Name] = !slices.Equal(api.DigestsOf(newer.Outcome.Result.Evidence...),
					api.DigestsOf(was.Outcome.Result.Evidence...))
			} else if stale[node.Name] = slices.ContainsFunc(node.Needs, func(need string) bool { return stale[need] }); ended && !stale[node.Name] {
				latest[node.Name] = was
			}
		}
		id = d.Run.Repeats
	}
	return latest, nil
}

// runAlone starts a run that executes only some jobs of an earlier one. All that they need stands as it was recorded.
func (s *Server) runAlone(
	ctx context.Context,
	b *bearer,
	purpose, nonce string,
	d record.PlannedRun,
	names []string,
) (accepted api.Accepted, err error) {
	earlier := d.Run
	if earlier.Held {
		return accepted, unable("run %s waits for approval", earlier.ID)
	}
	ends, err := s.recorded(ctx, earlier.ID)
	if err != nil {
		return accepted, err
	}
	d.Plan.Nonce = nonce
	d.Plan.Jobs = names
	d.Plan.Series = ""
	d.Run, err = s.repeat(ctx, b, earlier, purpose)
	if err != nil {
		return accepted, err
	}
	found, err := bindAgain(&d)
	if err != nil {
		return accepted, err
	}
	isWanted := func(j *pipeline.Job) bool { return slices.Contains(names, j.Name) || slices.Contains(names, j.Group) }
	if !slices.ContainsFunc(found.jobs, isWanted) {
		return accepted, invalid("write the job as its run does, such as %s", found.jobs[len(found.jobs)-1].Name)
	}
	var carried []record.JobEnd
	for _, j := range found.jobs {
		switch outcome := ends[j.Name].Outcome; {
		case isWanted(j):
		case outcome.Status == job.Passed || outcome.Allowed:
			// Unnamed, a manual one would be skipped.
			carried = append(carried, standing(outcome, earlier.ID))
			d.Plan.Jobs = append(slices.Clip(d.Plan.Jobs), j.Name)
		case outcome.Status == job.Skipped && !ends[j.Name].Overtaken:
			carried = append(carried, ends[j.Name])
		case j.Skip == "":
			return accepted, unable("that needs job %s, which has not passed in run %s", j.Name, earlier.ID)
		}
	}
	found, err = bindAgain(&d)
	if err != nil {
		return accepted, err
	}
	wanted := slices.DeleteFunc(slices.Clone(found.jobs), func(j *pipeline.Job) bool { return !isWanted(j) })
	if !slices.ContainsFunc(wanted, func(j *pipeline.Job) bool { return j.Skip == "" }) {
		return accepted, unable("job %s is left out of run %s: %s", wanted[0].Name, earlier.ID, wanted[0].Skip)
	}
	return s.acceptRepeat(ctx, b, fmt.Sprintf("%s of %s as", purpose, earlier.ID), d, found, carried)
}

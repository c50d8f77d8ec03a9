package deploy

import (
	"context"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/runs"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
)

// The purposes of a run that deploys an earlier run's work.
const (
	promotion = "promotion"
	rollback  = "rollback"
)

// Promoter deploys what an earlier run has built, without building it again.
type Promoter struct {
	db     *database.DB
	reruns *runs.Reruns
}

// NewPromoter returns a Promoter for the runs in a database.
func NewPromoter(db *database.DB, reruns *runs.Reruns) *Promoter {
	return &Promoter{db: db, reruns: reruns}
}

// Deploy starts a run of only the jobs that deploy to an environment. Those go through the gate like any others.
// It deploys the run that is named, or else the release that is current in another environment, or else the release
// before the current one.
func (p *Promoter) Deploy(ctx context.Context, caller *auth.Caller, request api.DeployRequest) (api.Accepted, error) {
	project, err := p.checkRequest(ctx, caller, request)
	if err != nil {
		return api.Accepted{}, err
	}
	past, err := ReadHistory(ctx, p.db, project, request.Environment)
	if err != nil {
		return api.Accepted{}, err
	}
	runID, err := p.chooseRun(ctx, project, request, past)
	if err != nil {
		return api.Accepted{}, err
	}
	planned, err := p.db.Runs().WithSetup(ctx, runID)
	if err != nil {
		return api.Accepted{}, refusal.IfNotFound(err, "run %s has expired", runID)
	}

	purpose := promotion
	var earlier Rollout
	if i := past.indexOf(runs.GroupOrder(&planned)); i >= 0 && past[i].isWhole() {
		purpose = rollback
		earlier = past[i]
	}
	jobNames, err := deployingJobs(planned, request.Environment, earlier)
	if err != nil {
		return api.Accepted{}, err
	}

	setup := &planned.Setup
	setup.Nonce = request.Nonce
	// The run is meant to deploy over newer runs, so it has its own age in concurrency groups.
	setup.Origin = ""
	// A promotion delivers what was already built, so it does not inherit the earlier run's options to rebuild
	// everything.
	setup.NoCache = false
	setup.Cold = false
	setup.RerunNoCache = false
	// A rollback reports no commit status, so the commit keeps the statuses of its first deployment.
	if purpose == rollback {
		setup.ReportsStatus = false
	}
	return p.reruns.RunOnly(ctx, caller, purpose, planned, jobNames)
}

// checkRequest returns the project of a request, if the caller may deploy there.
func (p *Promoter) checkRequest(ctx context.Context, caller *auth.Caller, request api.DeployRequest) (string, error) {
	if request.Run != "" {
		run, err := runs.Find(ctx, p.db, caller, request.Run)
		if err != nil {
			return "", err
		}
		request.Project = run.Project
	}
	project, err := caller.Project(request.Project)
	if err != nil {
		return "", err
	}
	if err := text.CheckName("an environment", request.Environment); err != nil {
		return "", err
	}
	return project, text.CheckOptionalName("an environment", request.From)
}

// chooseRun returns the ID of the run that a request refers to. target is the history of the environment to deploy to.
func (p *Promoter) chooseRun(
	ctx context.Context, project string, request api.DeployRequest, target History,
) (string, error) {
	if request.Run != "" {
		return request.Run, nil
	}
	if request.From != "" {
		from, err := ReadHistory(ctx, p.db, project, request.From)
		if err != nil {
			return "", err
		}
		if from.Current() == nil {
			return "", errNothingDeployed(project, request.From)
		}
		return from.Current()[0].Run, nil
	}

	if target.Current() == nil {
		return "", errNothingDeployed(project, request.Environment)
	}
	if target.Previous() == nil {
		return "", refusal.Unable("%s has had no other release to go back to", request.Environment)
	}
	return target.Previous()[0].Run, nil
}

func errNothingDeployed(project, environment string) error {
	return refusal.Unable("nothing has been deployed to %s of %s", environment, project)
}

// deployingJobs returns the names of the jobs in a run's pipeline that deploy to an environment. A manual job counts
// if it was part of the release's earlier rollout there, which may be nil, or if there is no other job.
func deployingJobs(planned record.PlannedRun, environment string, earlier Rollout) ([]string, error) {
	planned.Setup.Jobs = nil
	bound, err := runs.Rebind(&planned)
	if err != nil {
		return nil, err
	}

	var usual, manual []string
	// The jobs of one matrix have the same group, and count as one.
	manualGroups := map[string]bool{}
	for _, j := range bound.Jobs {
		switch {
		case earlier.hasJob(j.Name):
			usual = append(usual, j.Name)
		case j.Environment != environment:
		case j.Manual:
			manual = append(manual, j.Name)
			manualGroups[j.Group] = true
		case j.Skip == "":
			usual = append(usual, j.Name)
		}
	}

	switch {
	case len(usual) > 0:
		return usual, nil
	case len(manualGroups) > 1:
		return nil, refusal.Unable(
			"run %s has several manual jobs for %s; name one with `ingot rerun %[1]s --job %[3]s`",
			planned.Run.ID, environment, manual[0])
	case len(manual) == 0:
		return nil, refusal.Unable("the pipeline of run %s has no job for the environment %s that applies to it",
			planned.Run.ID, environment)
	}
	return manual, nil
}

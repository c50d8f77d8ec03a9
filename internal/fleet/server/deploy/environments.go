// Package deploy guards environments, and keeps the history of what has been deployed to them.
//
// A job that names an environment is a deployment. It waits at a Gate until the environment's rules are met: the
// branches and tags that may deploy, a policy on the evidence of the job's needs, and the approvals of people.
package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/pipeline"
)

// Environments keeps the environments of projects, and their rules.
type Environments struct {
	db    *database.DB
	audit *auth.AuditLog
}

// NewEnvironments returns the environments of a database.
func NewEnvironments(db *database.DB, audit *auth.AuditLog) *Environments {
	return &Environments{db: db, audit: audit}
}

// List returns the environments of a project, each with its current release and the one that a rollback brings back.
func (e *Environments) List(
	ctx context.Context, caller *auth.Caller, ref api.ProjectRef,
) ([]api.EnvironmentState, error) {
	project, err := caller.Project(ref.Project)
	if err != nil {
		return nil, err
	}
	environments, err := e.db.Environments().List(ctx, project)
	if err != nil {
		return nil, err
	}

	var states []api.EnvironmentState
	for _, environment := range environments {
		past, err := ReadHistory(ctx, e.db, project, environment.Name)
		if err != nil {
			return nil, err
		}
		state := api.EnvironmentState{
			Environment: convert.ToAPIEnvironment(environment),
			Current:     convert.Each(past.Current(), convert.ToAPIDeployment),
		}
		if previous := past.Previous(); previous != nil {
			last := convert.ToAPIDeployment(previous[0])
			state.Previous = &last
		}
		states = append(states, state)
	}
	return states, nil
}

// Put creates an environment or replaces its rules.
func (e *Environments) Put(ctx context.Context, caller *auth.Caller, request api.Environment) error {
	environment := convert.ToRecordEnvironment(request)
	if err := checkNames(environment); err != nil {
		return err
	}
	for i, approver := range environment.Approvers {
		environment.Approvers[i] = auth.NormalizePattern(approver)
	}
	if environment.Approvals == 0 && len(environment.Approvers) > 0 {
		environment.Approvals = 1
	}
	if err := checkRules(environment); err != nil {
		return err
	}
	if err := e.CheckSpelling(ctx, environment.Project, environment.Name); err != nil {
		return err
	}

	target := describeEnvironment(environment)
	if err := text.CheckStorable("the environment's description", target); err != nil {
		return err
	}
	return e.audit.Write(ctx, caller, "set environment", target, func(tx database.Tx) error {
		if err := tx.Projects().Add(ctx, environment.Project); err != nil {
			return err
		}
		return tx.Environments().Put(ctx, environment)
	})
}

func checkNames(environment record.Environment) error {
	if err := text.CheckName("a project", environment.Project); err != nil {
		return err
	}
	if err := text.CheckName("an environment", environment.Name); err != nil {
		return err
	}
	for _, approver := range environment.Approvers {
		if err := text.CheckName("an approver", approver); err != nil {
			return err
		}
	}
	return nil
}

func checkRules(environment record.Environment) error {
	if err := pipeline.Names(slices.Concat(environment.Branches, environment.Tags)).Check(); err != nil {
		return refusal.Invalid("%v", err)
	}
	meansSeveral := func(pattern string) bool {
		return strings.HasPrefix(pattern, "group:") || strings.HasPrefix(pattern, "*@")
	}
	hasEnoughApprovers := environment.Approvals <= len(environment.Approvers) ||
		slices.ContainsFunc(environment.Approvers, meansSeveral)
	if environment.Approvals < 0 || !hasEnoughApprovers {
		return refusal.Invalid("there are too few approvers for %d approvals", environment.Approvals)
	}
	if _, err := policyOf(environment); err != nil {
		return refusal.Invalid("%v", err)
	}
	return nil
}

// policyOf returns an environment's policy, which has no rules if the environment has none.
func policyOf(environment record.Environment) (*admit.Policy, error) {
	if environment.Policy == "" {
		return &admit.Policy{}, nil
	}
	return admit.ParseStored("the policy", []byte(environment.Policy))
}

// CheckSpelling returns a user's mistake for a new name that differs from an existing environment's only in case. Such
// an environment could be mistaken for the existing one, but lack its rules.
func (e *Environments) CheckSpelling(ctx context.Context, project, name string) error {
	existing, err := e.db.Environments().List(ctx, project)
	if err != nil {
		return err
	}
	var misspelt error
	for _, environment := range existing {
		if environment.Name == name {
			return nil
		}
		if strings.EqualFold(environment.Name, name) {
			misspelt = fault.Mistake(fmt.Errorf("the environment is spelt %s, and not %s", environment.Name, name), "")
		}
	}
	return misspelt
}

// describeEnvironment gives an environment and its rules for the audit log.
func describeEnvironment(environment record.Environment) string {
	description := fmt.Sprintf("%s of %s, for %s", environment.Name, environment.Project, describeRefs(environment))
	if environment.Approvals > 0 {
		approvers := strings.Join(environment.Approvers, ", ")
		description += fmt.Sprintf(", approved by %d of %s", environment.Approvals, approvers)
	}
	if environment.Policy != "" {
		description += ", under the policy " + digest.FromString(environment.Policy).String()
	}
	return description
}

// describeRefs names the branches and tags that may deploy to an environment.
func describeRefs(environment record.Environment) string {
	var parts []string
	if len(environment.Branches) > 0 {
		parts = append(parts, "the branches "+strings.Join(environment.Branches, ", "))
	}
	if len(environment.Tags) > 0 {
		parts = append(parts, "the tags "+strings.Join(environment.Tags, ", "))
	}
	return cmp.Or(strings.Join(parts, " and "), "any run")
}

// Delete removes an environment. Its secrets are deleted too, as they would otherwise be left without its rules.
func (e *Environments) Delete(ctx context.Context, caller *auth.Caller, ref api.EnvironmentRef) error {
	project := text.Printable(ref.Project)
	name := text.Printable(ref.Environment)
	err := e.audit.Write(ctx, caller, "delete environment", name+" of "+project, func(tx database.Tx) error {
		return tx.Environments().Delete(ctx, project, name)
	})
	return refusal.IfNotFound(err, "the project %s has no environment %s", project, name)
}

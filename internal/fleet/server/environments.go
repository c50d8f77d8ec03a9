package server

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
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/pipeline"
)

func checkEnvironment(e *record.Environment) error {
	err := cmp.Or(checkName("a project", e.Project), checkName("an environment", e.Name))
	for i, approver := range e.Approvers {
		e.Approvers[i] = spell(approver)
		err = cmp.Or(err, checkName("an approver", approver))
	}
	if e.Approvals == 0 && len(e.Approvers) > 0 {
		e.Approvals = 1
	}
	isMany := func(who string) bool { return strings.HasPrefix(who, "group:") || strings.HasPrefix(who, "*@") }
	switch malformed := pipeline.Names(slices.Concat(e.Branches, e.Tags)).Check(); {
	case err != nil:
		return err
	case malformed != nil:
		return invalid("%v", malformed)
	case e.Approvals < 0 || e.Approvals > len(e.Approvers) && !slices.ContainsFunc(e.Approvers, isMany):
		return invalid("there are too few approvers for %d approvals", e.Approvals)
	case e.Policy == "":
		return nil
	}
	if _, err := readPolicy(*e); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// checkSpelling refuses a new name that only its case tells from another's, as it would pass for that but lack its rules.
func (s *Server) checkSpelling(ctx context.Context, project, name string) error {
	known, err := s.db.Environments().List(ctx, project)
	for _, e := range known {
		if e.Name == name {
			return nil
		} else if strings.EqualFold(e.Name, name) {
			err = fault.Mistake(fmt.Errorf("the environment is spelt %s, and not %s", e.Name, name), "")
		}
	}
	return err
}

func readPolicy(e record.Environment) (*admit.Policy, error) {
	return admit.ParseHeld("the policy", []byte(e.Policy))
}

// sources words the refs that may deploy to an environment.
func sources(e record.Environment) string {
	var parts []string
	if len(e.Branches) > 0 {
		parts = append(parts, "the branches "+strings.Join(e.Branches, ", "))
	}
	if len(e.Tags) > 0 {
		parts = append(parts, "the tags "+strings.Join(e.Tags, ", "))
	}
	return cmp.Or(strings.Join(parts, " and "), "any run")
}

func (s *Server) putEnvironment(ctx context.Context, b *bearer, wanted api.Environment) error {
	e := convert.ToRecordEnvironment(wanted)
	if err := checkEnvironment(&e); err != nil {
		return err
	}
	if err := s.checkSpelling(ctx, e.Project, e.Name); err != nil {
		return err
	}
	target := fmt.Sprintf("%s of %s, for %s", e.Name, e.Project, sources(e))
	if e.Approvals > 0 {
		target += fmt.Sprintf(", approved by %d of %s", e.Approvals, strings.Join(e.Approvers, ", "))
	}
	if e.Policy != "" {
		target += ", under the policy " + digest.FromString(e.Policy).String()
	}
	if err := checkText("the environment's description", target); err != nil {
		return err
	}
	return s.audited(ctx, b, "set environment", target,
		func(tx database.Tx) error {
			return cmp.Or(tx.Projects().Add(ctx, e.Project), tx.Environments().Put(ctx, e))
		})
}

// deleteEnvironment takes its secrets too, which would otherwise be left without its rules.
func (s *Server) deleteEnvironment(ctx context.Context, b *bearer, ref api.EnvironmentRef) error {
	project := printable(ref.Project)
	name := printable(ref.Environment)
	err := s.audited(ctx, b, "delete environment", name+" of "+project,
		func(tx database.Tx) error { return tx.Environments().Delete(ctx, project, name) })
	return lacks(err, "the project %s has no environment %s", project, name)
}

func (s *Server) listEnvironments(
	ctx context.Context,
	b *bearer,
	ref api.ProjectRef,
) (list api.List[api.EnvironmentState], err error) {
	project, err := b.project(ref.Project)
	if err != nil {
		return list, err
	}
	environments, err := s.db.Environments().List(ctx, project)
	for _, e := range environments {
		past, err := s.rollouts(ctx, project, e.Name)
		if err != nil {
			return list, err
		}
		state := api.EnvironmentState{Environment: convert.ToAPIEnvironment(e), Current: convert.Each(past.current(), convert.ToAPIDeployment)}
		if previous := past.previous(); previous != nil {
			state.Previous = new(convert.ToAPIDeployment(previous[0]))
		}
		list.Items = append(list.Items, state)
	}
	return listOf(list.Items, err)
}

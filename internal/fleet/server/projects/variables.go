package projects

import (
	"context"
	"fmt"
	"regexp"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/auth"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
	"github.com/ingot-ci/ingot/internal/fleet/server/seal"
	"github.com/ingot-ci/ingot/internal/fleet/server/text"
	"github.com/ingot-ci/ingot/internal/secret"
)

const maxVariableName = 200

var variableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// Environments is where Variables checks the environment that a variable is for.
type Environments interface {
	// CheckSpelling fails for a new name that differs from an existing environment's only in case.
	CheckSpelling(ctx context.Context, project, name string) error
}

// Variables keeps the vars and secrets of projects and of their environments. A secret is stored sealed, and is
// never shown again.
type Variables struct {
	db           *database.DB
	sealKey      *seal.Key
	audit        *auth.AuditLog
	environments Environments
}

// NewVariables returns the Variables of a database, whose secrets are sealed with a key.
func NewVariables(db *database.DB, sealKey *seal.Key, audit *auth.AuditLog, environments Environments) *Variables {
	return &Variables{db: db, sealKey: sealKey, audit: audit, environments: environments}
}

// labelOf describes a variable. A secret is sealed under this label, so it cannot be decrypted once someone has moved
// it within the database, or has made it available to more runs there.
func labelOf(variable record.Variable) string {
	label := fmt.Sprintf("%s %s of the project %q", kindOf(variable.Secret), variable.Name, variable.Project)
	if variable.Environment != "" {
		label += fmt.Sprintf(" in the environment %q", variable.Environment)
	}
	if variable.TrustedOnly {
		label += ", for trusted runs"
	}
	return label
}

func kindOf(isSecret bool) string {
	if isSecret {
		return "secret"
	}
	return "var"
}

// List returns the vars of a project with their values, and its secrets without.
func (v *Variables) List(ctx context.Context, caller *auth.Caller, ref api.ProjectRef) ([]api.Variable, error) {
	project, err := caller.Project(ref.Project)
	if err != nil {
		return nil, err
	}
	stored, err := v.db.Variables().List(ctx, project)
	return convert.Each(stored, convert.ToAPIVariable), err
}

// Put creates or replaces a variable. It also creates the variable's project and environment.
func (v *Variables) Put(ctx context.Context, caller *auth.Caller, variable api.Variable) error {
	if err := v.check(ctx, variable); err != nil {
		return err
	}
	stored := convert.ToRecordVariable(variable)
	if variable.Secret {
		stored.Value = v.sealKey.Seal(labelOf(stored), []byte(variable.Value))
	}

	return v.audit.Write(ctx, caller, "set", labelOf(stored), func(tx database.Tx) error {
		if variable.Environment != "" {
			if err := tx.Environments().Add(ctx, variable.Project, variable.Environment); err != nil {
				return err
			}
		}
		if err := tx.Projects().Add(ctx, variable.Project); err != nil {
			return err
		}
		return tx.Variables().Put(ctx, stored)
	})
}

func (v *Variables) check(ctx context.Context, variable api.Variable) error {
	if err := text.CheckName("a project", variable.Project); err != nil {
		return err
	}
	if variable.Environment != "" {
		if err := text.CheckName("an environment", variable.Environment); err != nil {
			return err
		}
		if err := v.environments.CheckSpelling(ctx, variable.Project, variable.Environment); err != nil {
			return err
		}
	}

	switch {
	case !variableName.MatchString(variable.Name) || len(variable.Name) > maxVariableName:
		return refusal.Invalid("the name of a %s has up to %d letters, digits and _ . -, and starts with a letter or _",
			kindOf(variable.Secret), maxVariableName)
	case len(variable.Value) > secret.MaxValue:
		return refusal.Invalid("a value may have 100 KiB, and this has more")
	case variable.Secret && variable.Value == "":
		return refusal.Invalid("a secret cannot be empty")
	case variable.TrustedOnly && !variable.Secret:
		return refusal.Invalid("only a secret can be kept for trusted runs")
	}
	return nil
}

// Delete removes a variable.
func (v *Variables) Delete(ctx context.Context, caller *auth.Caller, variable api.Variable) error {
	stored := convert.ToRecordVariable(variable)
	err := v.audit.Write(ctx, caller, "delete", labelOf(stored), func(tx database.Tx) error {
		return tx.Variables().Delete(ctx, stored)
	})
	return refusal.IfNotFound(err, "there is no %s", text.Printable(labelOf(stored)))
}

package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/secret"
)

var variableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

// placeOf is sealed with a secret, so one that is moved or opened up in the database does not open.
func placeOf(v api.Variable) string {
	place := fmt.Sprintf("%s %s of the project %q", kindOf(v), v.Name, v.Project)
	if v.Environment != "" {
		place += fmt.Sprintf(" in the environment %q", v.Environment)
	}
	if v.TrustedOnly {
		place += ", for trusted runs"
	}
	return place
}

func kindOf(v api.Variable) string {
	if v.Secret {
		return "secret"
	}
	return "var"
}

func (s *Server) listVariables(
	ctx context.Context,
	b *bearer,
	ref api.ProjectRef,
) (list api.List[api.Variable], err error) {
	project, err := b.project(ref.Project)
	if err != nil {
		return list, err
	}
	stored, err := s.db.Variables().List(ctx, project)
	return listOf(convert.Each(stored, convert.ToAPIVariable), err)
}

func (s *Server) putVariable(ctx context.Context, b *bearer, v api.Variable) error {
	err := cmp.Or(checkName("a project", v.Project), checkName("an environment", cmp.Or(v.Environment, "none")))
	if err == nil && v.Environment != "" {
		err = s.checkSpelling(ctx, v.Project, v.Environment)
	}
	switch {
	case err != nil:
		return err
	case !variableName.MatchString(v.Name) || len(v.Name) > 200:
		return invalid("the name of a %s has up to 200 letters, digits and _ . -, and starts with a letter or _",
			kindOf(v))
	case len(v.Value) > secret.MaxValue:
		return invalid("a value may have 100 KiB, and this has more")
	case v.Secret && v.Value == "":
		return invalid("a secret cannot be empty")
	case v.TrustedOnly && !v.Secret:
		return invalid("only a secret can be kept for trusted runs")
	}
	stored := convert.ToRecordVariable(v)
	if v.Secret {
		stored.Value = s.safe.seal(placeOf(v), []byte(v.Value))
	}
	return s.audited(ctx, b, "set", placeOf(v), func(tx database.Tx) error {
		if v.Environment != "" {
			if err := tx.Environments().Add(ctx, v.Project, v.Environment); err != nil {
				return err
			}
		}
		return cmp.Or(tx.Projects().Add(ctx, v.Project), tx.Variables().Put(ctx, stored))
	})
}

func (s *Server) deleteVariable(ctx context.Context, b *bearer, v api.Variable) error {
	err := s.audited(ctx, b, "delete", placeOf(v), func(tx database.Tx) error { return tx.Variables().Delete(ctx, convert.ToRecordVariable(v)) })
	return lacks(err, "there is no %s", printable(placeOf(v)))
}

// runSecrets holds the values that a run may have, by environment. That of the project itself is "".
type runSecrets map[string]map[string]string

// secretsFor lays an environment's over the project's, and those that came with the run over both.
func (s *Server) secretsFor(stored []record.Variable, scope string, given map[string]string) (runSecrets, error) {
	secrets := runSecrets{"": {}}
	for _, v := range stored {
		if !v.Secret {
			continue
		}
		if secrets[v.Environment] == nil {
			secrets[v.Environment] = maps.Clone(secrets[""])
		}
		// A deployment must not go ahead with the project's value in its place.
		if scope == string(cache.Fork) || v.TrustedOnly && scope != string(cache.Trusted) {
			delete(secrets[v.Environment], v.Name)
			continue
		}
		value, err := s.safe.open(placeOf(convert.ToAPIVariable(v)), v.Value)
		if err != nil {
			return nil, err
		}
		secrets[v.Environment][v.Name] = string(value)
	}
	for _, values := range secrets {
		maps.Copy(values, given)
	}
	return secrets, nil
}

func (r runSecrets) of(environment string) map[string]string {
	if values, found := r[environment]; found {
		return values
	}
	return r[""]
}

func (r runSecrets) values() (all []string) {
	for _, values := range r {
		for _, value := range values {
			all = append(all, value)
		}
	}
	return all
}

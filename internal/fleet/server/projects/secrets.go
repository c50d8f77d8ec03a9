package projects

import (
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/seal"
)

// Secrets holds the values of the secrets that one run may have: a map by name for each environment that has secrets
// of its own, and one for all other jobs.
type Secrets map[string]map[string]string

// noEnvironment is the key in Secrets of the project's own secrets.
const noEnvironment = ""

// OpenSecrets returns the secrets for a run of a scope. An environment's secrets take precedence over the project's,
// and those that were sent with the run take precedence over both. stored must list the project's variables before any
// environment's.
func OpenSecrets(
	key *seal.Key, stored []record.Variable, scope cache.Scope, sentWithRun map[string]string,
) (Secrets, error) {
	secrets := Secrets{noEnvironment: {}}
	for _, variable := range stored {
		if !variable.Secret {
			continue
		}
		if secrets[variable.Environment] == nil {
			secrets[variable.Environment] = maps.Clone(secrets[noEnvironment])
		}
		values := secrets[variable.Environment]

		isWithheld := scope == cache.Fork || (variable.TrustedOnly && scope != cache.Trusted)
		if isWithheld {
			// A deployment must not go ahead with the project's value in the place of the environment's.
			delete(values, variable.Name)
			continue
		}
		value, err := key.Open(labelOf(variable), variable.Value)
		if err != nil {
			return nil, err
		}
		values[variable.Name] = string(value)
	}

	for _, values := range secrets {
		maps.Copy(values, sentWithRun)
	}
	return secrets, nil
}

// In returns the secrets for a job in an environment, which is empty for a job that has none.
func (s Secrets) In(environment string) map[string]string {
	if values, found := s[environment]; found {
		return values
	}
	return s[noEnvironment]
}

// Values returns the values of all environments, for masking.
func (s Secrets) Values() []string {
	var all []string
	for _, values := range s {
		all = slices.AppendSeq(all, maps.Values(values))
	}
	return all
}

package runner

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/session/secrets"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// stepSecrets answers the daemon when it starts one of the job's scripts. Ingot
// writes the LLB of those itself, and each asks only for its own step's secrets.
type stepSecrets struct {
	execution *execution
}

// GetSecret implements secrets.SecretStore.
func (s stepSecrets) GetSecret(_ context.Context, id string) ([]byte, error) {
	e := s.execution
	if id == stepcall.TimeoutSecret {
		return strconv.AppendInt(nil, e.timeout.Load(), 10), nil
	}
	name, isSettings := strings.CutPrefix(id, stepcall.SettingsSecret)
	if isSettings && e.stock != nil {
		return e.stock.settingsFor(job.Execution(name))
	}
	if slices.Contains(secretNames(e.Spec.Steps...), id) {
		return []byte(e.Secrets[id]), nil
	}
	return nil, secrets.ErrNotFound
}

// buildSecrets answers a Dockerfile. That can ask for any id, so it has a
// session of its own, which offers nothing but the secrets of the build step.
type buildSecrets struct {
	step *job.Step
	// values holds the run's secrets by name.
	values map[string]string
}

// GetSecret implements secrets.SecretStore. The id is the name of a secret, or else of its variable.
func (b buildSecrets) GetSecret(_ context.Context, id string) ([]byte, error) {
	if slices.Contains(secretNames(*b.step), id) {
		return []byte(b.values[id]), nil
	}
	for _, given := range b.step.Secrets {
		if given.Env != "" && given.Env == id {
			return []byte(b.values[given.Name]), nil
		}
	}
	return nil, secrets.ErrNotFound
}

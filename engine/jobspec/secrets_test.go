package jobspec

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// productionSecrets has the secret TOKEN in the environment production, and fails a job that lacks a secret.
type productionSecrets struct{}

func (productionSecrets) Has(environment, name string) bool {
	return environment == "production" && name == "TOKEN"
}

func (productionSecrets) Missing(name string) *job.Failure {
	return &job.Failure{Message: "there is no " + name}
}

func TestWhichSecretsAStepGets(t *testing.T) {
	idToken := []pipeline.Variable{{Name: "TOKEN", Value: "cloud"}}
	cases := []struct {
		name        string
		job         pipeline.Job
		scope       cache.Scope
		optional    bool
		want        []job.Secret
		wantFailure string
	}{
		{
			name: "in its environment",
			job:  pipeline.Job{Environment: "production"},
			want: []job.Secret{{Name: "TOKEN", Env: "TOKEN"}},
		},
		{name: "in another environment", job: pipeline.Job{Environment: "staging"}, wantFailure: "there is no TOKEN"},
		{name: "optional", optional: true},
		{
			name: "an identity token for the same variable",
			job:  pipeline.Job{Environment: "production", Audiences: idToken},
			want: []job.Secret{{Name: "id-token.TOKEN", Env: "TOKEN", Audience: "cloud"}},
		},
		{
			name:        "an identity token in a fork",
			job:         pipeline.Job{Audiences: idToken},
			scope:       cache.Fork,
			optional:    true,
			wantFailure: "which a fork's run never gets",
		},
	}
	for _, c := range cases {
		builder := &jobBuilder{Builder: &Builder{Secrets: productionSecrets{}, Scope: c.scope}, job: &c.job}
		step := &pipeline.Step{Secrets: []pipeline.Secret{{Name: "TOKEN", Env: "TOKEN", Optional: c.optional}}}
		got, err := builder.secrets(step)

		failure, hasFailed := errors.AsType[*UnrunnableError](err)
		if hasFailed != (c.wantFailure != "") || (hasFailed && !strings.Contains(failure.Message, c.wantFailure)) {
			t.Errorf("%s: got the error %v", c.name, err)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

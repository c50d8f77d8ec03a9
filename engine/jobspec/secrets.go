package jobspec

import (
	"slices"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Secrets says which secrets a run has. A Spec names the secrets that its steps get, and never holds their values.
// An implementation is safe for concurrent use.
type Secrets interface {
	// Has reports whether the jobs of a deployment environment get a secret. Most jobs have the environment "".
	Has(environment, name string) bool
	// Missing returns the failure of a job that requires a secret which it does not get. If Missing returns nil,
	// the job runs without the secret.
	Missing(name string) *job.Failure
}

// GivenSecrets is the Secrets that a user has given to a command, by name. All environments get the same ones.
type GivenSecrets map[string]string

// Has reports whether the secret was given.
func (s GivenSecrets) Has(_, name string) bool {
	_, isGiven := s[name]
	return isGiven
}

// Missing returns nil, as the command reports all missing secrets together before it starts a run.
func (GivenSecrets) Missing(string) *job.Failure { return nil }

// DeniedToFork returns the failure of a fork's job that asks for a credential, such as "the secret TOKEN".
func DeniedToFork(credential string) *job.Failure {
	return &job.Failure{
		Message: "it asks for " + credential + ", which a fork's run never gets",
		Fix:     "leave the job out with `if: '!event.fork'`, or make the secret optional",
	}
}

// IDTokenName returns the name of the secret that carries the identity token for a variable. No secret of a
// pipeline can have such a name.
func IDTokenName(variable string) string { return "id-token." + variable }

func (b *jobBuilder) hasSecret(name string) bool {
	return b.Secrets.Has(b.job.Environment, name)
}

// secrets returns the secrets that a step gets, followed by the job's identity tokens.
func (b *jobBuilder) secrets(planned *pipeline.Step) ([]job.Secret, error) {
	var secrets []job.Secret
	for _, secret := range planned.Secrets {
		if b.hasSecret(secret.Name) {
			secrets = append(secrets, job.Secret{Name: secret.Name, Env: secret.Env, File: secret.File})
			continue
		}
		if secret.Optional {
			continue
		}
		if failure := b.Secrets.Missing(secret.Name); failure != nil {
			return nil, &UnrunnableError{*failure}
		}
	}

	for _, token := range b.job.Audiences {
		variable := token.Name
		audience := token.Value
		if b.Scope == cache.Fork {
			return nil, &UnrunnableError{*DeniedToFork("an id-token")}
		}
		if audience == "" {
			return nil, unrunnable("the id-token "+variable+" has no audience", "")
		}
		// A token replaces a secret that would only set the same variable.
		secrets = slices.DeleteFunc(secrets, func(s job.Secret) bool { return s.Env == variable && s.File == "" })
		secrets = append(secrets, job.Secret{Name: IDTokenName(variable), Env: variable, Audience: audience})
	}
	return secrets, nil
}

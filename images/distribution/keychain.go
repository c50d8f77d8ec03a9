package distribution

import (
	"context"
	"errors"

	"github.com/google/go-containerregistry/pkg/authn"
)

// credentialError is a failure to read the user's Docker configuration, or to run the helper that it names.
type credentialError struct{ error }

func (e credentialError) Unwrap() error { return e.error }

// IsCredentialError reports whether a request failed because the user's credentials could not be read.
func IsCredentialError(err error) bool {
	_, found := errors.AsType[credentialError](err)
	return found
}

// dockerKeychain finds credentials where the docker command does, and marks its errors as credential errors.
type dockerKeychain struct{}

func (k dockerKeychain) Resolve(registry authn.Resource) (authn.Authenticator, error) {
	return k.ResolveContext(context.Background(), registry)
}

func (dockerKeychain) ResolveContext(ctx context.Context, registry authn.Resource) (authn.Authenticator, error) {
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil {
		return nil, credentialError{err}
	}
	return authenticator, nil
}

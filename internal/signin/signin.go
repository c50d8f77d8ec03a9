// Package signin asks an OIDC provider or a forge who a person is.
package signin

import (
	"context"
	"errors"
	"net/url"
)

// Provider is where people sign in.
type Provider struct {
	Kind                            string
	URL, ClientID, Secret, Callback string
}

// Attempt ties the provider's answer to the browser that began.
type Attempt struct {
	State    string `json:"state"`
	Verifier string `json:"verifier"`
	Nonce    string `json:"nonce,omitempty"`
}

// Person is who signed in.
type Person struct {
	Subject string
	Name    string
	Groups  []string
}

func (p Provider) Check(ctx context.Context) error { return errors.ErrUnsupported }
func (p Provider) Label() string                   { return p.Kind }
func (p Provider) Begin(ctx context.Context) (location string, attempt Attempt, err error) {
	return "", Attempt{}, errors.ErrUnsupported
}
func (p Provider) Finish(ctx context.Context, attempt Attempt, query url.Values) (Person, error) {
	return Person{}, errors.ErrUnsupported
}

package api

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"github.com/cenkalti/backoff/v5"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	// The pause between two tries doubles between these bounds.
	firstRetryPause   = 20 * time.Millisecond
	longestRetryPause = time.Second
	// retryJitter is the fraction by which a pause is randomly shortened or lengthened, so that clients do not come
	// back to a restarted server all at once.
	retryJitter = 0.5

	// maxErrorBody bounds how much of an error's JSON is read.
	maxErrorBody = 64 << 10
)

// IsTransient reports whether a request that has failed with an error may succeed if it is sent again.
func IsTransient(err error) bool {
	failure, isCallError := errors.AsType[*connect.Error](err)
	if !isCallError || isUntrusted(err) {
		return false
	}
	// The server has not answered. The answer may also be from a proxy that has no server behind it for now.
	if !connect.IsWireError(err) {
		return true
	}

	switch failure.Code() {
	case connect.CodeResourceExhausted:
		return failure.Meta().Get("Retry-After") != ""
	case connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeUnknown, connect.CodeInternal,
		connect.CodeCanceled:
		return true
	default:
		return false
	}
}

// isUntrusted reports whether the server's certificate was not accepted.
func isUntrusted(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

// Retry calls a function until it succeeds or fails permanently. It gives up once more than retryFor has gone by since
// the first failure. A slow first try therefore uses up none of that time.
func Retry(ctx context.Context, retryFor time.Duration, try func() error) error {
	pauses := backoff.ExponentialBackOff{
		InitialInterval:     firstRetryPause,
		RandomizationFactor: retryJitter,
		Multiplier:          2,
		MaxInterval:         longestRetryPause,
	}

	err := try()
	firstFailure := time.Now()
	for IsTransient(err) && time.Since(firstFailure) <= retryFor {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pauses.NextBackOff()):
		}
		err = try()
	}
	return err
}

// errorInResponse returns the error in an answer of a route that is not a procedure, as a procedure would return it.
func errorInResponse(response *http.Response) error {
	var body struct {
		Code    connect.Code
		Message string
	}
	err := json.NewDecoder(io.LimitReader(response.Body, maxErrorBody)).Decode(&body)
	if err != nil || body.Code == 0 {
		return connect.NewError(connect.CodeUnavailable, errors.New(response.Status))
	}

	failure := connect.NewWireError(body.Code, errors.New(body.Message))
	failure.Meta().Set("Retry-After", response.Header.Get("Retry-After"))
	failure.Meta().Set(causeHeader, response.Header.Get(causeHeader))
	return failure
}

// Explain rewords the error of a call for a user, and adds a remedy. It returns any other error as it is.
func (c *Client) Explain(err error) error {
	failure, isCallError := errors.AsType[*connect.Error](err)
	if !isCallError {
		return err
	}

	quoted := errors.New("the server says: " + failure.Message())
	switch {
	case isUntrusted(err):
		return fault.WithFix(fmt.Errorf("the server %s cannot be trusted: %w", c.Server(), failure.Unwrap()),
			"name its authority's certificate with --ca")
	case failure.Code() == connect.CodeUnauthenticated && connect.IsWireError(err):
		return fault.Mistake(quoted, "get one from an admin, who runs `ingot admin token create`; "+
			"on the server's machine, `ingot server token` makes an admin's")
	case IsDiskFull(err):
		return fault.WithFix(errors.New(failure.Message()), "have the server's admin make room there, and try again")
	case !IsTransient(err):
		return fault.Mistake(quoted, "")
	case connect.IsWireError(err):
		return quoted
	default:
		return fault.WithFix(fmt.Errorf("the server %s cannot be reached: %s", c.Server(), failure.Message()),
			"check the address and whether it is https://, the network and HTTPS_PROXY")
	}
}

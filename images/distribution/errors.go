package distribution

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/net/http2"
)

// Status returns the HTTP status with which a registry has refused a request, or 0 for any other error.
func Status(err error) int {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return answer.StatusCode
	}
	return 0
}

// IsDenied reports whether a registry has denied access. Quay and Docker Hub
// also say so of a repository that does not exist.
func IsDenied(err error) bool {
	return Status(err) == http.StatusUnauthorized || Status(err) == http.StatusForbidden
}

func hasCode(err error, code transport.ErrorCode) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && slices.ContainsFunc(answer.Errors, func(d transport.Diagnostic) bool { return d.Code == code })
}

// Remark returns the registry's own error codes and messages in brackets, after
// a space, to end a sentence with. It is empty if the registry has given none.
func Remark(err error) string {
	const maxLength = 400
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok || len(answer.Errors) == 0 {
		return ""
	}
	var parts []string
	for _, diagnostic := range answer.Errors {
		part := fmt.Sprintf("%s: %s", diagnostic.Code, diagnostic.Message)
		// A detail that is not text only repeats the request.
		if detail, _ := diagnostic.Detail.(string); detail != "" {
			part += ": " + detail
		}
		parts = append(parts, part)
	}
	// The text is a stranger's, and goes to a terminal.
	text := strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, strings.Join(parts, "; "))
	return fmt.Sprintf(" (%.*s)", maxLength, text)
}

// Cause returns the error of a connection without the request's address, which may hold a token.
func Cause(err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}

// mayPass reports whether a request is worth sending again at once. Silence is
// not: a registry that has not even begun to answer counts as down.
func mayPass(err error) bool {
	if err == nil || errors.Is(err, errSilent) || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	if _, ok := errors.AsType[http2.StreamError](err); ok {
		return true
	}
	breaks := []error{errBroken, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, syscall.EPIPE, syscall.ECONNRESET}
	if slices.ContainsFunc(breaks, func(broke error) bool { return errors.Is(err, broke) }) {
		return true
	}
	// net/http exports no error for an HTTP/2 connection that was sent away or lost.
	if strings.Contains(err.Error(), "http2: ") {
		return true
	}
	var passing interface{ Temporary() bool }
	return errors.As(err, &passing) && passing.Temporary()
}

// isConnectionError reports whether a request has had no answer at all.
func isConnectionError(err error) bool {
	_, ok := errors.AsType[*url.Error](err)
	return ok && Status(err) == 0
}

// mentionsImmutable goes by the text, as each registry has its own code for a tag that may not move.
func mentionsImmutable(err error) bool {
	return strings.Contains(strings.ToLower(Remark(err)), "immutab")
}

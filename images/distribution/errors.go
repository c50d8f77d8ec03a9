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

// IsDenied reports whether a registry has denied access. Quay and Docker Hub also deny access to a repository that
// does not exist.
func IsDenied(err error) bool {
	return Status(err) == http.StatusUnauthorized || Status(err) == http.StatusForbidden
}

func hasCode(err error, code transport.ErrorCode) bool {
	answer, ok := errors.AsType[*transport.Error](err)
	return ok && slices.ContainsFunc(answer.Errors, func(d transport.Diagnostic) bool { return d.Code == code })
}

// Remark returns the registry's own error codes and messages, for the end of a sentence: in brackets, after a
// space. It returns "" if the registry gave none.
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
	// The text is not trusted and goes to a terminal, so it loses its control characters.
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

// isTransient reports whether a request that failed is worth sending again. After silence it is not: a registry that
// has not even begun to answer counts as down.
func isTransient(err error) bool {
	if err == nil || errors.Is(err, errSilent) || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	if _, ok := errors.AsType[http2.StreamError](err); ok {
		return true
	}
	breaks := []error{errBroken, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed, syscall.EPIPE, syscall.ECONNRESET}
	if slices.ContainsFunc(breaks, func(kind error) bool { return errors.Is(err, kind) }) {
		return true
	}
	// net/http exports no type for the error of an HTTP/2 connection that was lost, or that the server has ended.
	if strings.Contains(err.Error(), "http2: ") {
		return true
	}
	var temporary interface{ Temporary() bool }
	return errors.As(err, &temporary) && temporary.Temporary()
}

// isConnectionError reports whether a request has had no answer at all.
func isConnectionError(err error) bool {
	_, ok := errors.AsType[*url.Error](err)
	return ok && Status(err) == 0
}

// mentionsImmutable reports whether a registry's message says that a tag may not move. It has to match the text, as
// the specification has no code for this, and each registry uses another.
func mentionsImmutable(err error) bool {
	return strings.Contains(strings.ToLower(Remark(err)), "immutab")
}

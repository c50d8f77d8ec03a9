package forge

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	maxRedirects = 5
	// maxBodySize bounds the body of a successful response, and maxErrorBodySize that of any other.
	maxBodySize      = 32 << 20
	maxErrorBodySize = 64 << 10
)

// httpClient returns the HTTP client for a forge's library. It turns every unsuccessful response into an error of this
// package, as the libraries differ in which redirects they follow and in what their errors keep.
func httpClient() *http.Client { return &http.Client{Transport: transport{}} }

// transport follows safe redirects itself, so that a library sees only a success or an error.
type transport struct{}

var redirectingClient = &http.Client{CheckRedirect: checkRedirect}

// checkRedirect stops at a redirect to another origin, which would get the token, and at a redirect that changes the
// method, as a write that became a read would seem to succeed.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	isSameOrigin := next.URL.Scheme == first.URL.Scheme && next.URL.Host == first.URL.Host
	if len(via) > maxRedirects || !isSameOrigin || next.Method != first.Method {
		return http.ErrUseLastResponse
	}
	return nil
}

func (transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := redirectingClient.Do(request)
	// The http.Client around this transport adds the request's method and URL again.
	if wrapped, isWrapped := errors.AsType[*url.Error](err); isWrapped {
		return nil, wrapped.Err
	}
	if err != nil {
		return nil, err
	}
	if isSuccess(response.StatusCode) {
		response.Body = http.MaxBytesReader(nil, response.Body, maxBodySize)
		return response, nil
	}

	defer func() { _ = response.Body.Close() }()
	failure := &responseError{status: response.StatusCode, message: readMessage(response)}
	if failure.isRateLimit(response.Header) {
		return nil, &RateLimitError{Until: rateLimitEnd(response.Header, time.Now())}
	}
	return nil, failure
}

func isSuccess(status int) bool  { return status/100 == 2 }
func isRedirect(status int) bool { return status/100 == 3 }

// responseError is a response that is neither a success nor a rate limit.
type responseError struct {
	status  int
	message string
}

func (e *responseError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", e.status, http.StatusText(e.status), e.message), ": ")
}

// isPermanent reports whether the same request would fail again, however long one waited.
func (e *responseError) isPermanent() bool {
	switch e.status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusProxyAuthRequired:
		return false
	case http.StatusConflict:
		// GitLab answers with a conflict while it writes another status of the same commit.
		return false
	default:
		return e.status < http.StatusInternalServerError
	}
}

// isRateLimit reports whether a response means a rate limit. GitHub also uses the status 403 for one, and may then say
// so only in the message.
func (e *responseError) isRateLimit(header http.Header) bool {
	if e.status != http.StatusForbidden {
		return e.status == http.StatusTooManyRequests
	}
	return header.Get("Retry-After") != "" ||
		header.Get("X-RateLimit-Remaining") == "0" ||
		strings.Contains(e.message, "rate limit")
}

// isNotFound reports whether an error is a response with the status 404.
func isNotFound(err error) bool {
	failure, isResponse := errors.AsType[*responseError](err)
	return isResponse && failure.status == http.StatusNotFound
}

// readMessage returns the target of a redirect, or the message in the JSON body of an error. It ignores any other body,
// such as a proxy's page.
func readMessage(response *http.Response) string {
	if target, err := response.Location(); err == nil && isRedirect(response.StatusCode) {
		return "it has moved to " + target.Scheme + "://" + target.Host + target.EscapedPath()
	}
	var body struct {
		Message json.RawMessage `json:"message"`
		Error   json.RawMessage `json:"error"`
		Errors  json.RawMessage `json:"errors"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBodySize)).Decode(&body)

	var parts []string
	for _, field := range []json.RawMessage{body.Message, body.Error, body.Errors} {
		var text string
		// A field that is not a string is shown as JSON.
		if err := json.Unmarshal(field, &text); err != nil {
			text = string(field)
		}
		if text != "" {
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, " ")
}

// rateLimitEnd returns when a rate limit ends. The time is between a second and an hour away, whatever the forge's
// clock says.
func rateLimitEnd(header http.Header, now time.Time) time.Time {
	value := header.Get("Retry-After")
	if value == "" {
		value = header.Get("RateLimit-Reset")
	}
	// GitHub sends X-RateLimit-Reset with a secondary limit too, but it always refers to the primary limit.
	if value == "" && header.Get("X-RateLimit-Remaining") == "0" {
		value = header.Get("X-RateLimit-Reset")
	}
	return now.Add(min(max(parseWait(value, now), time.Second), time.Hour))
}

// parseWait returns how long a header's value says to wait, or a minute if the value cannot be read. The value is a
// date or a number of seconds, which forges count from 1970, and proxies from now.
func parseWait(value string, now time.Time) time.Duration {
	// A number of secondsBits fits into a Duration. One above minUnixTime, in the year 2001, is counted from 1970.
	const secondsBits, minUnixTime = 33, 1e9
	if date, err := http.ParseTime(value); err == nil {
		return date.Sub(now)
	}
	seconds, err := strconv.ParseUint(value, 10, secondsBits)
	if err != nil {
		return time.Minute
	}
	if seconds > minUnixTime {
		return time.Unix(int64(seconds), 0).Sub(now)
	}
	return time.Duration(seconds) * time.Second
}

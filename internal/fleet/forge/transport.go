package forge

import (
	"cmp"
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

// httpClient is under each forge's client. It turns every answer but a success into an error of this
// package, as the clients differ in which redirects they follow and in what their errors keep.
func httpClient() *http.Client { return &http.Client{Transport: transport{}} }

type transport struct{}

var redirector = &http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
	// Another origin would get the token. A write that turns into a read would seem to pass.
	first := via[0]
	if len(via) > 5 ||
		next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host || next.Method != first.Method {
		return http.ErrUseLastResponse
	}
	return nil
}}

func (transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := redirector.Do(request)
	if err != nil {
		// The client above names the request again.
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err
		}
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		response.Body = http.MaxBytesReader(nil, response.Body, 32<<20)
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	answer := &answerError{status: response.StatusCode, message: readMessage(response)}
	if answer.isRateLimit(response.Header) {
		return nil, &Limited{Until: limitEnd(response.Header, time.Now())}
	}
	return nil, answer
}

// answerError is an answer that is neither a success nor a rate limit.
type answerError struct {
	status  int
	message string
}

func (a *answerError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%d %s: %s", a.status, http.StatusText(a.status), a.message), ": ")
}

func (a *answerError) isFinal() bool {
	switch a.status {
	// GitLab answers with a conflict while it writes another status of the commit.
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusProxyAuthRequired:
		return false
	}
	return a.status < http.StatusInternalServerError
}

func (a *answerError) isRateLimit(header http.Header) bool {
	return a.status == http.StatusTooManyRequests || a.status == http.StatusForbidden &&
		(header.Get("Retry-After") != "" ||
			header.Get("X-RateLimit-Remaining") == "0" || strings.Contains(a.message, "rate limit"))
}

// answered reports whether the forge gave that status, with a message that holds the text.
func answered(err error, status int, text string) bool {
	answer, ok := errors.AsType[*answerError](err)
	return ok && answer.status == status && strings.Contains(answer.message, text)
}

// readMessage leaves out what is not JSON, such as a proxy's page.
func readMessage(response *http.Response) string {
	if target, err := response.Location(); err == nil && response.StatusCode/100 == 3 {
		return "it has moved to " + target.Scheme + "://" + target.Host + target.EscapedPath()
	}
	var body struct {
		Message json.RawMessage `json:"message"`
		Error   json.RawMessage `json:"error"`
		Errors  json.RawMessage `json:"errors"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&body)
	var parts []string
	for _, part := range []json.RawMessage{body.Message, body.Error, body.Errors} {
		var text string
		if json.Unmarshal(part, &text) != nil {
			text = string(part)
		}
		if text != "" {
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, " ")
}

// limitEnd is between a second and an hour away, whatever the forge's clock says.
func limitEnd(header http.Header, now time.Time) time.Time {
	value := cmp.Or(header.Get("Retry-After"), header.Get("RateLimit-Reset"))
	// GitHub sends this one with a secondary limit too, where it tells of the primary one.
	if header.Get("X-RateLimit-Remaining") == "0" {
		value = cmp.Or(value, header.Get("X-RateLimit-Reset"))
	}
	wait := time.Minute
	if date, err := http.ParseTime(value); err == nil {
		wait = date.Sub(now)
	} else if seconds, err := strconv.ParseUint(value, 10, 33); err == nil {
		// Forges count from 1970, and proxies from now.
		wait = time.Duration(seconds) * time.Second
		if seconds > 1e9 {
			wait = time.Unix(int64(seconds), 0).Sub(now)
		}
	}
	return now.Add(min(max(wait, time.Second), time.Hour))
}

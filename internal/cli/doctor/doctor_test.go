package doctor

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// expectFindings fails unless the findings match a pattern from their start, and show no password. For the match, each
// finding is a line of the form "DETAIL" or "PROBLEM: FIX".
func expectFindings(t *testing.T, findings []Finding, pattern string) {
	t.Helper()
	var lines []string
	for _, finding := range findings {
		line := finding.Detail
		if finding.Problem != nil {
			line = fmt.Sprintf("%v: %s", finding.Problem, fault.Fix(finding.Problem))
		}
		lines = append(lines, line)
	}

	text := strings.Join(lines, "\n")
	if !regexp.MustCompile(`\A`+pattern+`.*\z`).MatchString(text) || strings.Contains(text, "hunter2") {
		t.Errorf("want %q, and no password, in:\n%s", pattern, text)
	}
}

// setOnly sets variables, each given as NAME=VALUE, and clears all others that name a machine.
func setOnly(t *testing.T, variables ...string) {
	others := []string{"NO_PROXY", "INGOT_SERVER", "INGOT_CA", "INGOT_MIRRORS", "INGOT_SHARED_CACHE"}
	for _, name := range slices.Concat(proxyVariables, others) {
		t.Setenv(name, "")
		t.Setenv(strings.ToLower(name), "")
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func serve(t *testing.T, start func(*httptest.Server), handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handle)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(server)
	t.Cleanup(server.Close)
	return server
}

// answering starts a server that answers every request with a status, and whose clock is ahead by some time.
func answering(t *testing.T, status int, ahead time.Duration) *httptest.Server {
	return serve(t, (*httptest.Server).Start, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(ahead).UTC().Format(http.TimeFormat))
		w.WriteHeader(status)
	})
}

func TestProxy(t *testing.T) {
	up := answering(t, http.StatusOK, 0).Listener.Addr().String()
	down := answering(t, http.StatusOK, 0)
	down.Close()
	for want, variables := range map[string][]string{
		"none": nil,
		up + "$": {
			"https_proxy=user:hunter2@" + up, "HTTP_PROXY=user:hunter2@" + up,
			"NO_PROXY=a.example, .b.example,10.0.0.0/8",
		},
		"HTTPS_PROXY is malformed: .*percent": {"HTTPS_PROXY=http://user:hunter2#1@" + up},
		"HTTPS_PROXY is malformed: .*quotes":  {`HTTPS_PROXY="` + down.URL + `"`},
		"the proxy in HTTPS_PROXY cannot be .*unset": {
			"HTTPS_PROXY=http://user:hunter2@" + down.Listener.Addr().String(),
		},
		"HTTPS_PROXY and https_proxy differ": {"HTTPS_PROXY=" + up, "https_proxy=user:hunter2@" + up},
		"HTTPS_PROXY is not set":             {"HTTP_PROXY=" + up},
		`NO_PROXY has "\*.example"`:          {"no_proxy=localhost,*.example"},
		`NO_PROXY has "a.example;b.example"`: {"NO_PROXY=a.example;b.example"},
	} {
		setOnly(t, variables...)
		expectFindings(t, checkProxies(t.Context(), home.Home{}), want)
	}
}

func TestPeers(t *testing.T) {
	h := home.At(t.TempDir())
	unnamed := serve(t, (*httptest.Server).Start,
		func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	redirects := serve(t, (*httptest.Server).Start, http.RedirectHandler(unnamed.URL, http.StatusFound).ServeHTTP)
	secure := serve(t, (*httptest.Server).StartTLS, http.NotFound)
	authority := filepath.Join(h.Dir, "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	if err := os.WriteFile(authority, certificate, 0o644); err != nil {
		t.Fatal(err)
	}

	// This mirror does not exist, and its name goes only to the test's proxy.
	const proxiedMirror = "INGOT_MIRRORS=docker.io=mirror.invalid"
	for want, variables := range map[string][]string{
		"$":                nil,
		`\S+ answers`:      {"INGOT_SERVER=" + redirects.URL},
		`\S+ answers, and`: {"INGOT_SERVER=" + secure.URL, "INGOT_CA=" + authority},
		`\S+ answers, and its`: {
			"INGOT_SHARED_CACHE=oci://" + answering(t, http.StatusUnauthorized, 0).Listener.Addr().String() + "/cache",
		},
		`.* is (2h0|1h59)m0s behind .*ntp`: {
			"INGOT_MIRRORS=docker.io=" + answering(t, http.StatusOK, 2*time.Hour).URL,
		},
		`.* is 1\dm0s ahead of`:               {"INGOT_SERVER=" + answering(t, http.StatusOK, -10*time.Minute).URL},
		".* cannot be reached.*SSL_CERT_FILE": {"INGOT_SERVER=" + secure.URL},
		".*add mirror.invalid to NO_PROXY": {
			proxiedMirror, "HTTPS_PROXY=" + answering(t, http.StatusForbidden, 0).URL,
		},
		".*USER:PASSWORD@": {
			proxiedMirror, "HTTPS_PROXY=" + answering(t, http.StatusProxyAuthRequired, 0).URL,
		},
		".*Proxy Authentication Required: put USER:PASSWORD@": {
			"INGOT_MIRRORS=docker.io=http://mirror.invalid",
			"HTTP_PROXY=" + answering(t, http.StatusProxyAuthRequired, 0).URL,
		},
		"INGOT_CA cannot be read.*no such file": {"INGOT_SERVER=" + secure.URL, "INGOT_CA=" + authority + ".gone"},
		"its address is malformed": {
			"INGOT_SERVER=https://user:hunter2@" + secure.Listener.Addr().String(),
		},
	} {
		setOnly(t, variables...)
		expectFindings(t, checkPeers(t.Context(), h), want)
	}
}

func TestClock(t *testing.T) {
	h := home.At(t.TempDir())
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	expectFindings(t, checkClockAt(now, h), "2030-01-02 03:04:05 UTC")
	expectFindings(t, checkClockAt(time.Unix(0, 0), h), "it is not 1970-01-01 .*timedatectl")
	expectFindings(t, checkClockAt(now.AddDate(70, 0, 0), h), "it is not 2100")

	if err := os.Mkdir(h.Store(), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(h.Store(), now, now.Add(3*time.Hour)); err != nil {
		t.Fatal(err)
	}
	expectFindings(t, checkClockAt(now, h), "files in .* up to 3h0m0s ahead.*touch")
}

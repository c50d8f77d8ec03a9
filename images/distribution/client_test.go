package distribution

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
)

// These tests are of what takes minutes, so they have a made-up clock and no
// network. The package integration has those with a real registry.

const content = "0123456789"

// network answers each request for a blob through a pipe, to which send writes the content from an offset on.
type network struct {
	send func(w io.Writer, offset int)
	// ranges holds the Range header of each request for a blob.
	ranges []string
}

func (n *network) RoundTrip(request *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Request: request, Body: http.NoBody}
	if request.URL.Path == "/v2/" {
		return response, nil
	}
	var offset int
	header := request.Header.Get("Range")
	n.ranges = append(n.ranges, header)
	if _, err := fmt.Sscanf(header, "bytes=%d-", &offset); err == nil {
		response.StatusCode = http.StatusPartialContent
	}
	reader, writer := io.Pipe()
	response.Body = reader
	go func() {
		n.send(writer, offset)
		<-request.Context().Done()
		writer.CloseWithError(request.Context().Err())
	}()
	return response, nil
}

func (n *network) open(t *testing.T) io.Reader {
	t.Helper()
	repository, err := name.NewRepository("registry.example.com/team/app")
	if err != nil {
		t.Fatal(err)
	}
	client := newClient(authn.NewMultiKeychain(), n, Patience)
	blob, err := client.OpenBlob(t.Context(), repository, digest.FromString(content))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = blob.Close() })
	return blob
}

func TestAStalledDownloadGoesOnForAsLongAsItGains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{send: func(w io.Writer, offset int) { _, _ = io.WriteString(w, content[offset:offset+2]) }}
		got, err := io.ReadAll(n.open(t))
		if string(got) != content || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
		if want := []string{"", "bytes=2-", "bytes=4-", "bytes=6-", "bytes=8-"}; !slices.Equal(n.ranges, want) {
			t.Errorf("it asked for %q, want %q", n.ranges, want)
		}
	})
}

func TestADownloadThatGainsNothingEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{send: func(io.Writer, int) {}}
		_, err := io.ReadAll(n.open(t))
		if err == nil || err.Error() != "no answer for 30s" || len(n.ranges) != attempts {
			t.Errorf("after %d attempts: %v", len(n.ranges), err)
		}
	})
}

func TestNeitherASlowRegistryNorASlowReaderIsSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{send: func(w io.Writer, _ int) {
			for i := range content {
				time.Sleep(Patience - time.Second)
				_, _ = io.WriteString(w, content[i:i+1])
			}
		}}
		blob := n.open(t)
		time.Sleep(time.Hour)
		got := make([]byte, len(content))
		_, err := io.ReadFull(blob, got)
		if string(got) != content || len(n.ranges) != 1 {
			t.Errorf("after %d attempts: %q, %v", len(n.ranges), got, err)
		}
	})
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestAnUploadEndsOnlyOnceTheRegistryIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var received bytes.Buffer
		slowThenSilent := roundTripFunc(func(request *http.Request) (*http.Response, error) {
			for range content {
				time.Sleep(writeFactor*Patience - time.Second)
				if request.Context().Err() == nil {
					_, _ = io.CopyN(&received, request.Body, 1)
				}
			}
			<-request.Context().Done()
			return nil, request.Context().Err()
		})
		request := &http.Request{Method: http.MethodPatch, Body: io.NopCloser(strings.NewReader(content))}
		response, err := watchdog{next: slowThenSilent, timeout: Patience}.RoundTrip(request.WithContext(t.Context()))
		if err == nil {
			_ = response.Body.Close()
		}
		if !errors.Is(err, errSilent) || received.String() != content {
			t.Errorf("the registry has had %q: %v", received.String(), err)
		}
	})
}

func TestARedirectLeadsToNoPrivateAddress(t *testing.T) {
	to := func(host string) *http.Request { return &http.Request{URL: &url.URL{Host: host}} }
	for host, allowed := range map[string]bool{
		"storage.example.com": true, "192.0.2.1": true, "10.0.0.1:5001": true,
		"10.0.0.2": false, "127.0.0.1": false, "169.254.0.1": false, "[::1]": false, "[::ffff:10.0.0.2]": false,
		"0.0.0.0": false, "127.1": false, "0x7f000001": false,
	} {
		if err := checkRedirect(to(host), []*http.Request{to("10.0.0.1:5000")}); (err == nil) != allowed {
			t.Errorf("%s: %v", host, err)
		}
	}
	if checkRedirect(to("example.com"), slices.Repeat([]*http.Request{to("example.com")}, 10)) == nil {
		t.Error("a loop of redirects has no end")
	}
}

func TestARemarkIsOneShortLine(t *testing.T) {
	answer := &transport.Error{Errors: []transport.Diagnostic{
		{Code: "DENIED", Message: "no\x1b[2J\nentry", Detail: "for you"},
		{Code: "UNKNOWN", Message: strings.Repeat("x", 5000), Detail: []string{"left out"}},
	}}
	remark := Remark(answer)
	if !strings.HasPrefix(remark, " (DENIED: no [2J entry: for you; UNKNOWN: xx") || len(remark) > 410 {
		t.Errorf("got %q", remark)
	}
}

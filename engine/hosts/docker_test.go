package hosts

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/context/docker"
	"github.com/docker/cli/cli/context/store"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// useDockerConfig hides the user's own Docker settings behind a folder with the given config.json.
func useDockerConfig(t *testing.T, content string) {
	for _, name := range []string{
		"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH",
		"DOCKER_API_VERSION", "DOCKER_DEFAULT_PLATFORM", "DOCKER_AUTH_CONFIG",
	} {
		t.Setenv(name, "")
	}
	config.SetDir(t.TempDir())
	must(t, os.WriteFile(filepath.Join(config.Dir(), config.ConfigFileName), []byte(content), 0o600))
}

func TestPingDockerNeedsAnAnswerAndNoProgram(t *testing.T) {
	useDockerConfig(t, "{}")
	t.Setenv("PATH", "")
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	want := "tcp://" + server.Listener.Addr().String()
	t.Setenv("DOCKER_HOST", want)
	if address, err := PingDocker(t.Context()); address != want || err != nil {
		t.Errorf("got %s, %v", address, err)
	}

	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "absent"))
	server.Close()
	if _, err := PingDocker(t.Context()); err == nil {
		t.Error("a Docker that does not exist has answered")
	}
}

func TestWhichDockerIsUsed(t *testing.T) {
	for _, test := range []struct {
		name, current, contextVariable, hostVariable, want string
	}{
		{name: "nothing is set", want: client.DefaultDockerHost},
		{name: "the current context", current: "one", want: "tcp://one.invalid:2375"},
		{name: "DOCKER_CONTEXT", current: "one", contextVariable: "two", want: "tcp://two.invalid:2375"},
		{name: "DOCKER_CONTEXT is default", current: "one", contextVariable: "default", want: client.DefaultDockerHost},
		{
			name: "DOCKER_HOST", current: "one", contextVariable: "two", hostVariable: "three.invalid",
			want: "tcp://three.invalid:2375",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			useDockerConfig(t, `{"currentContext": "`+test.current+`"}`)
			contexts := store.New(config.ContextStoreDir(), store.NewConfig(nil))
			for _, name := range []string{"one", "two"} {
				endpoint := docker.EndpointMeta{Host: "tcp://" + name + ".invalid:2375"}
				endpoints := map[string]any{docker.DockerEndpoint: endpoint}
				must(t, contexts.CreateOrUpdate(store.Metadata{Name: name, Endpoints: endpoints}))
			}
			t.Setenv("DOCKER_CONTEXT", test.contextVariable)
			t.Setenv("DOCKER_HOST", test.hostVariable)

			chosen, err := newDockerClient()
			must(t, err)
			if got := chosen.DaemonHost(); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestDockerTLSVariables(t *testing.T) {
	useDockerConfig(t, "{}")
	t.Setenv("DOCKER_HOST", "tcp://lab.invalid:2376")
	t.Setenv("DOCKER_TLS_VERIFY", "1")
	if _, err := dockerEndpointFromVariables(); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("without an authority's certificate, the error is %v", err)
	}

	must(t, os.WriteFile(filepath.Join(config.Dir(), "ca.pem"), []byte("authority"), 0o600))
	endpoint, err := dockerEndpointFromVariables()
	must(t, err)
	if endpoint.SkipTLSVerify || string(endpoint.TLSData.CA) != "authority" {
		t.Errorf("the server is not verified against ca.pem: %+v", endpoint)
	}
}

// A real dockerd could pull only from Docker Hub, so a stand-in answers the two calls.
func TestAMissingImageIsPulledWithTheUsersCredentials(t *testing.T) {
	useDockerConfig(t, `{
		"auths": {"https://index.docker.io/v1/": {"username": "ada", "password": "hunter2"}},
		"proxies": {"default": {"httpsProxy": "http://proxy.invalid"}}
	}`)
	var (
		mu       sync.Mutex
		pulledAs string
		created  container.CreateRequest
	)
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case strings.HasSuffix(request.URL.Path, "/images/create"):
			credentials, _ := authconfig.Decode(request.Header.Get("X-Registry-Auth"))
			pulledAs = credentials.Username + ":" + credentials.Password
		case strings.HasSuffix(request.URL.Path, "/containers/create") && pulledAs == "":
			http.Error(reply, "no such image", http.StatusNotFound)
		case strings.HasSuffix(request.URL.Path, "/containers/create"):
			_ = json.NewDecoder(request.Body).Decode(&created)
			http.Error(reply, "another command has taken the name", http.StatusConflict)
		}
	}))
	defer server.Close()
	t.Setenv("DOCKER_HOST", "tcp://"+server.Listener.Addr().String())

	standIn, err := newDockerClient()
	must(t, err)
	defer standIn.close()
	must(t, buildKitContainer{name: "builder"}.create(t.Context(), standIn))

	mu.Lock()
	defer mu.Unlock()
	if pulledAs != "ada:hunter2" {
		t.Fatalf("the image was pulled as %q", pulledAs)
	}
	if !slices.Contains(created.Env, "HTTPS_PROXY=http://proxy.invalid") {
		t.Errorf("the container lacks the user's proxy: %q", created.Env)
	}
}

func TestAConnectionThroughDockerEndsWithTheProcesssComplaint(t *testing.T) {
	near, far := net.Pipe()
	conn := newExecConn(new(client.NewHijackedResponse(near, "")))
	go func() {
		// A frame is its stream's number, three zeros, and the length of what follows.
		_, _ = io.WriteString(far, "\x01\x00\x00\x00\x00\x00\x00\x04data"+"\x02\x00\x00\x00\x00\x00\x00\x0ano socket\n")
		_ = far.Close()
	}()
	data, err := io.ReadAll(conn)
	if string(data) != "data" || err == nil || err.Error() != "no socket" {
		t.Errorf("got %q, %v", data, err)
	}
	must(t, conn.Close())
}

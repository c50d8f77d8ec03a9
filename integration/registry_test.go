package integration

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/bcrypt"
)

const registryUser, registryPassword = "tester", "registry-password"

// smallTar is smallRoot's content as a layer.
var smallTar = fixture("small.tar", "sh", "-c", `scripts/rootfs "$0.d" && tar -C "$0.d" --owner 0 --group 0 -cf "$0" .`,
	"$OUT")

// testRegistry is a real registry, behind a proxy on loopback that counts requests.
type testRegistry struct {
	host     string
	proxy    *httptest.Server
	requests atomic.Int64
}

// startRegistry starts a registry with its files in dir, and returns it with the function that stops it. A private
// registry asks for registryUser and registryPassword.
func startRegistry(t testing.TB, dir string, private bool) (*testRegistry, func()) {
	t.Helper()
	// The registry listens on a socket, as tests would race for a port. The socket's path must be short.
	sockets, err := os.MkdirTemp(fixtureDir, "")
	if err != nil {
		t.Fatal(err)
	}
	socket := filepath.Join(sockets, "sock")
	config := fmt.Sprintf(`version: 0.1
log: {level: error}
storage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}
http: {net: unix, addr: %q, relativeurls: true}
`, filepath.Join(dir, "data"), socket)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if private {
		hash, _ := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
		must(t, os.WriteFile(filepath.Join(dir, "htpasswd"), fmt.Appendf(nil, "%s:%s\n", registryUser, hash), 0o600))
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", filepath.Join(dir, "htpasswd"))
	}
	must(t, os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	cmd := exec.Command(program(t, "docker-registry", "registry"), "serve", filepath.Join(dir, "config.yml"))
	cmd.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	must(t, cmd.Start())

	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	eventually(t, func() error {
		conn, err := dial(t.Context(), "", "")
		if err == nil {
			err = conn.Close()
		}
		return err
	})
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "registry"})
	proxy.Transport = &http.Transport{DialContext: dial}
	registry := &testRegistry{}
	registry.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		registry.requests.Add(1)
		proxy.ServeHTTP(w, request)
	}))
	registry.host = registry.proxy.Listener.Addr().String()
	return registry, func() {
		registry.proxy.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// smallImage returns an image of BusyBox for this machine, with variables that set it apart from others.
func smallImage(t testing.TB, env ...string) v1.Image {
	t.Helper()
	layer, err := tarball.LayerFromFile(smallTar(t))
	must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Env:        append([]string{"PATH=/bin"}, env...),
			Entrypoint: []string{"false"},
			WorkingDir: "/tmp",
		},
	})
	must(t, err)
	image, err = mutate.AppendLayers(image, layer)
	must(t, err)
	return image
}

// push publishes smallImage below an index, and returns the index's digest.
func (r *testRegistry) push(t testing.TB, repository string, env ...string) string {
	t.Helper()
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add:        smallImage(t, env...),
		Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}},
	})
	ref, err := name.ParseReference(r.host + "/" + repository)
	must(t, err)
	must(t, remote.WriteIndex(ref, index,
		remote.WithAuth(&authn.Basic{Username: registryUser, Password: registryPassword})))
	digest, err := index.Digest()
	must(t, err)
	return digest.String()
}

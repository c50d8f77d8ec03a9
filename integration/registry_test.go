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

var smallTar = fixture("small.tar", "sh", "-c", `scripts/rootfs "$0.d" && tar -C "$0.d" --owner 0 --group 0 -cf "$0" .`,
	"$OUT")

// registry is a real registry, behind a proxy on loopback that counts requests.
type registry struct {
	host     string
	front    *httptest.Server
	requests atomic.Int64
}

func startRegistry(t testing.TB, dir string, private bool) (*registry, func()) {
	t.Helper()
	// A socket in a short path has no port to race for.
	sockets, err := os.MkdirTemp(shared, "")
	if err != nil {
		t.Fatal(err)
	}
	socket := filepath.Join(sockets, "sock")
	config := fmt.Sprintf("version: 0.1\nlog: {level: error}\nstorage: {filesystem: {rootdirectory: %q}, delete: {enabled: true}}\nhttp: {net: unix, addr: %q, relativeurls: true}\n", filepath.Join(dir, "data"), socket)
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
	r := &registry{}
	r.front = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		proxy.ServeHTTP(w, request)
	}))
	r.host = r.front.Listener.Addr().String()
	return r, func() {
		r.front.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// smallImage is BusyBox for this machine, with variables that set it apart.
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
func (r *registry) push(t testing.TB, repository string, env ...string) string {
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

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

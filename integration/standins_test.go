package integration

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// standIn takes the place of a public image, so that the examples run with no registry.
type standIn struct {
	// needs holds a glob for each part of this machine that it is made from.
	needs []string
	root  func(testing.TB) string
	// config has the public image's settings, and those that keep its tools off the network.
	config v1.Config
}

// standInRoot returns the fixture that scripts/standin makes for an image.
func standInRoot(name string) func(testing.TB) string {
	return fixture("standin/"+name, "scripts/standin", "$OUT", name)
}

// standIns holds the stand-in for each image by the image's name, whatever its tag.
var standIns = map[string]standIn{
	"alpine":  {root: smallRoot},
	"busybox": {root: smallRoot},
	"gcc":     {root: standInRoot("gcc"), needs: []string{"/usr/bin/dpkg", "/usr/bin/gcc", "/usr/include/stdio.h"}},
	"golang": {root: standInRoot("golang"), config: v1.Config{Env: []string{
		"PATH=/go/bin:/usr/local/go/bin:/usr/bin:/bin", "GOPATH=/go", "GOTOOLCHAIN=local", "GOSUMDB=off",
	}}},
	"node": {
		root:  standInRoot("node"),
		needs: []string{"/usr/bin/node", "/usr/bin/npm"},
		config: v1.Config{Env: []string{
			"NPM_CONFIG_OFFLINE=true", "NPM_CONFIG_AUDIT=false", "NPM_CONFIG_UPDATE_NOTIFIER=false",
		}},
	},
	"postgres": {root: standInRoot("postgres"), needs: []string{"/usr/lib/postgresql/*/bin/initdb"}, config: v1.Config{
		Env:        []string{"PATH=/usr/bin:/bin", "PGDATA=/var/lib/postgresql/data"},
		Entrypoint: []string{"docker-entrypoint.sh"}, Cmd: []string{"postgres"},
	}},
	// This stand-in has the example's requirements already, so pip has nothing to fetch.
	"python": {
		root: standInRoot("python"),
		needs: []string{
			"/usr/lib/python3/dist-packages/pip", "/usr/lib/python3/dist-packages/psycopg",
			"/usr/lib/python3/dist-packages/pytest",
		},
		config: v1.Config{Env: []string{"PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1"}},
	},
}

// importStandIn imports the stand-in for an image under its reference, with more variables. Ingot then does not ask
// the image's registry.
func (e *testEnv) importStandIn(ref string, env ...string) {
	e.t.Helper()
	name, _, _ := strings.Cut(ref, ":")
	image := standIns[name]
	for _, glob := range image.needs {
		if found, _ := filepath.Glob(glob); len(found) == 0 {
			skipMissing(e.t, glob)
		}
	}
	image.config.Env = slices.Concat(image.config.Env, env)
	if image.config.Entrypoint != nil {
		e.mustRun("image", "import", ref, image.layout(e.t))
		return
	}
	args := []string{"image", "import", ref, image.root(e.t)}
	for _, variable := range image.config.Env {
		args = append(args, "--env", variable)
	}
	e.mustRun(args...)
}

// layout writes an OCI layout, because an imported root filesystem cannot have an entrypoint.
func (i standIn) layout(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	archive := filepath.Join(dir, "root.tar")
	path := filepath.Join(dir, "layout")
	startProcess(t, exec.Command("tar", "-C", i.root(t), "--owner", "0", "--group", "0", "-cf", archive, ".")).exits(0)
	layer, err := tarball.LayerFromFile(archive, tarball.WithCompressionLevel(0))
	must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       i.config,
	})
	must(t, err)
	image, err = mutate.AppendLayers(image, layer)
	must(t, err)
	written, err := layout.Write(path, empty.Index)
	must(t, err)
	must(t, written.AppendImage(image))
	return path
}

// shopModules is a module cache with only what examples/shop downloads. This
// machine's own cache gets it first, so that later runs need no network.
var shopModules = fixture("shop-modules", "sh", "-ec", `
	download() {
		go -C examples/shop mod download
		go -C examples/shop mod download gotest.tools/gotestsum@v1.13.0
		go -C "$(go env GOMODCACHE)/gotest.tools/gotestsum@v1.13.0" mod download
	}
	download
	export GOPROXY="file://$(go env GOMODCACHE)/cache/download" GOSUMDB=off GOMODCACHE="$0" GOFLAGS=-modcacherw
	download`, "$OUT")

package integration

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

var distVersion = flag.String("dist", "", "test the release of this version in dist, and the images in out/images")

// newUser returns a site with no ingot, whose project is a copy of examples/site. Beside that is the root of its image.
func newUser(t *testing.T) *example {
	t.Helper()
	if *distVersion == "" {
		t.Skip("`make dist-test` runs this")
	}
	s := &site{t: t, dir: t.TempDir()}
	s.project, s.env = filepath.Join(s.dir, "project"), []string{
		"PATH=" + absolute(t, "../bin/_peers") + ":" + os.Getenv("PATH"), "HOME=" + s.dir,
	}
	must(t, os.CopyFS(s.project, os.DirFS("../examples/site")))
	e := &example{site: s}
	e.sh(`git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm Start; "$1" ../busybox`, absolute(t, "../scripts/rootfs"))
	return e
}

// sh runs a script in the project, and returns its output.
func (e *example) sh(script string, args ...string) string {
	e.t.Helper()
	return strings.TrimSpace(e.runTool("sh", append([]string{"-ec", script, "sh"}, args...)...))
}

// soon repeats a script until it passes.
func (e *example) soon(script string, args ...string) {
	e.t.Helper()
	eventually(e.t, func() error {
		if out, err := e.tool("sh", append([]string{"-ec", "sleep 0.5; " + script, "sh"}, args...)...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s %q: %w\n%s", script, args, err, out)
		}
		return nil
	})
}

// loadImage starts Docker with one of the images that scripts/dist-images has made.
func (e *example) loadImage(name string) {
	e.t.Helper()
	must(e.t, e.startDocker())
	e.t.Cleanup(func() { e.sh(`docker ps --all --quiet | xargs -r docker rm --force`) })
	e.runTool("docker", "load", "--input", absolute(e.t, "../out/images/"+name+".tar"))
}

// lendGo gives the site this machine's Go settings and caches.
func (e *example) lendGo() {
	e.t.Helper()
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "CGO_ENABLED"} {
		value, err := (&site{}).tool("go", "env", name).Output()
		must(e.t, err)
		e.env = append(e.env, name+"="+strings.TrimSpace(string(value)))
	}
}

// distFile is the name of this machine's archive or package.
func distFile(extension string) string {
	return "ingot_" + strings.TrimPrefix(*distVersion, "v") + "_linux_" + runtime.GOARCH + extension
}

// firstRun is what a new user does in the project. It prints the version, and then the run's document.
const firstRun = `ingot --version; ingot image import busybox:1.37 ../busybox >&2; ingot run --json`

// passes checks what firstRun has printed, and returns the hosts of the jobs.
func (e *example) passes(printed, version, want string) (hosts []string) {
	e.t.Helper()
	first, document, _ := strings.Cut(printed, "\n")
	e.holds(first, "ingot "+version+" ")
	for _, job := range decode[runDocument](e.t, document).Jobs {
		hosts = append(hosts, job.Host)
		if fate(job.Status, job.Cached) != want {
			e.t.Errorf("want all jobs %s: %+v", want, job)
		}
	}
	if len(hosts) != 3 {
		e.t.Fatalf("want three jobs:\n%s", document)
	}
	return hosts
}

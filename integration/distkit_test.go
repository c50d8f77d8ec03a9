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

// newDistUser returns the environment of a new user, who has not installed ingot. The project is a copy of
// examples/site, and ../busybox is the root filesystem for its image.
func newDistUser(t *testing.T) *exampleProject {
	t.Helper()
	if *distVersion == "" {
		t.Skip("`make dist-test` runs this")
	}
	env := &testEnv{t: t, dir: t.TempDir()}
	env.project = filepath.Join(env.dir, "project")
	env.vars = []string{
		"PATH=" + absolute(t, "../bin/_peers") + ":" + os.Getenv("PATH"), "HOME=" + env.dir,
	}
	must(t, os.CopyFS(env.project, os.DirFS("../examples/site")))
	example := &exampleProject{testEnv: env}
	example.sh(`git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm Start; `+
		`"$1" ../busybox`, absolute(t, "../scripts/rootfs"))
	return example
}

// sh runs a script in the project, and returns its output.
func (e *exampleProject) sh(script string, args ...string) string {
	e.t.Helper()
	return strings.TrimSpace(e.runTool("sh", append([]string{"-ec", script, "sh"}, args...)...))
}

// retry repeats a shell script until it passes.
func (e *exampleProject) retry(script string, args ...string) {
	e.t.Helper()
	eventually(e.t, func() error {
		out, err := e.tool("sh", append([]string{"-ec", "sleep 0.5; " + script, "sh"}, args...)...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s %q: %w\n%s", script, args, err, out)
		}
		return nil
	})
}

// loadImage starts Docker with one of the images that scripts/dist-images has made.
func (e *exampleProject) loadImage(name string) {
	e.t.Helper()
	must(e.t, e.startDocker())
	e.t.Cleanup(func() { e.sh(`docker ps --all --quiet | xargs -r docker rm --force`) })
	e.runTool("docker", "load", "--input", absolute(e.t, "../out/images/"+name+".tar"))
}

// shareGoCaches gives the environment this machine's Go settings and caches.
func (e *exampleProject) shareGoCaches() {
	e.t.Helper()
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOFLAGS", "CGO_ENABLED"} {
		value, err := (&testEnv{}).tool("go", "env", name).Output()
		must(e.t, err)
		e.vars = append(e.vars, name+"="+strings.TrimSpace(string(value)))
	}
}

// distFile returns the name of the release's archive or package for this machine.
func distFile(extension string) string {
	return "ingot_" + strings.TrimPrefix(*distVersion, "v") + "_linux_" + runtime.GOARCH + extension
}

// firstRun is what a new user does in the project. It prints the version, and then the run's document.
const firstRun = `ingot --version; ingot image import busybox:1.37 ../busybox >&2; ingot run --json`

// checkFirstRun checks the output of firstRun: ingot has the version, and all three jobs have the outcome label want.
// It returns the hosts of the jobs.
func (e *exampleProject) checkFirstRun(printed, version, want string) (hosts []string) {
	e.t.Helper()
	first, document, _ := strings.Cut(printed, "\n")
	e.contains(first, "ingot "+version+" ")
	for _, job := range decode[runDocument](e.t, document).Jobs {
		hosts = append(hosts, job.Host)
		if outcomeLabel(job.Status, job.Cached) != want {
			e.t.Errorf("want all jobs %s: %+v", want, job)
		}
	}
	if len(hosts) != 3 {
		e.t.Fatalf("want three jobs:\n%s", document)
	}
	return hosts
}

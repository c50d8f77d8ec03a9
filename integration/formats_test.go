package integration

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/bundle"
	sharedcache "github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/fleet/release"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

// Each archive in formatsDir is what one version wrote, and every later one has to read.
func TestStoredFormatsStayReadable(t *testing.T) {
	t.Parallel()
	versions, err := os.ReadDir(formatsDir)
	must(t, err)
	for _, version := range versions {
		for name, open := range map[string]func(stage){
			"home": stage.openHome, "shared cache": stage.openSharedCache, "evidence": stage.openEvidence,
			"release": stage.openRelease, "database": stage.openDatabase, "backup": stage.openBackup,
		} {
			t.Run(version.Name()+" "+name, func(t *testing.T) {
				s := newStage(t)
				s.hasOlderKeys = version.Name() == "v1.tar.gz"
				timeCommand(t, exec.Command("tar", "--extract", "--touch", "--file",
					filepath.Join(formatsDir, version.Name()), "--directory", s.project))
				open(s)
			})
		}
	}
}

func (s stage) prints(m *site, want string, args ...string) {
	s.t.Helper()
	if got := m.ok(args...); !strings.Contains(got, want) {
		s.t.Errorf("ingot %s prints\n%s\nwant %q", args, got, want)
	}
}

// isCached also holds the format of job keys, as no other key finds the results.
func (s stage) isCached(m *site, args ...string) {
	s.t.Helper()
	run := m.start(append([]string{"run", "--locked", "--offline", "--json", "-o", "../again"}, args...)...).
		exits(0).says("| prepared")
	document := decode[soakDocument](s.t, run.stdout.String())
	if got := run.fates(); strings.Count(got, "=cached") != 2 || document.Jobs[0].Outputs["version"] != "1.0" {
		s.t.Errorf("the jobs are %s: %s", got, run.stdout.String())
	}
	if got := s.read("again/package/app.pkg") + s.read("again/build/tests.xml"); !strings.HasPrefix(got,
		"ONE\n<testsuite>") {
		s.t.Errorf("the artifact and the report hold %q", got)
	}
}

var fixtureNamespace = cache.Namespace{Project: "shop", Scope: cache.Trusted}

// opensResults finds the results of the last run under the keys that it had, and reads their files.
func (s stage) opensResults(m *site, find func(*cas.Store, job.Key) *job.Result) {
	s.t.Helper()
	store, err := cas.Open(filepath.Join(s.project, "home", "store"))
	must(s.t, err)
	type listedRun struct{ Jobs []struct{ Key job.Key } }
	var files strings.Builder
	for _, listed := range decode[struct{ Runs []listedRun }](s.t, m.ok("runs", "--json")).Runs[0].Jobs {
		result := find(store, listed.Key)
		if result == nil || !store.Keep(result.Blobs()...) {
			s.t.Fatalf("the result under %s is %+v", listed.Key, result)
		}
		must(s.t, bundle.Walk(store, result.Artifacts, func(entry archive.Entry, content io.Reader) error {
			text, err := io.ReadAll(content)
			fmt.Fprintf(&files, "%s=%s", entry.Path, text)
			return err
		}))
	}
	if files.String() != "app=one\napp.pkg=ONE\n" {
		s.t.Errorf("the artifacts are %q", files.String())
	}
}

func (s stage) fromSharedCache(store *cas.Store, key job.Key) *job.Result {
	trusted, err := keys.Read(filepath.Join(s.project, "ci.pub"))
	must(s.t, err)
	opened, err := sharedcache.Open(sharedcache.Options{
		Address: filepath.Join(s.project, "shared"), Namespace: fixtureNamespace, Blobs: store,
		Trusted: trusted, Timeout: patience, Events: func(job.Event) {},
	})
	must(s.t, err)
	return opened.Result(s.t.Context(), key, func(*job.Result) bool { return true })
}

func (s stage) openHome() {
	m := s.machine("home", "shop")
	if runs := m.ok("runs"); strings.Count(runs, "passed") < 2 {
		s.t.Errorf("the history is:\n%s", runs)
	}
	s.prints(m, "prepared\n", "logs", "build")
	s.prints(m, "notes:1", "image", "list")
	s.prints(m, "of a budget of 1", "cache")
	if s.hasOlderKeys {
		s.prints(m, "its result is from an earlier release", "plan", "--offline", "--scope", "trusted")
		s.opensResults(m, func(store *cas.Store, key job.Key) *job.Result {
			result, _ := cache.New(store, fixtureNamespace).Load(key)
			return result
		})
	} else {
		s.isCached(m, "--scope", "trusted")
	}
	s.write("shop/main", "two\n")
	s.prints(m, "input changed: main", "plan", "--offline", "--scope", "trusted")

	// No command shows these without a daemon that has their filesystems.
	store, err := cas.Open(filepath.Join(s.project, "home", "store"))
	must(s.t, err)
	image, err := store.Pins()
	if err != nil || len(image) != 1 || !store.Keep(image[0].Blobs...) {
		s.t.Errorf("the imported images are %+v: %v", image, err)
	}
	records := globbed(filepath.Join(s.project, "home", "store", "records", "step.*"))
	for _, record := range records {
		if step := decode[cache.Step](s.t, contentOf(s.t, record)); step.Execution == "" ||
			step.Result.Status != job.Passed || !store.Keep(step.Blobs()...) {
			s.t.Errorf("a step's record is %+v", step)
		}
	}
	if len(records) != 3 {
		s.t.Errorf("%d steps have records", len(records))
	}
}

func (s stage) openSharedCache() {
	// The home loses its results. It keeps the record that its image came from the registry, which it cannot ask.
	for _, record := range globbed(filepath.Join(s.project, "home", "store", "records", "*")) {
		if !strings.HasPrefix(filepath.Base(record), "tag.") {
			must(s.t, os.Remove(record))
		}
	}
	m := s.machine("home", "shop")
	if s.hasOlderKeys {
		s.opensResults(m, s.fromSharedCache)
	} else {
		s.isCached(m, "--shared-cache", "../shared")
	}
	s.prints(m, fmt.Sprint("entries  ", len(globbed(s.project+"/shared/entries/*"))), "cache",
		"--shared-cache", "../shared")
}

func (s stage) openEvidence() {
	m := s.machine("home", ".")
	file := "out/package/app.pkg"
	s.prints(m, "build", "verify", file, "--evidence", "evidence")
	s.prints(m, "build", "verify", file)
	s.prints(m, "Admitted", "admit", file, "--evidence", "evidence", "--policy", "policy.yml")
	// The log goes on from the fixture's, with its key.
	signed := []string{"--scope", "trusted", "--sign-key", "../ci.key"}
	shop := s.machine("home", "shop")
	if s.hasOlderKeys {
		// The fixture has no layers, so its own jobs cannot execute.
		s.write("shop/ingot.yml", "name: shop\njobs: {later: {image: 'later:1', network: none, run: 'true'}}\n")
		shop.ok("image", "import", "later:1", smallRoot(s.t))
		shop.ok(append([]string{"run"}, signed...)...)
	} else {
		s.isCached(shop, signed...)
	}
	s.prints(m, "from entry 1 to entry 3", "verify", "--log", "--evidence", "evidence")
}

func (s stage) openRelease() {
	private, err := signing.Read(filepath.Join(s.project, "ci.key"))
	must(s.t, err)
	public, err := keys.Read(filepath.Join(s.project, "ci.pub"))
	must(s.t, err)
	got, signed, err := release.Open([]byte(s.read("release.json")), public)
	if want := (release.Release{Version: "v1.2.3", Platform: "linux/amd64", Digest: digest.FromString("program"), Size: 7}); got != want || !signed || err != nil {
		s.t.Errorf("the release is %+v, signed %t: %v", got, signed, err)
	}
	if private.Public().ID() != public[0].ID() {
		s.t.Error("the keys are no pair")
	}
}

func (s stage) openDatabase() { s.openServer("server") }

func (s stage) openBackup() {
	s.write("restored/server/secrets.key", s.read("server/server/secrets.key"))
	s.machine("restored", ".").ok("server", "restore", "backup.tar")
	s.openServer("restored")
}

// The agent has no token, so only its identity lets it in.
func (s stage) openServer(home string) {
	s.machine(home, ".").ok("server", "token")
	server, stop := s.fleet(home, func(*site) []string { return nil })
	defer stop()
	runs := decode[struct{ Runs []struct{ ID string } }](s.t, server.ok("runs", "--json")).Runs
	if len(runs) != 1 {
		s.t.Fatalf("the runs are %v", runs)
	}
	deployed := fmt.Sprintf("deployed one with %x", sha256.Sum256([]byte(sealedSecret)))
	server.start("attach", runs[0].ID, "-o", "../again", "--evidence", "../signed").exits(0).says(deployed)
	s.write("keys.pem", server.ok("admin", "keys"))
	s.prints(server, "build", "verify", "../again/build/app", "--evidence", "../signed", "--key", "../keys.pem")
	s.prints(server, runs[0].ID, "deployments", "production")
	// It takes the run's files, the environment's policy and the sealed secret.
	server.start("rollback", "production", "--run", runs[0].ID).exits(0).says(deployed)
	s.prints(server, `"built"`, "deployments", "production", "--json", "-n", "1")
}

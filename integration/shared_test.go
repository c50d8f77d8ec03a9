package integration

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const sharedJobs = `  build:
    caches: {objects: /objects}
    inputs: [lock, main]
    steps:
      - {name: install, inputs: lock, run: "mkdir -p /deps; cat /proc/sys/kernel/random/uuid > /deps/id; ln -s id /deps/link; rm /bin/wc; echo FROM=install >> $INGOT_ENV"}
      - {name: compile, run: "echo warm with $(ls /objects); touch /objects/$(cat main); ! test -e /bin/wc; echo $FROM bulk-$(cat main) > app; cp /deps/link id"}
    artifacts: [app, id]
  test: {needs: build, inputs: [check], run: cat app}
`

// runner is an empty home with the project, which has used the shared cache by the end of the test.
func runner(t *testing.T, address, main string, env ...string) *site {
	s := newSite(t)
	s.pipeline(sharedJobs)
	for name, content := range map[string]string{"lock": "1", "main": main, "check": "1"} {
		s.write(name, content)
	}
	s.env = slices.Concat(s.env, []string{"INGOT_SHARED_CACHE=" + address, "INGOT_SCOPE=branch"}, env)
	return s
}

// fates runs, and requires what became of each job and, after a colon, its steps.
func (s *site) fates(want string, args ...string) (said string) {
	s.t.Helper()
	run := s.start(append([]string{"run", "--json"}, args...)...).exits(0)
	var got []string
	for _, job := range run.document().Jobs {
		var steps []string
		for _, step := range job.Steps {
			steps = append(steps, fate(step.Status, step.Cached))
		}
		got = append(got, "cached")
		if !job.Cached {
			got[len(got)-1] = strings.Join(steps, ":")
		}
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("got %q, want %q:\n%s", got, want, run.stderr.String())
	}
	return run.stderr.String()
}

func eachKindOfCache(t *testing.T, test func(t *testing.T, address string)) {
	t.Parallel()
	t.Run("folder", func(t *testing.T) {
		t.Parallel()
		test(t, filepath.Join(t.TempDir(), "cache"))
	})
	t.Run("registry", func(t *testing.T) {
		t.Parallel()
		r, stop := startRegistry(t, t.TempDir(), false)
		t.Cleanup(stop)
		test(t, "oci://"+r.host+"/team/cache")
	})
}

func TestNoRunnerStartsCold(t *testing.T) {
	eachKindOfCache(t, func(t *testing.T, address string) {
		first := runner(t, address, "a")
		requireText(t, first.fates("ran:ran ran", "-o", "out"), "uploaded 2 results, 1 step, 1 cache mount", "!warning")

		second := runner(t, address, "a")
		requireText(t, second.ok("plan"), "2 cached")
		requireText(t, second.fates("cached cached"), "| install bulk-a", "!uploaded")
		second.start("daemon", "status").exits(1)
		hasArchive := func() bool { return fileWith(filepath.Join(second.home(), "store"), "./app\x00") != "" }
		if hasArchive() {
			t.Error("a hit has downloaded the artifacts")
		}
		second.write("check", "2")
		requireText(t, second.fates("cached ran"), "| install bulk-a")
		second.ok("run", "-o", "out")

		third := runner(t, address, "b")
		requireText(t, third.fates("cached:ran ran", "-o", "out"), "warm with a", "| install bulk-b", "1 cache mount",
			"!warning")
		if id := first.read("out/build/id"); third.read("out/build/id") != id || second.read("out/build/id") != id {
			t.Error("the first step has run again")
		}
		// The same files with new times are no change.
		third.write("ingot.yml", strings.Replace(third.read("ingot.yml"), "echo warm", "echo  warm", 1))
		requireText(t, third.fates("cached:ran cached"), "uploaded 1 result to", "!cache mount")

		requireText(t, first.ok("cache", "--shared-cache", address), "entries  8")
		requireText(t, first.ok("cache", "prune", "--shared-cache", address, "--unused-for", "1h"),
			"entries removed  0")
		requireText(t, first.ok("cache", "prune", "--shared-cache", address, "--keep", "8KB", "--json"),
			`!"entries": 0,`, `!"removed": 0,`)
		requireText(t, runner(t, address, "b").start("run", "-o", "out").exits(0).stderr.String(), "!warning")
		requireText(t, first.ok("cache", "prune", "--shared-cache", address, "--unused-for", "1ms"),
			"entries          0")
		if left, _ := os.ReadDir(filepath.Join(address, "blobs")); len(left) > 0 {
			t.Errorf("blobs are left: %v", left)
		}
		runner(t, address, "a").fates("ran:ran ran")
	})
}

func TestAStockDaemonUsesTheSharedCache(t *testing.T) {
	t.Parallel()
	address := t.TempDir()
	onStock := func(main string) *site {
		host, _ := startStock(t, true)
		return runner(t, address, main, "INGOT_HOST="+host)
	}
	requireText(t, onStock("a").fates("ran:ran ran"), "2 results, 1 step, 1 cache mount", "!warning")
	requireText(t, runner(t, address, "b").fates("cached:ran ran"), "warm with a\n", "!warning")
	requireText(t, onStock("c").fates("cached:ran ran"), "warm with a b\n", "!warning")
}

func TestEightWritersLoseNoEntry(t *testing.T) {
	eachKindOfCache(t, func(t *testing.T, address string) {
		const jobs = "  own: {matrix: {N: [%s]}, inputs: [], run: echo $N > out, artifacts: out}\n  all: {inputs: [], run: echo same > out, artifacts: out}\n"
		// They share a host, which spares the test eight daemons.
		host := newSite(t)
		host.start("daemon", "serve").says("listening on")
		var writers []*running
		for i := range 8 {
			s := runner(t, address, "", "INGOT_HOST=unix://"+filepath.Join(host.home(), "daemon", "ingot.sock"))
			s.pipeline(fmt.Sprintf(jobs, fmt.Sprintf("a%d, b%[1]d", i)))
			writers = append(writers, s.start("run"))
		}
		for _, writer := range writers {
			requireText(t, writer.exits(0).stderr.String(), "!warning")
		}
		reader := runner(t, address, "")
		reader.pipeline(fmt.Sprintf(jobs, "a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7"))
		requireText(t, reader.start("run", "-o", "out").exits(0).stderr.String(), ": 17 cached", "!warning")
	})
}

func entriesIn(t *testing.T, dir, pattern string) []string {
	names, _ := filepath.Glob(filepath.Join(dir, "entries", "ingot-v1-"+pattern+"-*"))
	if len(names) == 0 {
		t.Fatalf("there is no entry %s", pattern)
	}
	return names
}

func TestOnlyWhatATrustedKeySignedIsTrusted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	keys := t.TempDir()
	const job = "  job: {inputs: main, run: cat main}\n"
	use := func(address, main string, env ...string) *site {
		s := runner(t, address, main,
			append([]string{"INGOT_SCOPE=trusted", "INGOT_TRUST_KEYS=" + keys + "/ci.pub"}, env...)...)
		s.pipeline(job)
		return s
	}
	s := use(dir, "a", "INGOT_SIGN_KEY="+keys+"/ci.key")
	s.ok("key", "generate", keys+"/ci")
	s.ok("key", "generate", keys+"/other")
	s.start("key", "generate", keys+"/ci").exits(2)
	s.fates("ran")
	genuine := entriesIn(t, dir, "trusted-result")[0]
	original := decode[ocispec.Manifest](t, contentOf(t, genuine))
	elsewhere := func(change func(*site)) ocispec.Manifest {
		other := t.TempDir()
		s := use(other, "a", "INGOT_SIGN_KEY="+keys+"/ci.key")
		change(s)
		s.fates("ran")
		must(t, os.CopyFS(filepath.Join(dir, "blobs"), os.DirFS(filepath.Join(other, "blobs"))))
		return decode[ocispec.Manifest](t, contentOf(t, entriesIn(t, other, "*-result")[0]))
	}
	otherKey := elsewhere(func(s *site) { s.write("main", "b") })
	otherProject := elsewhere(func(s *site) {
		s.write("ingot.yml", strings.Replace(s.read("ingot.yml"), "name: test", "name: other", 1))
		s.write("main", "c")
	})
	branch := elsewhere(func(s *site) {
		s.env = append(s.env, "INGOT_SCOPE=branch")
		s.write("main", "d")
	})
	stranger := elsewhere(func(s *site) {
		s.env = append(s.env, "INGOT_SIGN_KEY="+keys+"/other.key")
		s.write("main", "e")
	})
	renamed := func(m ocispec.Manifest) ocispec.Manifest {
		m.Annotations["io.ingot.cache.name"] = original.Annotations["io.ingot.cache.name"]
		return m
	}
	altered := original
	altered.Config = otherKey.Config

	for _, scope := range []string{"trusted", "branch", "fork", "local"} {
		requireText(t, use(dir, "a", "INGOT_SCOPE="+scope).ok("plan"), "1 cached")
	}
	reader := use(dir, "a")
	for _, c := range []struct {
		warning string
		entry   func() ocispec.Manifest
	}{
		{"copied from another key, project or scope", func() ocispec.Manifest { return otherProject }},
		{"altered or copied after it was signed", func() ocispec.Manifest { return renamed(otherProject) }},
		{"altered or copied after it was signed", func() ocispec.Manifest { return renamed(otherKey) }},
		{"altered or copied after it was signed", func() ocispec.Manifest { return altered }},
		{"it is not signed", func() ocispec.Manifest { return renamed(branch) }},
		{"which no --trust-key names", func() ocispec.Manifest { return renamed(stranger) }},
		{"it is damaged", func() ocispec.Manifest { return ocispec.Manifest{} }},
	} {
		data, _ := json.Marshal(c.entry())
		must(t, os.WriteFile(genuine, data, 0o644))
		plan := reader.start("plan").exits(0).says("warning: ignoring a trusted entry").says(c.warning)
		requireText(t, plan.stdout.String(), "1 will run")
	}
	requireText(t, reader.fates("ran"), "a trusted run needs --sign-key", "!uploaded 1")

	// What was fetched stops counting with its key.
	data, _ := json.Marshal(original)
	must(t, os.WriteFile(genuine, data, 0o644))
	reader = use(dir, "a")
	reader.fates("cached")
	reader.env = append(reader.env, "INGOT_TRUST_KEYS="+keys+"/other.pub")
	reader.fates("ran")
}

func TestNothingOfABranchReachesATrustedRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	host := newSite(t)
	host.start("daemon", "serve").says("listening on")
	host.ok("key", "generate", host.dir+"/ci")
	// One home and one daemon serve all scopes.
	s := runner(t, dir, "a", "INGOT_HOST=unix://"+filepath.Join(host.home(), "daemon", "ingot.sock"),
		"INGOT_SIGN_KEY="+host.dir+"/ci.key")
	requireText(t, s.fates("ran:ran ran", "--scope", "local"), "!uploaded")
	for _, scope := range []string{"fork", "branch", "trusted"} {
		requireText(t, s.fates("ran:ran ran", "--scope", scope), "warm with\n", "uploaded")
	}
	// The other way round, results and mounts are taken, and steps are not.
	s.write("main", "b")
	s.fates("cached:ran ran", "--scope", "trusted")
	s.fates("cached cached", "--scope", "branch")
	requireText(t, runner(t, dir, "c", "INGOT_SCOPE=local", "INGOT_TRUST_KEYS="+host.dir+"/ci.pub").
		fates("ran:ran ran"), "warm with a b\n", "!uploaded")
}

func TestNoSecretIsUploaded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const value = "a-secret-for-no-cache"
	s := runner(t, dir, "a", "TOKEN="+value)
	s.write(".wh.file", "")
	// Backwards, the secret is not found in the cache, and stays there.
	s.pipeline(`  login: {caches: {c: /c}, inputs: [], reuse: true, steps: ["true", {secrets: TOKEN, run: echo $TOKEN | tee kept | rev > /c/token}, "true", "true"]}
  copies: {needs: login, caches: {c: /c}, inputs: [], steps: [cp /c/token ., "true"]}
  odd: {inputs: .wh.file, steps: [ls -A, "true"]}
`)
	said := s.start("run", "--secret", "TOKEN").exits(0).stderr.String()
	requireText(t, said, `the cache "c" is not uploaded, as a step with a secret has used it`,
		`whose name starts with ".wh."`, "3 results to")
	// This run cannot know the value, and one job passes it on to another cache.
	s.pipeline("  copies: {caches: {c: /c, d: /d}, inputs: [], steps: [cp /c/token /d, 'true']}\n  last: {needs: copies, caches: {d: /d}, inputs: [], steps: [cp /d/token ., 'true']}\n")
	requireText(t, s.start("run").exits(0).stderr.String(), `the cache "d" is not uploaded`, "2 results to")
	// It may also stand in the source.
	s.write("main", value)
	s.pipeline("  reads: {caches: {e: /e}, steps: [cp main /e, 'true']}\n  has: {secrets: TOKEN, inputs: [], run: 'true'}\n")
	requireText(t, s.start("run", "--secret", "TOKEN").exits(0).stderr.String(),
		`the cache "e" is not uploaded: it holds`, "of reads is not uploaded: it holds")
	if path := cmp.Or(fileWith(dir, value), fileWith(dir, "ehcac-on-rof-terces-a")); path != "" {
		t.Errorf("%s holds the secret", path)
	}
}

func TestASeededMountIsNeverFresherThanTheSource(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const job = `  make:
    caches: {o: /workspace/obj}
    run: |
      [ obj/out -nt main ] || [ -e obj/out -a ! obj/out -ot main ] || cp main obj/out
      echo "made from $(cat obj/out)"
      %s
`
	ahead := runner(t, dir, "a")
	ahead.pipeline(fmt.Sprintf(job, `touch -d "@$(($(date +%s) + 3600))" obj/out; cd obj; seq 20000 | xargs touch`))
	ahead.fates("ran")
	native, _ := startStock(t, false, "--oci-worker-snapshotter", "native")
	for _, host := range []string{"local", native} {
		s := runner(t, dir, "", "INGOT_HOST="+host)
		// BusyBox compares whole seconds.
		s.pipeline(fmt.Sprintf(job, "test -e obj/20000; sleep 1"))
		for _, main := range []string{"b" + host, "c" + host} {
			s.write("main", main)
			requireText(t, s.fates("ran"), "made from "+main, "!warning")
		}
	}
}

func TestASeededMountOfAnotherCommitIsNotShipped(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Each runner finds the snapshot that the one before it has left.
	for _, main := range []string{"a", "b", "a"} {
		s := runner(t, dir, main)
		s.write("build.sh", "cp main /obj/app")
		s.pipeline(`  ship:
    caches: {obj: /obj}
    steps: [sh build.sh, {reuse: false, run: echo shipping $(cat /obj/app)}]
`)
		s.start("run").exits(0).says("| shipping " + main)
	}
}

func TestWhatCouldNotBeUploadedIsUploadedLater(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := runner(t, dir, "a")
	s.fates("ran:ran ran")
	must(t, os.Remove(entriesIn(t, dir, "branch-step")[0]))
	must(t, errors.Join(os.Remove(filepath.Join(dir, "tmp")), os.WriteFile(filepath.Join(dir, "tmp"), nil, 0o644)))
	s.write("ingot.yml", strings.Replace(s.read("ingot.yml"), "touch /objects/$(cat main)",
		"[ -e /objects/b ] || { touch /objects/b; sleep 3; }", 1))
	requireText(t, s.fates("cached:ran cached"), "cannot be written")
	must(t, os.Remove(filepath.Join(dir, "tmp")))
	s.write("main", "c")
	requireText(t, s.fates("cached:ran ran"), "1 step, 1 cache mount")
	requireText(t, runner(t, dir, "d").fates("cached:ran ran"), "warm with a b\n")
}

func TestNoCacheReplacesAStepOnEveryHost(t *testing.T) {
	t.Parallel()
	s := runner(t, t.TempDir(), "a", "INGOT_SCOPE=local")
	stock, _ := startStock(t, false)
	s.fates("ran:ran ran")
	s.fates("ran:ran ran", "--no-cache", "--host", stock)
	s.write("main", "b")
	s.fates("ran:ran ran")
}

func TestAnInterruptedRunLeavesNoSecretOnAStockDaemon(t *testing.T) {
	t.Parallel()
	const value = "a-secret-for-no-disk"
	stock, _ := startStock(t, false)
	s := runner(t, t.TempDir(), "a", "INGOT_HOST="+stock, "TOKEN="+value)
	s.pipeline("  job: {secrets: TOKEN, run: echo $TOKEN > /kept; echo written; sleep 600}\n")
	run := s.start("run", "--secret", "TOKEN").says("| written")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.exits(130)
	if path := fileWith(filepath.Dir(strings.TrimPrefix(stock, "unix://")), value); path != "" {
		t.Errorf("%s holds the secret", path)
	}
}

func TestAFaultyCacheCostsAWarning(t *testing.T) {
	t.Parallel()
	r, stop := startRegistry(t, t.TempDir(), false)
	t.Cleanup(stop)
	var fault atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.host})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if f := fault.Load(); f == nil || !(*f)(w, request) {
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(front.Close)
	address := "oci://" + front.Listener.Addr().String() + "/cache"
	runner(t, address, "a").fates("ran:ran ran")
	refuse := func(status int, when func(*http.Request) bool) func(http.ResponseWriter, *http.Request) bool {
		return func(w http.ResponseWriter, request *http.Request) bool {
			if !when(request) {
				return false
			}
			if status == 0 {
				<-request.Context().Done()
			} else {
				w.WriteHeader(status)
			}
			return true
		}
	}
	always := func(*http.Request) bool { return true }
	writes := func(request *http.Request) bool {
		return request.Method != http.MethodGet && request.Method != http.MethodHead
	}
	blobs := func(request *http.Request) bool { return strings.Contains(request.URL.Path, "/blobs/sha256") }
	for _, c := range []struct {
		name, main, fates, warning string
		fault                      func(http.ResponseWriter, *http.Request) bool
	}{
		{"down", "a", "ran:ran ran", "cannot be read", refuse(http.StatusBadGateway, always)},
		{"silent", "a", "ran:ran ran", "no answer for 2s", refuse(0, always)},
		{"stalling", "a", "ran:ran ran", "no answer for 2s", refuse(0, blobs)},
		{
			"read-only", "b", "cached:ran ran", "cannot be written: access is denied",
			refuse(http.StatusForbidden, writes),
		},
		{
			"full", "b", "cached:ran ran", "cannot be written: it answers 507",
			refuse(http.StatusInsufficientStorage, writes),
		},
	} {
		fault.Store(&c.fault)
		timeout := map[bool]string{true: "2s", false: "1m"}[strings.Contains(c.warning, "2s")]
		if said := runner(t, address, c.main, "INGOT_SHARED_CACHE_TIMEOUT="+timeout).fates(c.fates); !strings.Contains(said, c.warning) || strings.Count(said, "warning:") != 1 {
			t.Errorf("a cache that is %s:\n%s", c.name, said)
		}
	}
}

func TestLostBlobsAreMadeAfresh(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	runner(t, dir, "a").fates("ran:ran ran")
	for _, damage := range []func(path string) error{os.Remove, func(path string) error {
		return os.WriteFile(path, []byte(strings.ReplaceAll(contentOf(t, path), "bulk-a", "BULK-A")), 0o644)
	}} {
		must(t, damage(fileWith(filepath.Join(dir, "blobs"), "./app\x00")))
		s := runner(t, dir, "a")
		s.pipeline(sharedJobs + "  deploy: {reuse: false, inputs: [], run: echo deployed}\n  after: {needs: [deploy, test], when: always, inputs: [], reuse: false, run: echo at the end}\n")
		s.write("check", fmt.Sprint(s.dir))
		said := s.fates("cached:ran ran ran ran")
		requireText(t, said, "lacks a blob", "starting again", "| install bulk-a", "!BULK")
		if strings.Count(said, "| deployed") != 1 || strings.Count(said, "| at the end") != 1 {
			t.Errorf("a job has run twice:\n%s", said)
		}
		// That has repaired the cache.
		requireText(t, runner(t, dir, "a").fates("cached cached", "-o", "out"), "!warning")
	}
	all, _ := filepath.Glob(filepath.Join(dir, "blobs", "*"))
	for _, path := range all {
		must(t, os.Truncate(path, 3))
	}
	runner(t, dir, "a").fates("ran:ran ran")

	// A folder that cannot be written.
	requireText(t, runner(t, filepath.Join(all[0], "cache"), "a").fates("ran:ran ran"), "warning: the shared cache")
}

func TestAnOldPassDoesNotComeBackFromTheSharedCache(t *testing.T) {
	t.Parallel()
	s := runner(t, t.TempDir(), "a")
	s.pipeline("  flaky: {caches: {c: /c}, steps: [mkdir /c/once, 'true']}\n")
	s.ok("run")
	s.start("run", "--no-cache").exits(1)
	s.start("run").exits(1)
}

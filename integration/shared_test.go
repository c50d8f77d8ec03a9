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

// sharedJobs is the pipeline of newCacheClient. The first step of build depends on the file lock, the second also on
// main, and the job test on check.
const sharedJobs = `  build:
    caches: {objects: /objects}
    inputs: [lock, main]
    steps:
      - {name: install, inputs: lock, run: "mkdir -p /deps; cat /proc/sys/kernel/random/uuid > /deps/id; ln -s id /deps/link; rm /bin/wc; echo FROM=install >> $INGOT_ENV"}
      - {name: compile, run: "echo warm with $(ls /objects); touch /objects/$(cat main); ! test -e /bin/wc; echo $FROM bulk-$(cat main) > app; cp /deps/link id"}
    artifacts: [app, id]
  test: {needs: build, inputs: [check], run: cat app}
`

// newCacheClient returns an empty home that uses the shared cache at the address, in the scope branch. Its project has
// sharedJobs, and main is the content of the file of that name.
func newCacheClient(t *testing.T, address, main string, vars ...string) *testEnv {
	env := newTestEnv(t)
	env.writePipeline(sharedJobs)
	for name, content := range map[string]string{"lock": "1", "main": main, "check": "1"} {
		env.write(name, content)
	}
	env.vars = slices.Concat(env.vars, []string{"INGOT_SHARED_CACHE=" + address, "INGOT_SCOPE=branch"}, vars)
	return env
}

// runExpectingSteps makes a run that must pass, checks its jobs, and returns its standard error. want has a word for
// each job: "cached", or the outcome labels of the job's steps with colons between them, such as "cached:ran".
func (e *testEnv) runExpectingSteps(want string, args ...string) (stderr string) {
	e.t.Helper()
	run := e.start(append([]string{"run", "--json"}, args...)...).exits(0)
	var got []string
	for _, job := range run.document().Jobs {
		var steps []string
		for _, step := range job.Steps {
			steps = append(steps, outcomeLabel(step.Status, step.Cached))
		}
		got = append(got, "cached")
		if !job.Cached {
			got[len(got)-1] = strings.Join(steps, ":")
		}
	}
	if strings.Join(got, " ") != want {
		e.t.Fatalf("got %q, want %q:\n%s", got, want, run.stderr.String())
	}
	return run.stderr.String()
}

// eachKindOfCache runs a test with a shared cache in a folder, and with one in a registry.
func eachKindOfCache(t *testing.T, test func(t *testing.T, address string)) {
	t.Parallel()
	t.Run("folder", func(t *testing.T) {
		t.Parallel()
		test(t, filepath.Join(t.TempDir(), "cache"))
	})
	t.Run("registry", func(t *testing.T) {
		t.Parallel()
		registry, stop := startRegistry(t, t.TempDir(), false)
		t.Cleanup(stop)
		test(t, "oci://"+registry.host+"/team/cache")
	})
}

// TestNoRunnerStartsCold checks that empty homes take results, steps and cache mounts from the shared cache, and
// that the cache can be pruned.
func TestNoRunnerStartsCold(t *testing.T) {
	eachKindOfCache(t, func(t *testing.T, address string) {
		first := newCacheClient(t, address, "a")
		stderr := first.runExpectingSteps("ran:ran ran", "-o", "out")
		requireText(t, stderr, "uploaded 2 results, 1 step, 1 cache mount", "!warning")

		second := newCacheClient(t, address, "a")
		requireText(t, second.mustRun("plan"), "2 cached")
		requireText(t, second.runExpectingSteps("cached cached"), "| install bulk-a", "!uploaded")
		second.start("daemon", "status").exits(1)
		hasArchive := func() bool { return fileWith(filepath.Join(second.home(), "store"), "./app\x00") != "" }
		if hasArchive() {
			t.Error("a hit has downloaded the artifacts")
		}
		second.write("check", "2")
		requireText(t, second.runExpectingSteps("cached ran"), "| install bulk-a")
		second.mustRun("run", "-o", "out")

		third := newCacheClient(t, address, "b")
		stderr = third.runExpectingSteps("cached:ran ran", "-o", "out")
		requireText(t, stderr, "warm with a", "| install bulk-b", "1 cache mount", "!warning")
		id := first.read("out/build/id")
		if third.read("out/build/id") != id || second.read("out/build/id") != id {
			t.Error("the first step has run again")
		}
		// The same files with new times are no change.
		third.write("ingot.yml", strings.Replace(third.read("ingot.yml"), "echo warm", "echo  warm", 1))
		requireText(t, third.runExpectingSteps("cached:ran cached"), "uploaded 1 result to", "!cache mount")

		requireText(t, first.mustRun("cache", "--shared-cache", address), "entries  8")
		requireText(t, first.mustRun("cache", "prune", "--shared-cache", address, "--unused-for", "1h"),
			"entries removed  0")
		requireText(t, first.mustRun("cache", "prune", "--shared-cache", address, "--keep", "8KB", "--json"),
			`!"entries": 0,`, `!"removed": 0,`)
		requireText(t, newCacheClient(t, address, "b").start("run", "-o", "out").exits(0).stderr.String(), "!warning")
		requireText(t, first.mustRun("cache", "prune", "--shared-cache", address, "--unused-for", "1ms"),
			"entries          0")
		if left, _ := os.ReadDir(filepath.Join(address, "blobs")); len(left) > 0 {
			t.Errorf("blobs are left: %v", left)
		}
		newCacheClient(t, address, "a").runExpectingSteps("ran:ran ran")
	})
}

func TestAStockDaemonUsesTheSharedCache(t *testing.T) {
	t.Parallel()
	address := t.TempDir()
	onStock := func(main string) *testEnv {
		host, _ := startStock(t, true)
		return newCacheClient(t, address, main, "INGOT_HOST="+host)
	}
	requireText(t, onStock("a").runExpectingSteps("ran:ran ran"), "2 results, 1 step, 1 cache mount", "!warning")
	requireText(t, newCacheClient(t, address, "b").runExpectingSteps("cached:ran ran"), "warm with a\n", "!warning")
	requireText(t, onStock("c").runExpectingSteps("cached:ran ran"), "warm with a b\n", "!warning")
}

func TestEightWritersLoseNoEntry(t *testing.T) {
	eachKindOfCache(t, func(t *testing.T, address string) {
		const jobs = `  own: {matrix: {N: [%s]}, inputs: [], run: echo $N > out, artifacts: out}
  all: {inputs: [], run: echo same > out, artifacts: out}
`
		// The writers share a host, which spares the test eight daemons.
		host := newTestEnv(t)
		host.start("daemon", "serve").waitFor("listening on")
		var writers []*process
		for i := range 8 {
			env := newCacheClient(t, address, "",
				"INGOT_HOST=unix://"+filepath.Join(host.home(), "daemon", "ingot.sock"))
			env.writePipeline(fmt.Sprintf(jobs, fmt.Sprintf("a%d, b%[1]d", i)))
			writers = append(writers, env.start("run"))
		}
		for _, writer := range writers {
			requireText(t, writer.exits(0).stderr.String(), "!warning")
		}
		reader := newCacheClient(t, address, "")
		reader.writePipeline(fmt.Sprintf(jobs, "a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7"))
		requireText(t, reader.start("run", "-o", "out").exits(0).stderr.String(), ": 17 cached", "!warning")
	})
}

// entriesIn returns the paths of a shared cache's entries whose scope and kind match the pattern. There must be one.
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
	use := func(address, main string, vars ...string) *testEnv {
		env := newCacheClient(t, address, main,
			append([]string{"INGOT_SCOPE=trusted", "INGOT_TRUST_KEYS=" + keys + "/ci.pub"}, vars...)...)
		env.writePipeline(job)
		return env
	}
	client := use(dir, "a", "INGOT_SIGN_KEY="+keys+"/ci.key")
	client.mustRun("key", "generate", keys+"/ci")
	client.mustRun("key", "generate", keys+"/other")
	client.start("key", "generate", keys+"/ci").exits(2)
	client.runExpectingSteps("ran")
	genuine := entriesIn(t, dir, "trusted-result")[0]
	original := decode[ocispec.Manifest](t, contentOf(t, genuine))
	// elsewhere returns the entry that a changed run writes to another cache, and copies its blobs to this one.
	elsewhere := func(change func(*testEnv)) ocispec.Manifest {
		other := t.TempDir()
		client := use(other, "a", "INGOT_SIGN_KEY="+keys+"/ci.key")
		change(client)
		client.runExpectingSteps("ran")
		must(t, os.CopyFS(filepath.Join(dir, "blobs"), os.DirFS(filepath.Join(other, "blobs"))))
		return decode[ocispec.Manifest](t, contentOf(t, entriesIn(t, other, "*-result")[0]))
	}
	otherKey := elsewhere(func(env *testEnv) { env.write("main", "b") })
	otherProject := elsewhere(func(env *testEnv) {
		env.write("ingot.yml", strings.Replace(env.read("ingot.yml"), "name: test", "name: other", 1))
		env.write("main", "c")
	})
	branch := elsewhere(func(env *testEnv) {
		env.vars = append(env.vars, "INGOT_SCOPE=branch")
		env.write("main", "d")
	})
	stranger := elsewhere(func(env *testEnv) {
		env.vars = append(env.vars, "INGOT_SIGN_KEY="+keys+"/other.key")
		env.write("main", "e")
	})
	renamed := func(manifest ocispec.Manifest) ocispec.Manifest {
		manifest.Annotations["io.ingot.cache.name"] = original.Annotations["io.ingot.cache.name"]
		return manifest
	}
	altered := original
	altered.Config = otherKey.Config

	for _, scope := range []string{"trusted", "branch", "fork", "local"} {
		requireText(t, use(dir, "a", "INGOT_SCOPE="+scope).mustRun("plan"), "1 cached")
	}
	reader := use(dir, "a")
	for _, forged := range []struct {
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
		data, _ := json.Marshal(forged.entry())
		must(t, os.WriteFile(genuine, data, 0o644))
		plan := reader.start("plan").exits(0).waitFor("warning: ignoring a trusted entry").waitFor(forged.warning)
		requireText(t, plan.stdout.String(), "1 will run")
	}
	requireText(t, reader.runExpectingSteps("ran"), "a trusted run needs --sign-key", "!uploaded 1")

	// A result that was fetched stops counting once its key is no longer trusted.
	data, _ := json.Marshal(original)
	must(t, os.WriteFile(genuine, data, 0o644))
	reader = use(dir, "a")
	reader.runExpectingSteps("cached")
	reader.vars = append(reader.vars, "INGOT_TRUST_KEYS="+keys+"/other.pub")
	reader.runExpectingSteps("ran")
}

func TestNothingOfABranchReachesATrustedRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	host := newTestEnv(t)
	host.start("daemon", "serve").waitFor("listening on")
	host.mustRun("key", "generate", host.dir+"/ci")
	// One home and one daemon serve all scopes.
	env := newCacheClient(t, dir, "a", "INGOT_HOST=unix://"+filepath.Join(host.home(), "daemon", "ingot.sock"),
		"INGOT_SIGN_KEY="+host.dir+"/ci.key")
	requireText(t, env.runExpectingSteps("ran:ran ran", "--scope", "local"), "!uploaded")
	for _, scope := range []string{"fork", "branch", "trusted"} {
		requireText(t, env.runExpectingSteps("ran:ran ran", "--scope", scope), "warm with\n", "uploaded")
	}
	// In the other direction, a lower scope takes the results and cache mounts of a higher one, but not its steps.
	env.write("main", "b")
	env.runExpectingSteps("cached:ran ran", "--scope", "trusted")
	env.runExpectingSteps("cached cached", "--scope", "branch")
	laptop := newCacheClient(t, dir, "c", "INGOT_SCOPE=local", "INGOT_TRUST_KEYS="+host.dir+"/ci.pub")
	requireText(t, laptop.runExpectingSteps("ran:ran ran"), "warm with a b\n", "!uploaded")
}

func TestNoSecretIsUploaded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const value = "a-secret-for-no-cache"
	env := newCacheClient(t, dir, "a", "TOKEN="+value)
	env.write(".wh.file", "")
	// The step writes the secret backwards, so the search for secrets misses it, and it stays in the cache mount.
	env.writePipeline(`  login: {caches: {c: /c}, inputs: [], reuse: true, steps: ["true", {secrets: TOKEN, run: echo $TOKEN | tee kept | rev > /c/token}, "true", "true"]}
  copies: {needs: login, caches: {c: /c}, inputs: [], steps: [cp /c/token ., "true"]}
  odd: {inputs: .wh.file, steps: [ls -A, "true"]}
`)
	stderr := env.start("run", "--secret", "TOKEN").exits(0).stderr.String()
	requireText(t, stderr, `the cache "c" is not uploaded, as a step with a secret has used it`,
		`whose name starts with ".wh."`, "3 results to")
	// This run cannot know the value, and one job passes it on to another cache.
	env.writePipeline(`  copies: {caches: {c: /c, d: /d}, inputs: [], steps: [cp /c/token /d, 'true']}
  last: {needs: copies, caches: {d: /d}, inputs: [], steps: [cp /d/token ., 'true']}
`)
	requireText(t, env.start("run").exits(0).stderr.String(), `the cache "d" is not uploaded`, "2 results to")
	// The secret may also be in the source.
	env.write("main", value)
	env.writePipeline(`  reads: {caches: {e: /e}, steps: [cp main /e, 'true']}
  has: {secrets: TOKEN, inputs: [], run: 'true'}
`)
	requireText(t, env.start("run", "--secret", "TOKEN").exits(0).stderr.String(),
		`the cache "e" is not uploaded: it holds`, "of reads is not uploaded: it holds")
	forwards := fileWith(dir, value)
	backwards := fileWith(dir, "ehcac-on-rof-terces-a")
	if path := cmp.Or(forwards, backwards); path != "" {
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
	ahead := newCacheClient(t, dir, "a")
	ahead.writePipeline(fmt.Sprintf(job, `touch -d "@$(($(date +%s) + 3600))" obj/out; cd obj; `+
		`seq 20000 | xargs touch`))
	ahead.runExpectingSteps("ran")
	native, _ := startStock(t, false, "--oci-worker-snapshotter", "native")
	for _, host := range []string{"local", native} {
		env := newCacheClient(t, dir, "", "INGOT_HOST="+host)
		// BusyBox compares whole seconds.
		env.writePipeline(fmt.Sprintf(job, "test -e obj/20000; sleep 1"))
		for _, main := range []string{"b" + host, "c" + host} {
			env.write("main", main)
			requireText(t, env.runExpectingSteps("ran"), "made from "+main, "!warning")
		}
	}
}

func TestASeededMountOfAnotherCommitIsNotShipped(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Each home finds the snapshot of the cache mount that the home before it has uploaded.
	for _, main := range []string{"a", "b", "a"} {
		env := newCacheClient(t, dir, main)
		env.write("build.sh", "cp main /obj/app")
		env.writePipeline(`  ship:
    caches: {obj: /obj}
    steps: [sh build.sh, {reuse: false, run: echo shipping $(cat /obj/app)}]
`)
		env.start("run").exits(0).waitFor("| shipping " + main)
	}
}

func TestWhatCouldNotBeUploadedIsUploadedLater(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	env := newCacheClient(t, dir, "a")
	env.runExpectingSteps("ran:ran ran")
	must(t, os.Remove(entriesIn(t, dir, "branch-step")[0]))
	must(t, errors.Join(os.Remove(filepath.Join(dir, "tmp")), os.WriteFile(filepath.Join(dir, "tmp"), nil, 0o644)))
	env.write("ingot.yml", strings.Replace(env.read("ingot.yml"), "touch /objects/$(cat main)",
		"[ -e /objects/b ] || { touch /objects/b; sleep 3; }", 1))
	requireText(t, env.runExpectingSteps("cached:ran cached"), "cannot be written")
	must(t, os.Remove(filepath.Join(dir, "tmp")))
	env.write("main", "c")
	requireText(t, env.runExpectingSteps("cached:ran ran"), "1 step, 1 cache mount")
	requireText(t, newCacheClient(t, dir, "d").runExpectingSteps("cached:ran ran"), "warm with a b\n")
}

func TestNoCacheReplacesAStepOnEveryHost(t *testing.T) {
	t.Parallel()
	env := newCacheClient(t, t.TempDir(), "a", "INGOT_SCOPE=local")
	stock, _ := startStock(t, false)
	env.runExpectingSteps("ran:ran ran")
	env.runExpectingSteps("ran:ran ran", "--no-cache", "--host", stock)
	env.write("main", "b")
	env.runExpectingSteps("ran:ran ran")
}

func TestAnInterruptedRunLeavesNoSecretOnAStockDaemon(t *testing.T) {
	t.Parallel()
	const value = "a-secret-for-no-disk"
	stock, _ := startStock(t, false)
	env := newCacheClient(t, t.TempDir(), "a", "INGOT_HOST="+stock, "TOKEN="+value)
	env.writePipeline("  job: {secrets: TOKEN, run: echo $TOKEN > /kept; echo written; sleep 600}\n")
	run := env.start("run", "--secret", "TOKEN").waitFor("| written")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.exits(130)
	if path := fileWith(filepath.Dir(strings.TrimPrefix(stock, "unix://")), value); path != "" {
		t.Errorf("%s holds the secret", path)
	}
}

func TestAFaultyCacheCostsAWarning(t *testing.T) {
	t.Parallel()
	registry, stop := startRegistry(t, t.TempDir(), false)
	t.Cleanup(stop)
	var fault atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.host})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if f := fault.Load(); f == nil || !(*f)(w, request) {
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(front.Close)
	address := "oci://" + front.Listener.Addr().String() + "/cache"
	newCacheClient(t, address, "a").runExpectingSteps("ran:ran ran")
	// refuse returns a fault that answers some requests with the status, or never if the status is 0.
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
	for _, test := range []struct {
		name, main, outcomes, warning string
		fault                         func(http.ResponseWriter, *http.Request) bool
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
		fault.Store(&test.fault)
		timeout := map[bool]string{true: "2s", false: "1m"}[strings.Contains(test.warning, "2s")]
		stderr := newCacheClient(t, address, test.main, "INGOT_SHARED_CACHE_TIMEOUT="+timeout).
			runExpectingSteps(test.outcomes)
		if !strings.Contains(stderr, test.warning) || strings.Count(stderr, "warning:") != 1 {
			t.Errorf("a cache that is %s:\n%s", test.name, stderr)
		}
	}
}

func TestLostBlobsAreMadeAfresh(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	newCacheClient(t, dir, "a").runExpectingSteps("ran:ran ran")
	for _, damage := range []func(path string) error{os.Remove, func(path string) error {
		return os.WriteFile(path, []byte(strings.ReplaceAll(contentOf(t, path), "bulk-a", "BULK-A")), 0o644)
	}} {
		must(t, damage(fileWith(filepath.Join(dir, "blobs"), "./app\x00")))
		env := newCacheClient(t, dir, "a")
		env.writePipeline(sharedJobs + `  deploy: {reuse: false, inputs: [], run: echo deployed}
  after: {needs: [deploy, test], when: always, inputs: [], reuse: false, run: echo at the end}
`)
		env.write("check", fmt.Sprint(env.dir))
		stderr := env.runExpectingSteps("cached:ran ran ran ran")
		requireText(t, stderr, "lacks a blob", "starting again", "| install bulk-a", "!BULK")
		if strings.Count(stderr, "| deployed") != 1 || strings.Count(stderr, "| at the end") != 1 {
			t.Errorf("a job has run twice:\n%s", stderr)
		}
		// That run has repaired the cache.
		requireText(t, newCacheClient(t, dir, "a").runExpectingSteps("cached cached", "-o", "out"), "!warning")
	}
	all, _ := filepath.Glob(filepath.Join(dir, "blobs", "*"))
	for _, path := range all {
		must(t, os.Truncate(path, 3))
	}
	newCacheClient(t, dir, "a").runExpectingSteps("ran:ran ran")

	// This cache would lie below a file, so its folder cannot be written.
	unwritable := newCacheClient(t, filepath.Join(all[0], "cache"), "a")
	requireText(t, unwritable.runExpectingSteps("ran:ran ran"), "warning: the shared cache")
}

func TestAnOldPassDoesNotComeBackFromTheSharedCache(t *testing.T) {
	t.Parallel()
	env := newCacheClient(t, t.TempDir(), "a")
	env.writePipeline("  flaky: {caches: {c: /c}, steps: [mkdir /c/once, 'true']}\n")
	env.mustRun("run")
	env.start("run", "--no-cache").exits(1)
	env.start("run").exits(1)
}

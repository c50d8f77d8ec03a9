package integration

import (
	"debug/elf"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// exampleProject is an environment whose project is a copy of a folder in examples, committed on main.
type exampleProject struct {
	*testEnv
	// out is the folder to which the last run has written its artifacts and reports.
	out string
}

// newExample copies the named example, imports stand-ins for its images, and requires `ingot check` to have no
// warning.
func newExample(t *testing.T, name string, images ...string) *exampleProject {
	t.Helper()
	example := &exampleProject{testEnv: newTestEnv(t)}
	for _, ref := range images {
		example.importStandIn(ref)
	}
	must(t, os.RemoveAll(example.project))
	must(t, os.CopyFS(example.project, os.DirFS(filepath.Join("..", "examples", name))))
	example.exec("git", "init", "--initial-branch", "main")
	example.commitAll()
	if warnings := example.start("check").exits(0).stderr.String(); warnings != "" {
		t.Errorf("check has something to say:\n%s", warnings)
	}
	return example
}

// exec runs one of this machine's programs in the project, and returns its output.
func (e *exampleProject) exec(name string, args ...string) string {
	e.t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = e.project
	cmd.Env = e.vars
	return strings.TrimSpace(startProcess(e.t, cmd).exits(0).stdout.String())
}

// commitAll commits all files, and returns the ID of the commit.
func (e *exampleProject) commitAll() (sha string) {
	e.t.Helper()
	e.exec("git", "add", ".")
	e.exec("git", "commit", "--message", "Change something")
	return e.exec("git", "rev-parse", "HEAD")
}

// replace replaces a text that must be in a file of the project.
func (e *exampleProject) replace(file, old, replacement string) {
	e.t.Helper()
	content := e.read(file)
	e.contains(content, old)
	e.write(file, strings.ReplaceAll(content, old, replacement))
}

// runExpecting runs the pipeline, and requires the outcome label of every job. want has the form "NAME=OUTCOME ...", in
// any order.
func (e *exampleProject) runExpecting(want string, args ...string) *process {
	e.t.Helper()
	e.out = e.t.TempDir()
	code := 0
	if strings.Contains(want, "=failed") {
		code = 1
	}
	// Without --offline, a missing stand-in would be pulled from its public registry.
	if !slices.Contains(args, "--push") {
		args = append(args, "--offline")
	}
	run := e.start(slices.Concat([]string{"run", "--json", "-o", e.out}, args)...).exits(code)
	var got []string
	for _, job := range run.document().Jobs {
		got = append(got, job.Name+"="+outcomeLabel(job.Status, job.Cached))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(strings.FieldsSeq(want))) {
		e.t.Fatalf("the jobs are %v, want %s:\n%s", got, want, run.stderr.String())
	}
	return run
}

// expectSteps requires the outcome labels of a job's steps in a run.
func (e *exampleProject) expectSteps(run *process, name string, want ...string) {
	e.t.Helper()
	var got []string
	for _, job := range run.document().Jobs {
		for _, step := range job.Steps {
			if job.Name == name {
				got = append(got, outcomeLabel(step.Status, step.Cached))
			}
		}
	}
	if !slices.Equal(got, want) {
		e.t.Errorf("the steps of %s are %v, want %v", name, got, want)
	}
}

// output returns the content of a file that the last run has written out.
func (e *exampleProject) output(name string) string {
	e.t.Helper()
	content, err := os.ReadFile(filepath.Join(e.out, name))
	must(e.t, err)
	return string(content)
}

// contains fails the test unless the text holds all the parts.
func (e *exampleProject) contains(text string, parts ...string) {
	e.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			e.t.Fatalf("there is no %q in:\n%s", part, text)
		}
	}
}

// startRegistry starts a registry that lasts until the test ends.
func (e *exampleProject) startRegistry() *testRegistry {
	e.t.Helper()
	registry, stop := startRegistry(e.t, filepath.Join(e.dir, "registry"), false)
	e.t.Cleanup(stop)
	return registry
}

// imageDigest returns the digest that skopeo finds for an image, given as TRANSPORT:NAME.
func (e *exampleProject) imageDigest(image string) string {
	e.t.Helper()
	return e.exec("skopeo", "inspect", "--tls-verify=false", "--format", "{{.Digest}}", image)
}

func TestExamplesAreListed(t *testing.T) {
	readme, err := os.ReadFile("../examples/README.md")
	must(t, err)
	pipelines, _ := filepath.Glob("../examples/*/ingot.yml")
	for _, pipeline := range pipelines {
		name := filepath.Base(filepath.Dir(pipeline))
		if !strings.Contains(string(readme), "]("+name+"/ingot.yml)") {
			t.Errorf("examples/README.md does not list %s", name)
		}
	}
}

// TestExampleShop runs the pipeline that introduces the format. Only its registry's host differs.
func TestExampleShop(t *testing.T) {
	t.Parallel()
	program(t, "skopeo")
	example := newExample(t, "shop", "postgres:17")

	modules := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(shopModules(t), "cache", "download"))))
	t.Cleanup(modules.Close)
	example.importStandIn("golang:1.26", "GOPROXY="+urlFromStep(modules))
	host := example.startRegistry().host
	example.replace("ingot.yml", "registry.example.com", host)
	tag := host + "/shop:" + example.commitAll()
	example.vars = append(example.vars, "INGOT_HOST_LOOPBACK=true", "INGOT_CAPABILITIES=internal-network",
		"DEPLOY_TOKEN=shop-deploy-token")

	example.runExpecting("build[amd64]=ran build[arm64]=ran test=ran image=ran deploy=skipped", "--scope", "trusted")
	example.contains(example.output("test/junit.xml"), `name="TestBestSeller"`, `failures="0"`)
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		file, err := elf.NewFile(strings.NewReader(example.output("build[" + arch + "]/dist/shop-" + arch)))
		must(t, err)
		if file.Machine != machine {
			t.Errorf("the program for %s is for %s", arch, file.Machine)
		}
	}
	built := example.imageDigest("oci-archive:" + filepath.Join(example.out, "image", "image.tar"))

	run := example.runExpecting("build[amd64]=cached build[arm64]=cached test=cached image=cached deploy=ran",
		"deploy", "--push", "--scope", "trusted", "--secret", "DEPLOY_TOKEN", "-p", "channel=stable")
	run.waitFor("deploying " + host + "/shop@" + built + " to stable")
	if pushed := example.imageDigest("docker://" + tag); pushed != built {
		t.Errorf("the registry has %s, want %s", pushed, built)
	}

	pulled := t.TempDir()
	example.exec("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "docker://"+tag, "dir:"+pulled)
	manifest := decode[struct{ Layers []struct{ Digest string } }](t,
		example.exec("skopeo", "inspect", "--raw", "dir:"+pulled))
	example.exec("tar", "-C", pulled,
		"-xf", filepath.Join(pulled, strings.TrimPrefix(manifest.Layers[0].Digest, "sha256:")))
	example.contains(example.exec(filepath.Join(pulled, "shop")), "SELECT item FROM orders")
}

// urlFromStep returns the URL at which a step reaches a server on the loopback, if INGOT_HOST_LOOPBACK is set.
func urlFromStep(server *httptest.Server) string {
	return strings.Replace(server.URL, "127.0.0.1", "host.ingot.internal", 1)
}

func TestExampleGo(t *testing.T) {
	t.Parallel()
	example := newExample(t, "go")
	example.importStandIn("golang:1.26", "GOPROXY=off")
	example.runExpecting("test=ran build=ran")
	example.contains(example.output("test/coverage.out"), "example.com/slug/main.go:")
	example.contains(example.exec(filepath.Join(example.out, "build/dist/slug"), "Fresh", "Ingots!"), "fresh-ingots")

	example.write("README.md", "No job reads this.\n")
	example.runExpecting("test=cached build=cached")

	example.replace("main_test.go", "Hello, World!", "Hello; World?")
	example.runExpecting("test=ran build=cached")

	example.replace("main.go", "func main() {", "func main()  {")
	example.runExpecting("test=failed build=skipped").waitFor("+func main() {")
}

func TestExampleNode(t *testing.T) {
	t.Parallel()
	example := newExample(t, "node", "node:22", "node:24")
	example.runExpecting("test[22]=ran test[24]=ran pack=ran")
	example.contains(example.output("test[24]/junit.xml"), `name="adds up the units"`)
	example.contains(example.exec("tar", "-tzf", filepath.Join(example.out, "pack/duration-1.0.0.tgz")),
		"package/src/duration.js")
	example.runExpecting("test[22]=cached test[24]=cached pack=cached")

	example.replace("src/duration.js", "m: 60", "m: 100")
	run := example.runExpecting("test[22]=failed test[24]=failed pack=skipped")
	example.expectSteps(run, "test[22]", "cached", "failed")
	example.contains(example.output("test[22]/junit.xml"), "<failure")
}

func TestExamplePythonPostgres(t *testing.T) {
	t.Parallel()
	example := newExample(t, "python-postgres", "python:3.13", "postgres:17")
	example.runExpecting("test=ran")
	example.contains(example.output("test/junit.xml"), `tests="2"`, `failures="0"`, `errors="0"`, `skipped="0"`)
	example.runExpecting("test=cached")

	// The tests get as far as a wrong sum only if the new database is migrated.
	example.replace("stock.py", "stock.count + excluded.count", "excluded.count")
	example.expectSteps(example.runExpecting("test=failed"), "test", "cached", "ran", "failed")
	example.contains(example.output("test/junit.xml"), `failures="1"`, "assert 4 == 7")
}

// TestExampleMake checks that make, whose objects are in a cache mount, always builds the source of the current run,
// and compiles no more than it must.
func TestExampleMake(t *testing.T) {
	t.Parallel()
	example := newExample(t, "c-make", "gcc:14")
	builds := func(run *process, greeting string, compiled ...string) {
		t.Helper()
		if got := example.exec(filepath.Join(example.out, "build/greet")); got != greeting {
			t.Fatalf("the program says %q, want %q:\n%s", got, greeting, run.stderr.String())
		}
		for _, file := range []string{"main", "greeting"} {
			wasCompiled := strings.Contains(run.stderr.String(), "-c -o /objects/"+file+".o")
			if wasCompiled != slices.Contains(compiled, file) {
				t.Fatalf("want only %v compiled:\n%s", compiled, run.stderr.String())
			}
		}
	}
	// A stored result would stand in for make, so these commits are first built after a newer one.
	old := map[string]string{}
	for _, word := range []string{"Hi", "Howdy"} {
		example.replace("src/greeting.c", `"Hello"`, `"`+word+`"`)
		old[word] = example.commitAll()
		example.replace("src/greeting.c", `"`+word+`"`, `"Hello"`)
	}
	first := example.commitAll()
	builds(example.runExpecting("build=ran test=ran"), "Hello, world!", "main", "greeting")

	example.replace("src/greeting.c", "Hello", "Welcome")
	example.commitAll()
	builds(example.runExpecting("build=ran test=ran"), "Welcome, world!", "greeting")

	example.exec("git", "checkout", first)
	// A cached job replays the log of the run that built it.
	builds(example.runExpecting("build=cached test=cached"), "Hello, world!", "main", "greeting")
	example.exec("git", "checkout", old["Hi"])
	builds(example.runExpecting("build=ran test=ran"), "Hi, world!", "greeting")
	example.exec("git", "checkout", "main")
	builds(example.runExpecting("build=ran test=ran", "--commit", old["Howdy"]), "Howdy, world!", "greeting")

	// greeting.c is back to a text that was built before, but the cached object is from another text.
	example.replace("src/main.c", `"world"`, `"all"`)
	builds(example.runExpecting("build=ran test=ran"), "Welcome, all!", "main", "greeting")

	example.replace("src/greeting.h", "#pragma once", "#pragma once // Only a comment.")
	builds(example.runExpecting("build=ran test=cached"), "Welcome, all!", "main", "greeting")
}

func TestExampleMonorepo(t *testing.T) {
	t.Parallel()
	example := newExample(t, "monorepo", "node:22")
	example.replace("packages/cart/cart.test.mjs", "adds up", "sums")
	example.commitAll()
	example.runExpecting("cart=ran invoice=skipped money=skipped", "--base", "HEAD~").waitFor("sums the prices")
	example.runExpecting("cart=cached invoice=ran money=ran")

	example.replace("packages/invoice/invoice.test.mjs", "dates a line", "dates each line")
	example.runExpecting("cart=cached invoice=ran money=cached")

	base := example.commitAll()
	example.replace("packages/money/money.mjs", "toFixed(2)", "toFixed(1)")
	example.runExpecting("cart=failed invoice=failed money=failed", "--base", base)
}

func TestExampleDeploy(t *testing.T) {
	t.Parallel()
	program(t, "skopeo")
	example := newExample(t, "deploy", "busybox:1.37", "alpine:3.22")
	calls := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		calls <- request.Header.Get("Authorization") + " " + request.FormValue("image")
	}))
	t.Cleanup(hook.Close)
	registry := example.startRegistry()
	example.vars = append(example.vars, "INGOT_HOST_LOOPBACK=true", "DEPLOY_TOKEN=web-deploy-token")
	params := []string{"-p", "registry=" + registry.host, "-p", "hook=" + urlFromStep(hook)}

	example.runExpecting("image=ran smoke=ran deploy=skipped", append(params, "--push")...).waitFor("<h1>It works</h1>")
	if n := registry.requests.Load(); n > 0 {
		t.Errorf("a run that is not trusted made %d requests to the registry", n)
	}

	params = append(params, "--push", "--scope", "trusted", "--secret", "DEPLOY_TOKEN", "deploy")
	example.runExpecting("image=ran smoke=ran deploy=ran", params...)
	example.runExpecting("image=cached smoke=cached deploy=ran", params...)
	example.runExpecting("image=cached smoke=cached deploy=skipped", append(params, "--branch", "topic")...)

	repository := registry.host + "/web"
	pushed := example.imageDigest("docker://" + repository + ":" + example.exec("git", "rev-parse", "HEAD"))
	want := "Bearer web-deploy-token " + repository + "@" + pushed
	if len(calls) != 2 {
		t.Fatalf("the hook had %d calls, want 2", len(calls))
	}
	for range 2 {
		if got := <-calls; got != want {
			t.Errorf("the hook got %q, want %q", got, want)
		}
	}
}

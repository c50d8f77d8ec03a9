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

// example is a site whose project is a copy of a folder in examples, committed on main.
type example struct {
	*site
	// out holds what the last run handed on.
	out string
}

func newExample(t *testing.T, name string, images ...string) *example {
	t.Helper()
	e := &example{site: newSite(t)}
	for _, ref := range images {
		e.importStandIn(ref)
	}
	must(t, os.RemoveAll(e.project))
	must(t, os.CopyFS(e.project, os.DirFS(filepath.Join("..", "examples", name))))
	e.exec("git", "init", "--initial-branch", "main")
	e.commitAll()
	if warnings := e.start("check").exits(0).stderr.String(); warnings != "" {
		t.Errorf("check has something to say:\n%s", warnings)
	}
	return e
}

// exec runs one of this machine's programs in the project, and returns its output.
func (e *example) exec(name string, args ...string) string {
	e.t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = e.project
	cmd.Env = e.env
	return strings.TrimSpace(launch(e.t, cmd).exits(0).stdout.String())
}

func (e *example) commitAll() (sha string) {
	e.t.Helper()
	e.exec("git", "add", ".")
	e.exec("git", "commit", "--message", "Change something")
	return e.exec("git", "rev-parse", "HEAD")
}

func (e *example) replace(file, old, replacement string) {
	e.t.Helper()
	content := e.read(file)
	e.holds(content, old)
	e.write(file, strings.ReplaceAll(content, old, replacement))
}

// run checks the fate of every job, given as "NAME=FATE ...".
func (e *example) run(want string, args ...string) *running {
	e.t.Helper()
	e.out = e.t.TempDir()
	code := 0
	if strings.Contains(want, "=failed") {
		code = 1
	}
	// Were a stand-in missing, its registry would be asked.
	if !slices.Contains(args, "--push") {
		args = append(args, "--offline")
	}
	r := e.start(slices.Concat([]string{"run", "--json", "-o", e.out}, args)...).exits(code)
	var got []string
	for _, job := range r.document().Jobs {
		got = append(got, job.Name+"="+fate(job.Status, job.Cached))
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(strings.FieldsSeq(want))) {
		e.t.Fatalf("the jobs are %v, want %s:\n%s", got, want, r.stderr.String())
	}
	return r
}

func (e *example) stepsAre(r *running, name string, want ...string) {
	e.t.Helper()
	var got []string
	for _, job := range r.document().Jobs {
		for _, step := range job.Steps {
			if job.Name == name {
				got = append(got, fate(step.Status, step.Cached))
			}
		}
	}
	if !slices.Equal(got, want) {
		e.t.Errorf("the steps of %s are %v, want %v", name, got, want)
	}
}

func (e *example) output(name string) string {
	e.t.Helper()
	content, err := os.ReadFile(filepath.Join(e.out, name))
	must(e.t, err)
	return string(content)
}

func (e *example) holds(text string, parts ...string) {
	e.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			e.t.Fatalf("there is no %q in:\n%s", part, text)
		}
	}
}

func (e *example) startRegistry() *registry {
	e.t.Helper()
	r, stop := startRegistry(e.t, filepath.Join(e.dir, "registry"), false)
	e.t.Cleanup(stop)
	return r
}

// imageDigest is what skopeo makes of an image, given as TRANSPORT:NAME.
func (e *example) imageDigest(image string) string {
	e.t.Helper()
	return e.exec("skopeo", "inspect", "--tls-verify=false", "--format", "{{.Digest}}", image)
}

func TestExamplesAreListed(t *testing.T) {
	readme, err := os.ReadFile("../examples/README.md")
	must(t, err)
	pipelines, _ := filepath.Glob("../examples/*/ingot.yml")
	for _, pipeline := range pipelines {
		if name := filepath.Base(filepath.Dir(pipeline)); !strings.Contains(string(readme), "]("+name+"/ingot.yml)") {
			t.Errorf("examples/README.md does not list %s", name)
		}
	}
}

// TestExampleShop runs the pipeline that introduces the format. Only its registry's host differs.
func TestExampleShop(t *testing.T) {
	t.Parallel()
	program(t, "skopeo")
	e := newExample(t, "shop", "postgres:17")

	modules := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(shopModules(t), "cache", "download"))))
	t.Cleanup(modules.Close)
	e.importStandIn("golang:1.26", "GOPROXY="+fromStep(modules))
	host := e.startRegistry().host
	e.replace("ingot.yml", "registry.example.com", host)
	tag := host + "/shop:" + e.commitAll()
	e.env = append(e.env, "INGOT_HOST_LOOPBACK=true", "INGOT_CAPABILITIES=internal-network",
		"DEPLOY_TOKEN=shop-deploy-token")

	e.run("build[amd64]=ran build[arm64]=ran test=ran image=ran deploy=skipped", "--scope", "trusted")
	e.holds(e.output("test/junit.xml"), `name="TestBestSeller"`, `failures="0"`)
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		file, err := elf.NewFile(strings.NewReader(e.output("build[" + arch + "]/dist/shop-" + arch)))
		must(t, err)
		if file.Machine != machine {
			t.Errorf("the program for %s is for %s", arch, file.Machine)
		}
	}
	built := e.imageDigest("oci-archive:" + filepath.Join(e.out, "image", "image.tar"))

	r := e.run("build[amd64]=cached build[arm64]=cached test=cached image=cached deploy=ran",
		"deploy", "--push", "--scope", "trusted", "--secret", "DEPLOY_TOKEN", "-p", "channel=stable")
	r.says("deploying " + host + "/shop@" + built + " to stable")
	if pushed := e.imageDigest("docker://" + tag); pushed != built {
		t.Errorf("the registry has %s, want %s", pushed, built)
	}

	pulled := t.TempDir()
	e.exec("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", "docker://"+tag, "dir:"+pulled)
	manifest := decode[struct{ Layers []struct{ Digest string } }](t,
		e.exec("skopeo", "inspect", "--raw", "dir:"+pulled))
	e.exec("tar", "-C", pulled, "-xf", filepath.Join(pulled, strings.TrimPrefix(manifest.Layers[0].Digest, "sha256:")))
	e.holds(e.exec(filepath.Join(pulled, "shop")), "SELECT item FROM orders")
}

// fromStep is the URL at which a step reaches a server, given INGOT_HOST_LOOPBACK.
func fromStep(server *httptest.Server) string {
	return strings.Replace(server.URL, "127.0.0.1", "host.ingot.internal", 1)
}

func TestExampleGo(t *testing.T) {
	t.Parallel()
	e := newExample(t, "go")
	e.importStandIn("golang:1.26", "GOPROXY=off")
	e.run("test=ran build=ran")
	e.holds(e.output("test/coverage.out"), "example.com/slug/main.go:")
	e.holds(e.exec(filepath.Join(e.out, "build/dist/slug"), "Fresh", "Ingots!"), "fresh-ingots")

	e.write("README.md", "No job reads this.\n")
	e.run("test=cached build=cached")

	e.replace("main_test.go", "Hello, World!", "Hello; World?")
	e.run("test=ran build=cached")

	e.replace("main.go", "func main() {", "func main()  {")
	e.run("test=failed build=skipped").says("+func main() {")
}

func TestExampleNode(t *testing.T) {
	t.Parallel()
	e := newExample(t, "node", "node:22", "node:24")
	e.run("test[22]=ran test[24]=ran pack=ran")
	e.holds(e.output("test[24]/junit.xml"), `name="adds up the units"`)
	e.holds(e.exec("tar", "-tzf", filepath.Join(e.out, "pack/duration-1.0.0.tgz")), "package/src/duration.js")
	e.run("test[22]=cached test[24]=cached pack=cached")

	e.replace("src/duration.js", "m: 60", "m: 100")
	r := e.run("test[22]=failed test[24]=failed pack=skipped")
	e.stepsAre(r, "test[22]", "cached", "failed")
	e.holds(e.output("test[22]/junit.xml"), "<failure")
}

func TestExamplePythonPostgres(t *testing.T) {
	t.Parallel()
	e := newExample(t, "python-postgres", "python:3.13", "postgres:17")
	e.run("test=ran")
	e.holds(e.output("test/junit.xml"), `tests="2"`, `failures="0"`, `errors="0"`, `skipped="0"`)
	e.run("test=cached")

	// The tests get as far as a wrong sum only if the new database is migrated.
	e.replace("stock.py", "stock.count + excluded.count", "excluded.count")
	e.stepsAre(e.run("test=failed"), "test", "cached", "ran", "failed")
	e.holds(e.output("test/junit.xml"), `failures="1"`, "assert 4 == 7")
}

// TestExampleMake holds make, with its objects in a cache mount, to the source of each run.
func TestExampleMake(t *testing.T) {
	t.Parallel()
	e := newExample(t, "c-make", "gcc:14")
	builds := func(r *running, greeting string, compiled ...string) {
		t.Helper()
		if got := e.exec(filepath.Join(e.out, "build/greet")); got != greeting {
			t.Fatalf("the program says %q, want %q:\n%s", got, greeting, r.stderr.String())
		}
		for _, file := range []string{"main", "greeting"} {
			if got := strings.Contains(r.stderr.String(), "-c -o /objects/"+file+".o"); got != slices.Contains(compiled,
				file) {
				t.Fatalf("want only %v compiled:\n%s", compiled, r.stderr.String())
			}
		}
	}
	// A stored result would stand in for make, so these commits are first built after a newer one.
	old := map[string]string{}
	for _, word := range []string{"Hi", "Howdy"} {
		e.replace("src/greeting.c", `"Hello"`, `"`+word+`"`)
		old[word] = e.commitAll()
		e.replace("src/greeting.c", `"`+word+`"`, `"Hello"`)
	}
	first := e.commitAll()
	builds(e.run("build=ran test=ran"), "Hello, world!", "main", "greeting")

	e.replace("src/greeting.c", "Hello", "Welcome")
	e.commitAll()
	builds(e.run("build=ran test=ran"), "Welcome, world!", "greeting")

	e.exec("git", "checkout", first)
	// A cached job replays the log of the run that built it.
	builds(e.run("build=cached test=cached"), "Hello, world!", "main", "greeting")
	e.exec("git", "checkout", old["Hi"])
	builds(e.run("build=ran test=ran"), "Hi, world!", "greeting")
	e.exec("git", "checkout", "main")
	builds(e.run("build=ran test=ran", "--commit", old["Howdy"]), "Howdy, world!", "greeting")

	// greeting.c is back to a text that was built before, but its object is that of another.
	e.replace("src/main.c", `"world"`, `"all"`)
	builds(e.run("build=ran test=ran"), "Welcome, all!", "main", "greeting")

	e.replace("src/greeting.h", "#pragma once", "#pragma once // Only a comment.")
	builds(e.run("build=ran test=cached"), "Welcome, all!", "main", "greeting")
}

func TestExampleMonorepo(t *testing.T) {
	t.Parallel()
	e := newExample(t, "monorepo", "node:22")
	e.replace("packages/cart/cart.test.mjs", "adds up", "sums")
	e.commitAll()
	e.run("cart=ran invoice=skipped money=skipped", "--base", "HEAD~").says("sums the prices")
	e.run("cart=cached invoice=ran money=ran")

	e.replace("packages/invoice/invoice.test.mjs", "dates a line", "dates each line")
	e.run("cart=cached invoice=ran money=cached")

	base := e.commitAll()
	e.replace("packages/money/money.mjs", "toFixed(2)", "toFixed(1)")
	e.run("cart=failed invoice=failed money=failed", "--base", base)
}

func TestExampleDeploy(t *testing.T) {
	t.Parallel()
	program(t, "skopeo")
	e := newExample(t, "deploy", "busybox:1.37", "alpine:3.22")
	calls := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		calls <- request.Header.Get("Authorization") + " " + request.FormValue("image")
	}))
	t.Cleanup(hook.Close)
	registry := e.startRegistry()
	e.env = append(e.env, "INGOT_HOST_LOOPBACK=true", "DEPLOY_TOKEN=web-deploy-token")
	params := []string{"-p", "registry=" + registry.host, "-p", "hook=" + fromStep(hook)}

	e.run("image=ran smoke=ran deploy=skipped", append(params, "--push")...).says("<h1>It works</h1>")
	if n := registry.requests.Load(); n > 0 {
		t.Errorf("a run that is not trusted made %d requests to the registry", n)
	}

	params = append(params, "--push", "--scope", "trusted", "--secret", "DEPLOY_TOKEN", "deploy")
	e.run("image=ran smoke=ran deploy=ran", params...)
	e.run("image=cached smoke=cached deploy=ran", params...)
	e.run("image=cached smoke=cached deploy=skipped", append(params, "--branch", "topic")...)

	repository := registry.host + "/web"
	want := "Bearer web-deploy-token " +
		repository + "@" + e.imageDigest("docker://"+repository+":"+e.exec("git", "rev-parse", "HEAD"))
	if len(calls) != 2 {
		t.Fatalf("the hook had %d calls, want 2", len(calls))
	}
	for range 2 {
		if got := <-calls; got != want {
			t.Errorf("the hook got %q, want %q", got, want)
		}
	}
}

package integration

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var withPeers = flag.Bool("peers", false, "run the snippets in examples/ci under act and gitlab-ci-local")

const (
	runnerImage = "runner:1"
	// peerPipeline fails on a pull request. Its first job has the same key for every event, and prints text that the
	// outer CI system would take for commands.
	peerPipeline = `name: shop
defaults: {image: 'small:1'}
jobs:
  unit:
    inputs: unit.xml
    run: |
      printf '::set-output name=a::b\n\r::add-mask::shop\n##[add-mask]shop\n\033[0Ksection_start:1:mine\r\033[0K\n'
      cp unit.xml report.xml
    reports: {junit: report.xml}
  show:
    env:
      RUN: ${{ event.name }}/${{ git.branch }}/${{ event.number }}/${{ run.trusted }}/${{ changed('page') }}/${{ changed('unit.xml') }}
    run: echo "run=$RUN"; grep -q one page
`
)

// runnerRoot has rsync, with which gitlab-ci-local collects artifacts.
var runnerRoot = fixture("runner", "scripts/rootfs", "$OUT", "bash", "git", "runc", "rsync")

// snippetEnv is a repository with one of the snippets in examples/ci, and a Docker with an image that has Ingot.
type snippetEnv struct {
	*testEnv
	peer, cache, key string
}

// newSnippetEnv copies a snippet to the file where the peer reads it, with the replacements, which are pairs of old
// and new text.
func newSnippetEnv(t *testing.T, peer, snippet, file string, replacements ...string) *snippetEnv {
	if !*withPeers {
		t.Skip("-peers runs this, after `scripts/setup bench`")
	}
	env := &snippetEnv{testEnv: newTestEnv(t), cache: t.TempDir(), key: filepath.Join(t.TempDir(), "ci")}
	var err error
	env.peer, err = findOptional(peer)
	must(t, err)
	must(t, env.startDocker())
	env.runTool("sh", "-ec", `tar --owner 0 --group 0 -c -C "$0" . -C "$1" bin/ingot | docker import - "$2"`,
		runnerRoot(t), filepath.Dir(filepath.Dir(binary(t))), runnerImage)

	text, err := os.ReadFile(filepath.Join("../examples/ci", snippet))
	must(t, err)
	// Docker has no network here, so the cache is a folder.
	text = regexp.MustCompile(`oci://\S+`).ReplaceAll(text, []byte("/cache"))
	env.write(file, strings.NewReplacer(replacements...).Replace(string(text)))
	env.write("ingot.yml", peerPipeline)
	env.write("unit.xml", `<testsuite><testcase name="adds"/></testsuite>`)
	env.write("page", "one")
	env.mustRun("key", "generate", env.key)
	env.runTool("sh", "-ec", `mkdir .ci; cp "$0.pub" .ci/ingot.pub; git init -b main; git remote add origin https://git.example.com/team/shop.git
		git add .; git commit -m Begin; git update-ref refs/remotes/origin/main HEAD; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main`, env.key)
	return env
}

// volumes returns the volumes for the peer's container. The home is new at each call, so that only the shared cache
// can spare a job.
func (e *snippetEnv) volumes() []string {
	return []string{newTestEnv(e.t).home() + ":/state", e.cache + ":/cache", filepath.Dir(e.key) + ":/keys"}
}

// propose commits an edit on a branch, and returns the commits before and after.
func (e *snippetEnv) propose() (base, head string) {
	e.write("page", "two")
	const script = "git checkout -qb topic; git commit -qam Edit; git rev-parse HEAD~ HEAD"
	commits := strings.Fields(e.runTool("sh", "-ec", script))
	return commits[0], commits[1]
}

// runPeer runs the peer, and checks its exit code, its log, and the scopes that the shared cache then has entries
// of. The log must match each pattern, or must not if the pattern starts with "!".
func (e *snippetEnv) runPeer(code int, args []string, scopes string, patterns ...string) {
	e.t.Helper()
	ran := startProcess(e.t, e.tool(e.peer, args...)).exits(code)
	log := ran.stdout.String() + ran.stderr.String()
	e.t.Log(log)
	for _, pattern := range patterns {
		pattern, absent := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile(pattern).MatchString(log) == absent {
			e.t.Errorf("the log matches %q: %t", pattern, absent)
		}
	}
	entries, _ := os.ReadDir(filepath.Join(e.cache, "entries"))
	var found []string
	for _, entry := range entries {
		found = append(found, strings.Split(entry.Name(), "-")[2])
	}
	if got := strings.Join(slices.Compact(found), " "); got != scopes {
		e.t.Errorf("the cache has entries of %q, want %q", got, scopes)
	}
}

// TestSnippetUnderAct runs the snippet for GitHub Actions, for a push and for a pull request from a fork.
func TestSnippetUnderAct(t *testing.T) {
	env := newSnippetEnv(t, "act", "github.yml", ".github/workflows/ingot.yml", "ubuntu-24.04", "bench",
		"example.com/ingot_amd64.deb", "invalid")
	env.vars = append(env.vars, "ACT_DISABLE_VERSION_CHECK=1")
	key, err := os.ReadFile(env.key + ".key")
	must(t, err)
	act := func(event, payload string) []string {
		file := filepath.Join(env.dir, "event.json")
		must(t, os.WriteFile(file, []byte(payload), 0o644))
		// Even a pull request gets the key here, which must not make it trusted.
		return []string{
			event, "--eventpath", file, "--platform", "bench=" + runnerImage, "--secret",
			"INGOT_SIGN_KEY=" + string(key), "--env", "INGOT_HOME=/state",
			"--container-options", "--privileged -v " + strings.Join(env.volumes(), " -v "),
			"--pull=false", "--action-offline-mode", "--no-cache-server", "--network", "host",
			"--container-daemon-socket", "-",
		}
	}
	env.runPeer(0, act("push", `{"ref": "refs/heads/main"}`), "trusted",
		`run=push/main/0/true/true/true`, `::group::unit`, `Ingot: passed`, `unit \| ## \[add-mask]shop`,
		`!⚙ +::(set-output|add-mask)`)

	base, head := env.propose()
	pull := fmt.Sprintf(`{"number": 7, "pull_request": {"number": 7, "head": {"ref": "topic", "sha": %q, "repo": {"full_name": "stranger/shop"}},
		"base": {"ref": "main", "sha": %q, "repo": {"full_name": "team/shop"}}}}`, head, base)
	env.runPeer(1, act("pull_request", pull), "trusted",
		`run=pull_request//7/false/true/false`, `the scope is fork and not trusted`, `unit : cached`,
		`❗ +::error file=ingot.yml,line=13,`)
}

// TestSnippetUnderGitLabCILocal runs the snippet for GitLab CI, for a push and for a merge request from a branch.
func TestSnippetUnderGitLabCILocal(t *testing.T) {
	env := newSnippetEnv(t, "gitlab-ci-local", "gitlab.yml", ".gitlab-ci.yml", "registry.example.com/team/ingot",
		runnerImage)
	local := func(variables ...string) []string {
		args := []string{"--helper-image", runnerImage, "--privileged"}
		for _, volume := range env.volumes() {
			args = append(args, "--volume", volume)
		}
		for _, variable := range append(variables, "INGOT_HOME=/state", "INGOT_SIGN_KEY=/keys/ci.key") {
			args = append(args, "--variable", variable)
		}
		return args
	}
	const report = ".gitlab-ci-local/artifacts/ingot/ingot-junit/unit/report.xml"
	env.runPeer(0, local(), "trusted", `run=push/main/0/true/true/true`, `section_start:\d+:ingot_`,
		`!section_start:1:mine`)
	env.runTool("rm", report)

	base, _ := env.propose()
	mergeRequest := local(
		"CI_PIPELINE_SOURCE=merge_request_event", "CI_MERGE_REQUEST_IID=7", "CI_MERGE_REQUEST_DIFF_BASE_SHA="+base,
		"CI_MERGE_REQUEST_PROJECT_ID=1", "CI_MERGE_REQUEST_SOURCE_PROJECT_ID=1",
	)
	env.runPeer(1, mergeRequest, "trusted",
		`run=pull_request//7/false/true/false`, `the scope is branch and not trusted`, `unit : cached`)
	if got := env.read(report); got != env.read("unit.xml") {
		t.Errorf("the cached job's report is %q", got)
	}
}

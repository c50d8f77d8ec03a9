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
	// peerPipeline fails on a pull request. Its first job is the same everywhere, and tries to give commands.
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

// snippetSite is a repository with a snippet, and Docker with an image that has Ingot.
type snippetSite struct {
	*site
	peer, cache, key string
}

func newSnippetSite(t *testing.T, peer, snippet, file string, replacements ...string) *snippetSite {
	if !*withPeers {
		t.Skip("-peers runs this, after `scripts/setup bench`")
	}
	s := &snippetSite{site: newSite(t), cache: t.TempDir(), key: filepath.Join(t.TempDir(), "ci")}
	var err error
	s.peer, err = installed(peer)
	must(t, err)
	must(t, s.startDocker())
	s.runTool("sh", "-ec", `tar --owner 0 --group 0 -c -C "$0" . -C "$1" bin/ingot | docker import - "$2"`,
		runnerRoot(t), filepath.Dir(filepath.Dir(binary(t))), runnerImage)

	text, err := os.ReadFile(filepath.Join("../examples/ci", snippet))
	must(t, err)
	// Docker has no network here, so the cache is a folder.
	text = regexp.MustCompile(`oci://\S+`).ReplaceAll(text, []byte("/cache"))
	s.write(file, strings.NewReplacer(replacements...).Replace(string(text)))
	s.write("ingot.yml", peerPipeline)
	s.write("unit.xml", `<testsuite><testcase name="adds"/></testsuite>`)
	s.write("page", "one")
	s.ok("key", "generate", s.key)
	s.runTool("sh", "-ec", `mkdir .ci; cp "$0.pub" .ci/ingot.pub; git init -b main; git remote add origin https://git.example.com/team/shop.git
		git add .; git commit -m Begin; git update-ref refs/remotes/origin/main HEAD; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main`, s.key)
	return s
}

// volumes has a new home each time, so that only the shared cache can spare a job.
func (s *snippetSite) volumes() []string {
	return []string{newSite(s.t).home() + ":/state", s.cache + ":/cache", filepath.Dir(s.key) + ":/keys"}
}

// propose commits an edit on a branch, and returns the commits before and after.
func (s *snippetSite) propose() (base, head string) {
	s.write("page", "two")
	commits := strings.Fields(s.runTool("sh",
		"-ec", "git checkout -qb topic; git commit -qam Edit; git rev-parse HEAD~ HEAD"))
	return commits[0], commits[1]
}

// runPeer checks the exit code, the log, and the scopes that the cache then has entries of.
func (s *snippetSite) runPeer(code int, args []string, scopes string, patterns ...string) {
	s.t.Helper()
	ran := launch(s.t, s.tool(s.peer, args...)).exits(code)
	log := ran.stdout.String() + ran.stderr.String()
	s.t.Log(log)
	for _, pattern := range patterns {
		if pattern, absent := strings.CutPrefix(pattern, "!"); regexp.MustCompile(pattern).MatchString(log) == absent {
			s.t.Errorf("the log matches %q: %t", pattern, absent)
		}
	}
	entries, _ := os.ReadDir(filepath.Join(s.cache, "entries"))
	var found []string
	for _, entry := range entries {
		found = append(found, strings.Split(entry.Name(), "-")[2])
	}
	if got := strings.Join(slices.Compact(found), " "); got != scopes {
		s.t.Errorf("the cache has entries of %q, want %q", got, scopes)
	}
}

func TestSnippetUnderAct(t *testing.T) {
	s := newSnippetSite(t, "act", "github.yml", ".github/workflows/ingot.yml", "ubuntu-24.04", "bench",
		"example.com/ingot_amd64.deb", "invalid")
	s.env = append(s.env, "ACT_DISABLE_VERSION_CHECK=1")
	key, err := os.ReadFile(s.key + ".key")
	must(t, err)
	act := func(event, payload string) []string {
		file := filepath.Join(s.dir, "event.json")
		must(t, os.WriteFile(file, []byte(payload), 0o644))
		// Even a pull request gets the key here, which must not make it trusted.
		return []string{
			event, "--eventpath", file, "--platform", "bench=" + runnerImage, "--secret",
			"INGOT_SIGN_KEY=" + string(key), "--env", "INGOT_HOME=/state",
			"--container-options", "--privileged -v " + strings.Join(s.volumes(), " -v "),
			"--pull=false", "--action-offline-mode", "--no-cache-server", "--network", "host",
			"--container-daemon-socket", "-",
		}
	}
	s.runPeer(0, act("push", `{"ref": "refs/heads/main"}`), "trusted",
		`run=push/main/0/true/true/true`, `::group::unit`, `Ingot: passed`, `unit \| ## \[add-mask]shop`,
		`!⚙ +::(set-output|add-mask)`)

	base, head := s.propose()
	pull := fmt.Sprintf(`{"number": 7, "pull_request": {"number": 7, "head": {"ref": "topic", "sha": %q, "repo": {"full_name": "stranger/shop"}},
		"base": {"ref": "main", "sha": %q, "repo": {"full_name": "team/shop"}}}}`, head, base)
	s.runPeer(1, act("pull_request", pull), "trusted",
		`run=pull_request//7/false/true/false`, `the scope is fork and not trusted`, `unit : cached`,
		`❗ +::error file=ingot.yml,line=13,`)
}

func TestSnippetUnderGitLabCILocal(t *testing.T) {
	s := newSnippetSite(t, "gitlab-ci-local", "gitlab.yml", ".gitlab-ci.yml", "registry.example.com/team/ingot",
		runnerImage)
	local := func(variables ...string) []string {
		args := []string{"--helper-image", runnerImage, "--privileged"}
		for _, volume := range s.volumes() {
			args = append(args, "--volume", volume)
		}
		for _, variable := range append(variables, "INGOT_HOME=/state", "INGOT_SIGN_KEY=/keys/ci.key") {
			args = append(args, "--variable", variable)
		}
		return args
	}
	const report = ".gitlab-ci-local/artifacts/ingot/ingot-junit/unit/report.xml"
	s.runPeer(0, local(), "trusted", `run=push/main/0/true/true/true`, `section_start:\d+:ingot_`,
		`!section_start:1:mine`)
	s.runTool("rm", report)

	base, _ := s.propose()
	s.runPeer(1, local("CI_PIPELINE_SOURCE=merge_request_event", "CI_MERGE_REQUEST_IID=7",
		"CI_MERGE_REQUEST_DIFF_BASE_SHA="+base,
		"CI_MERGE_REQUEST_PROJECT_ID=1", "CI_MERGE_REQUEST_SOURCE_PROJECT_ID=1"), "trusted",
		`run=pull_request//7/false/true/false`, `the scope is branch and not trusted`, `unit : cached`)
	if got := s.read(report); got != s.read("unit.xml") {
		t.Errorf("the cached job's report is %q", got)
	}
}

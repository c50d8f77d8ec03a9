package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
)

func TestCosignVerifiesAnArtifact(t *testing.T) {
	t.Parallel()
	installed, _ := filepath.Abs("../bin/_peers/cosign")
	cosign := program(t, "cosign", installed)
	s := newSigner(t)
	s.sign("evidence").exits(0)
	s.admit("tested", "evidence", 0, "--sign-key", "../authority.key", "--summary", "../summary.json")
	check := func(code int) {
		for _, args := range [][]string{
			{"--key", "../ci.pub", "--signature", "../evidence/package.intoto.json", "--type", "slsaprovenance1"},
			{
				"--key", "../authority.pub", "--signature", "../summary.json", "--type",
				"https://slsa.dev/verification_summary/v1",
			},
		} {
			launch(t, s.tool(cosign, slices.Concat([]string{"verify-blob-attestation", "--insecure-ignore-tlog"}, args,
				[]string{pkg})...)).exits(code)
		}
	}
	check(0)
	s.write(pkg, "P"+s.read(pkg)[1:])
	check(1)
	s.verify(pkg, "evidence").exits(1).says("it differs from app.pkg of job package")
}

func TestAStatementSaysWhatHappened(t *testing.T) {
	t.Parallel()
	const value = "a-secret-for-no-statement"
	s := newSigner(t)
	s.write("jobs.yml", signedJobs+`  deploy:
    needs: [package, build, broken]
    workdir: "${{ vars.also }}"
    inputs: []
    network: default
    secrets: TOKEN
    caches: {c: /c}
    services: {db: {image: 'small:1', command: [sleep, '600']}}
    env: {ALSO: "${{ vars.also }}", VERSION: "${{ needs.build.outputs.version }}"}
    run: echo $VERSION > ../receipt
    artifacts: receipt
  broken: {inputs: [], allow-failure: true, run: echo bad > log; echo a=b >> $INGOT_OUTPUT; ln -s log link.xml; exit 3, reports: {files: log, junit: link.xml}}
`)
	commit := s.commit()
	began := time.Now()
	s.env = append(s.env, "TOKEN="+value, "INGOT_CAPABILITIES=self-hosted")
	run := s.sign("evidence", "--json", "--secret", "TOKEN", "--var", "also="+value, "-p", "flavour=sweet").
		exits(0).document()
	got := s.verified("../out/deploy/receipt", "evidence")
	deploy := got.Chain[0]
	build := got.Jobs["build"]
	hostname, _ := os.Hostname()
	for what, pair := range map[string][2]any{
		"source": {deploy.Source, evidence.Source{
			Repository: "git.example.com/team/shop",
			Commit:     commit,
			Branch:     "main",
		}},
		"include":    {deploy.Pipeline.Files["jobs.yml"], digest.FromString(s.read("jobs.yml"))},
		"parameters": {deploy.Parameters, "map[flavour:sweet]"},
		"key":        {build.Key, run.Jobs[0].Key},
		"variables":  {build.Steps[0].Variables["FLAVOUR"], "sweet"},
		"secrets":    {deploy.Secrets, "[TOKEN]"},
		"service":    {deploy.Services[0].Image, deploy.Images[0].Digest},
		"image": {
			fmt.Sprint(build.Images[0].Name, " ", build.Images[0].Imported), "docker.io/library/small:1 true",
		},
		"runner": {
			fmt.Sprintln(build.Runner.Name, build.Runner.Host.Host, build.Runner.Executor,
				slices.Contains(build.Runner.Capabilities, "self-hosted")), hostname + " local embedded true\n",
		},
		"versions": {
			strings.Contains(s.runTool("runc", "--version"), "version "+build.Runner.Runtime+"\n") &&
				strings.HasPrefix(build.Runner.BuildKit, "v0."), true,
		},
		"weak":   {deploy.Weaknesses, evidence.Weaknesses{Network: true, CacheMounts: []string{"c"}}},
		"strong": {build.Weaknesses, evidence.Weaknesses{}},
		"times": {
			build.Started.After(began) && build.Finished.After(build.Started) && deploy.Started.After(build.Finished),
			true,
		},
		"chain": {len(got.Chain), 4},
		"link":  {strings.Contains(fmt.Sprint(got.Jobs["broken"].Reports.Unreadable), "it is a link"), true},
		"subjects": {build.Subjects, []evidence.Subject{
			{
				Name:   "dist/app",
				Digest: digest.FromString("one\nsweet\n"),
				Traits: evidence.Traits{Kind: "artifact", Size: 10, Mode: "0644"},
			},
		}},
		"tests": {
			fmt.Sprint(got.Jobs["test"].Reports.Tests.Passed, got.Jobs["test"].Reports.Coverage.Percent,
				got.Jobs["lint"].Reports.SARIF.Warnings), "2 80 1",
		},
		"failure": {fmt.Sprintln(got.Jobs["broken"].Status, got.Jobs["broken"].Steps[0].ExitCode), "failed 3\n"},
	} {
		if fmt.Sprint(pair[0]) != fmt.Sprint(pair[1]) {
			t.Errorf("%s: got %v, want %v", what, pair[0], pair[1])
		}
	}
	for _, name := range evidence.Files(filepath.Join(s.dir, "evidence")) {
		if payload := payloadOf(t, s.read("../evidence/"+name)); bytes.Contains(payload, []byte(value)) ||
			bytes.Contains(payload, []byte("a-token")) {
			t.Errorf("%s holds a secret", name)
		}
	}
	s.verify("../out/broken/log", "evidence").exits(1).says("of job broken, which did not pass")
	requireText(t, s.verify("../out/deploy/receipt", "evidence").exits(0).stdout.String(), "└─ deploy made receipt",
		"├─ build gave its artifacts", "see above", "weakened by: the network, 1 cache mount", "80% coverage")

	// The home keeps it, whatever becomes of its caches.
	s.ok("cache", "prune", "--all")
	s.ok("daemon", "stop")
	requireText(t, s.ok("verify", pkg, "--key", "../ci.pub"), "is genuine")
	s.start("daemon", "status").exits(1)
}

func TestOnlyWhatIsTheCommitsIsClean(t *testing.T) {
	t.Parallel()
	s := newSigner(t)
	isDirty := func(want bool, args ...string) {
		t.Helper()
		s.sign("evidence", append(args, "package")...).exits(0)
		if got := s.verified(pkg, "evidence").Run.Source.Dirty; got != want {
			t.Errorf("dirty is %t", got)
		}
	}
	// The key and the folders that the run writes are not source.
	s.runTool("cp", "../ci.key", "ci.key")
	s.pipeline("  look: {run: 'ls -A > list; ! grep -r \"PRIVATE[ ]KEY\" .', artifacts: list}\n")
	s.runTool("git", "commit", "--all", "--message", "Look")
	for range 2 {
		s.ok("run", "--sign-key", "ci.key", "--evidence", "evidence", "-o", "out")
		requireText(t, s.ok("verify", "out/look/list", "--evidence", "evidence", "--key", "../ci.pub"), "clean",
			"!dirty")
	}
	s.runTool("git", "revert", "--no-edit", "HEAD")
	s.runTool("git", "clean", "-dxf")
	isDirty(false)

	s.write("stray", "")
	isDirty(true)
	isDirty(false, "--commit", "HEAD")
	s.runTool("git", "clean", "-f")

	s.runTool("git", "update-index", "--assume-unchanged", "main")
	s.write("main", "hidden\n")
	isDirty(true)
	s.runTool("git", "update-index", "--no-assume-unchanged", "main")
	s.runTool("git", "checkout", "main")
	s.runTool("git", "restore", "main")

	s.runTool("git", "config", "core.fileMode", "false")
	s.runTool("chmod", "+x", "main")
	isDirty(true)
	s.runTool("chmod", "-x", "main")
	s.runTool("cp", "../ci.key", "ci.key")
	s.commit()
	s.start("run", "--sign-key", "ci.key", "--commit", "HEAD").exits(2).says("git tracks the signing key")

	s.write("../other.yml", signedPipeline)
	isDirty(true, "-f", "../other.yml")
	s.write(".gitignore", "jobs.yml\n")
	s.runTool("git", "rm", "--cached", "jobs.yml")
	s.commit()
	isDirty(true)
}

func TestACachedRunOfANewCommitIsAdmitted(t *testing.T) {
	t.Parallel()
	s := newSigner(t)
	s.env = append(s.env, "INGOT_SCOPE=trusted", "INGOT_SHARED_CACHE="+t.TempDir())
	s.ok("run", "build")
	// Nothing vouches for that result, so nothing of it is taken.
	requireText(t, s.ok("plan", "build", "--sign-key", "../ci.key"), "has no evidence")
	s.fates("ran ran ran ran", "--sign-key", "../ci.key", "--evidence", "../first", "-o", "../out")
	first := s.verified(pkg, "first")

	s.write("README", "new")
	commit := s.commit()
	other := s.elsewhere()
	other.env = append(other.env, s.env[len(s.env)-2:]...)
	other.runTool("git", "remote", "set-url", "origin", "git@git.example.com:team/shop.git")
	other.fates("cached cached cached cached", "--sign-key", "../ci.key", "--evidence", "../second", "-o", "../out")
	requireText(t, other.admit("protected-branch", "second", 0), "Admitted")
	other.admit("tested", "second", 0)
	second := other.verified(pkg, "second")
	for name, j := range second.Jobs {
		was := first.Jobs[name]
		if second.Run.Source.Commit != commit || !j.Reused || j.Statement != was.Statement ||
			j.Run != first.Run.ID || j.Source.Commit != first.Run.Source.Commit || !j.Started.Equal(was.Started) {
			t.Errorf("job %s claims %+v", name, j)
		}
	}
	requireText(t, other.verify(pkg, "second").exits(0).stdout.String(), "reused from run "+first.Run.ID)

	// The build runs again with the same artifacts, so the package still leads to its earlier execution.
	other.write("main", "one\nmore\n")
	other.commit()
	other.fates("ran cached cached cached", "--sign-key", "../second.key", "--trust-key", "../ci.pub",
		"--evidence", "../second", "-o", "../out")
	other.verify(pkg, "second").exits(1).says("which is not trusted")
	third := other.verified(pkg, "second", "--key", "../second.pub")
	if third.Chain[1].Statement != first.Jobs["build"].Statement || third.Jobs["build"].Signer != "second" {
		t.Errorf("the chain is %+v", third.Chain)
	}
	must(t, os.RemoveAll(filepath.Join(other.dir, "second", "earlier")))
	other.verify(pkg, "second", "--key", "../second.pub").exits(1).says("a link of the chain is missing")

	// A runner does not vouch for a key that it does not trust.
	requireText(t, s.fates("ran ran ran ran", "--sign-key", "../second.key"),
		"the evidence of its result is signed by the key")
}

func TestTheExamplePolicies(t *testing.T) {
	t.Parallel()
	s := newSigner(t)
	s.env = append(s.env, "INGOT_CAPABILITIES=self-hosted")
	s.sign("good", "--scope", "trusted").exits(0)
	for _, policy := range []string{"protected-branch", "tested", "no-sarif-errors", "self-hosted", "no-network"} {
		requireText(t, s.admit(policy, "good", 0), "!✗", "Admitted")
	}
	requireText(t, s.admit("one-registry", "good", 1), "for job package, for the image docker.io/library/small:1")
	requireText(t, s.admit("reproduced", "good", 1), "job.reproduced_by is []")
	requireText(t, s.admit("tested", "nowhere", 1), "there is no evidence", "Denied")

	s.sign("partial", "package").exits(0)
	requireText(t, s.admit("tested", "partial", 1), `the evidence has nothing on "test"`)
	requireText(t, s.admit("no-sarif-errors", "partial", 1), `nothing on "lint"`)
	requireText(t, s.admit("protected-branch", "partial", 1), `releases are built from main (run.scope is "local")`)

	s.env = s.env[:len(s.env)-1]
	s.ok("daemon", "stop")
	s.write("lcov.info", strings.Replace(s.read("lcov.info"), "DA:4,1", "DA:4,0", 1))
	s.write("lint.sarif", strings.Replace(cleanSARIF, "warning", "error", 1))
	s.write("ingot.yml", strings.Replace(signedPipeline, ", network: none", "", 1))
	s.sign("bad", "--scope", "trusted").exits(0)
	for policy, reason := range map[string]string{
		"tested":           "coverage.percent is 60",
		"no-sarif-errors":  "sarif.errors is 1",
		"no-network":       "for job package, j.weaknesses.network is true",
		"protected-branch": "run.source.dirty is true",
		"self-hosted":      `j.runner.capabilities is ["`,
	} {
		requireText(t, s.admit(policy, "bad", 1), reason)
	}

	s.write("tests.xml", s.read("tests.xml")[:30])
	s.sign("cut").exits(0).says("warning: test: the report tests.xml cannot be read")
	requireText(t, s.admit("self-hosted", "cut", 1), "the report tests.xml of job test could not be read")

	// A denial can be signed too, but not by a key that produces evidence.
	s.admit("tested", "bad", 1, "--sign-key", "../authority.key", "--summary", "../summary.json")
	requireText(t, string(payloadOf(t, s.read("../summary.json"))), `"verificationResult":"FAILED"`,
		`"verifiedLevels":["FAILED"]`)
	s.admit("tested", "good", 2, "--sign-key", "../authority.key", "--summary", "../authority.key")
	s.admit("tested", "good", 2, "--sign-key", "../ci.key", "--summary", "../own.json")
	s.write("policy.yml", strings.Replace(s.read("../policy.yml"), "ci.pub", "../ci.pub", 1))
	s.commit()
	s.start("admit", pkg, "--policy", "policy.yml", "--evidence", "../good").
		exits(2).says("is tracked by the repository that it is to judge")
}

func TestAPushedImageCarriesItsEvidence(t *testing.T) {
	t.Parallel()
	r, stop := startRegistry(t, t.TempDir(), false)
	t.Cleanup(stop)
	r.push(t, "base:1")
	r.push(t, "app:stranger", "A=1")
	s := newSigner(t)
	tag := r.host + "/app:1"
	s.write("ingot.yml", strings.Replace(signedPipeline, "small:1", r.host+"/base:1", 1))
	s.write("Dockerfile", "FROM "+
		r.host+"/base:1\nCOPY dist/app /app\nRUN --mount=target=/c,\\\ntype=cache test ! -e /c/used && touch /c/used\n")
	s.write("jobs.yml", signedJobs+
		fmt.Sprintf("  image: {needs: build, build: {push: %q}}\n  inside: {image: {job: image}, inputs: [], run: cp /app got, artifacts: got}\n", tag))
	s.commit()
	s.sign("evidence", "--push").exits(0)

	other := s.elsewhere("../evidence")
	requireText(t, other.ok("verify", tag, "--key", "../ci.pub"), "image made image", "build gave its artifacts",
		"1 cache mount")
	other.start("verify", r.host+"/app:stranger", "--key", "../ci.pub").exits(1).says("its registry has no evidence")
	other.start("verify", tag, "--key", "../second.pub").exits(1).says("not trusted")
	other.write("../policy.yml",
		strings.Replace(contentOf(t, "../examples/policies/one-registry.yml"), "registry.example.com", r.host, 1))
	other.ok("admit", tag, "--policy", "../policy.yml")
	s.write("../policy.yml", strings.Replace(other.read("../policy.yml"), "one-registry:",
		"inside: job.name == 'build' && size(jobs.inside.needs) == 1 && jobs.inside.images[0].job == 'image'\n  registry:", 1))
	s.ok("admit", "../out/build/dist/app", "--policy", "../policy.yml", "--evidence", "../evidence")

	const archive = "../out/image/image.tar"
	s.verify(archive, "evidence").exits(0)
	s.write(archive, strings.Replace(s.read(archive), "PATH=/bin", "PATH=/tmp", 1))
	s.verify(archive, "evidence").exits(1).says("was altered")

	// The tag has moved, and the rebuild takes the digest on record. It pushes nothing.
	r.push(t, "base:1", "MOVED=1")
	r.push(t, "app:1", "A=1")
	for _, home := range []signer{other, s} {
		requireText(t, home.ok("reproduce", "--evidence", "../evidence", "--key", "../ci.pub"), "image is the same",
			"inside is the same")
	}
	other.start("verify", tag, "--key", "../ci.pub").exits(1)
}

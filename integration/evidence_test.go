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
	env := newSignedProject(t)
	env.sign("evidence").exits(0)
	env.admit("tested", "evidence", 0, "--sign-key", "../authority.key", "--summary", "../summary.json")
	check := func(code int) {
		for _, args := range [][]string{
			{"--key", "../ci.pub", "--signature", "../evidence/package.intoto.json", "--type", "slsaprovenance1"},
			{
				"--key", "../authority.pub", "--signature", "../summary.json", "--type",
				"https://slsa.dev/verification_summary/v1",
			},
		} {
			args = slices.Concat([]string{"verify-blob-attestation", "--insecure-ignore-tlog"}, args)
			startProcess(t, env.tool(cosign, append(args, packageFile)...)).exits(code)
		}
	}
	check(0)
	env.write(packageFile, "P"+env.read(packageFile)[1:])
	check(1)
	env.verify(packageFile, "evidence").exits(1).waitFor("it differs from app.pkg of job package")
}

// TestAStatementSaysWhatHappened compares the fields of a run's signed statements with what the run did, and checks
// that they hold no secret.
func TestAStatementSaysWhatHappened(t *testing.T) {
	t.Parallel()
	const value = "a-secret-for-no-statement"
	env := newSignedProject(t)
	env.write("jobs.yml", signedJobs+`  deploy:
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
	commit := env.commit()
	began := time.Now()
	env.vars = append(env.vars, "TOKEN="+value, "INGOT_CAPABILITIES=self-hosted")
	run := env.sign("evidence", "--json", "--secret", "TOKEN", "--var", "also="+value, "-p", "flavour=sweet").
		exits(0).document()
	got := env.verified("../out/deploy/receipt", "evidence")
	deploy := got.Chain[0]
	build := got.Jobs["build"]
	hostname, _ := os.Hostname()
	for what, pair := range map[string][2]any{
		"source": {deploy.Source, evidence.Source{
			Repository: "git.example.com/team/shop",
			Commit:     commit,
			Branch:     "main",
		}},
		"include":    {deploy.Pipeline.Files["jobs.yml"], digest.FromString(env.read("jobs.yml"))},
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
			strings.Contains(env.runTool("runc", "--version"), "version "+build.Runner.Runtime+"\n") &&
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
	for _, name := range evidence.Files(filepath.Join(env.dir, "evidence")) {
		payload := payloadOf(t, env.read("../evidence/"+name))
		if bytes.Contains(payload, []byte(value)) ||
			bytes.Contains(payload, []byte("a-token")) {
			t.Errorf("%s holds a secret", name)
		}
	}
	env.verify("../out/broken/log", "evidence").exits(1).waitFor("of job broken, which did not pass")
	requireText(t, env.verify("../out/deploy/receipt", "evidence").exits(0).stdout.String(), "└─ deploy made receipt",
		"├─ build gave its artifacts", "see above", "weakened by: the network, 1 cache mount", "80% coverage")

	// The home keeps the evidence, whatever becomes of its caches.
	env.mustRun("cache", "prune", "--all")
	env.mustRun("daemon", "stop")
	requireText(t, env.mustRun("verify", packageFile, "--key", "../ci.pub"), "is genuine")
	env.start("daemon", "status").exits(1)
}

func TestOnlyWhatIsTheCommitsIsClean(t *testing.T) {
	t.Parallel()
	env := newSignedProject(t)
	// isDirty makes a signed run, and checks whether its evidence calls the source dirty.
	isDirty := func(want bool, args ...string) {
		t.Helper()
		env.sign("evidence", append(args, "package")...).exits(0)
		if got := env.verified(packageFile, "evidence").Run.Source.Dirty; got != want {
			t.Errorf("dirty is %t", got)
		}
	}
	// The key and the folders that the run writes are not source.
	env.runTool("cp", "../ci.key", "ci.key")
	env.writePipeline("  look: {run: 'ls -A > list; ! grep -r \"PRIVATE[ ]KEY\" .', artifacts: list}\n")
	env.runTool("git", "commit", "--all", "--message", "Look")
	for range 2 {
		env.mustRun("run", "--sign-key", "ci.key", "--evidence", "evidence", "-o", "out")
		requireText(t, env.mustRun("verify", "out/look/list", "--evidence", "evidence", "--key", "../ci.pub"), "clean",
			"!dirty")
	}
	env.runTool("git", "revert", "--no-edit", "HEAD")
	env.runTool("git", "clean", "-dxf")
	isDirty(false)

	env.write("stray", "")
	isDirty(true)
	isDirty(false, "--commit", "HEAD")
	env.runTool("git", "clean", "-f")

	env.runTool("git", "update-index", "--assume-unchanged", "main")
	env.write("main", "hidden\n")
	isDirty(true)
	env.runTool("git", "update-index", "--no-assume-unchanged", "main")
	env.runTool("git", "checkout", "main")
	env.runTool("git", "restore", "main")

	env.runTool("git", "config", "core.fileMode", "false")
	env.runTool("chmod", "+x", "main")
	isDirty(true)
	env.runTool("chmod", "-x", "main")
	env.runTool("cp", "../ci.key", "ci.key")
	env.commit()
	env.start("run", "--sign-key", "ci.key", "--commit", "HEAD").exits(2).waitFor("git tracks the signing key")

	env.write("../other.yml", signedPipeline)
	isDirty(true, "-f", "../other.yml")
	env.write(".gitignore", "jobs.yml\n")
	env.runTool("git", "rm", "--cached", "jobs.yml")
	env.commit()
	isDirty(true)
}

func TestACachedRunOfANewCommitIsAdmitted(t *testing.T) {
	t.Parallel()
	env := newSignedProject(t)
	env.vars = append(env.vars, "INGOT_SCOPE=trusted", "INGOT_SHARED_CACHE="+t.TempDir())
	env.mustRun("run", "build")
	// No evidence vouches for the result of that unsigned run, so a signed run does not reuse it.
	requireText(t, env.mustRun("plan", "build", "--sign-key", "../ci.key"), "has no evidence")
	env.runExpectingSteps("ran ran ran ran", "--sign-key", "../ci.key", "--evidence", "../first", "-o", "../out")
	first := env.verified(packageFile, "first")

	env.write("README", "new")
	commit := env.commit()
	other := env.cloneElsewhere()
	other.vars = append(other.vars, env.vars[len(env.vars)-2:]...)
	other.runTool("git", "remote", "set-url", "origin", "git@git.example.com:team/shop.git")
	other.runExpectingSteps("cached cached cached cached", "--sign-key", "../ci.key", "--evidence", "../second",
		"-o", "../out")
	requireText(t, other.admit("protected-branch", "second", 0), "Admitted")
	other.admit("tested", "second", 0)
	second := other.verified(packageFile, "second")
	for name, j := range second.Jobs {
		was := first.Jobs[name]
		if second.Run.Source.Commit != commit || !j.Reused || j.Statement != was.Statement ||
			j.Run != first.Run.ID || j.Source.Commit != first.Run.Source.Commit || !j.Started.Equal(was.Started) {
			t.Errorf("job %s claims %+v", name, j)
		}
	}
	requireText(t, other.verify(packageFile, "second").exits(0).stdout.String(), "reused from run "+first.Run.ID)

	// The build runs again with the same artifacts, so the package still leads to its earlier execution.
	other.write("main", "one\nmore\n")
	other.commit()
	other.runExpectingSteps("ran cached cached cached", "--sign-key", "../second.key", "--trust-key", "../ci.pub",
		"--evidence", "../second", "-o", "../out")
	other.verify(packageFile, "second").exits(1).waitFor("which is not trusted")
	third := other.verified(packageFile, "second", "--key", "../second.pub")
	if third.Chain[1].Statement != first.Jobs["build"].Statement || third.Jobs["build"].Signer != "second" {
		t.Errorf("the chain is %+v", third.Chain)
	}
	must(t, os.RemoveAll(filepath.Join(other.dir, "second", "earlier")))
	other.verify(packageFile, "second", "--key", "../second.pub").exits(1).waitFor("a link of the chain is missing")

	// A runner does not vouch for a key that it does not trust.
	requireText(t, env.runExpectingSteps("ran ran ran ran", "--sign-key", "../second.key"),
		"the evidence of its result is signed by the key")
}

// TestTheExamplePolicies applies the policies in examples/policies to runs that meet them and to runs that break
// them.
func TestTheExamplePolicies(t *testing.T) {
	t.Parallel()
	env := newSignedProject(t)
	env.vars = append(env.vars, "INGOT_CAPABILITIES=self-hosted")
	env.sign("good", "--scope", "trusted").exits(0)
	for _, policy := range []string{"protected-branch", "tested", "no-sarif-errors", "self-hosted", "no-network"} {
		requireText(t, env.admit(policy, "good", 0), "!✗", "Admitted")
	}
	requireText(t, env.admit("one-registry", "good", 1), "for job package, for the image docker.io/library/small:1")
	requireText(t, env.admit("reproduced", "good", 1), "job.reproduced_by is []")
	requireText(t, env.admit("tested", "nowhere", 1), "there is no evidence", "Denied")

	env.sign("partial", "package").exits(0)
	requireText(t, env.admit("tested", "partial", 1), `the evidence has nothing on "test"`)
	requireText(t, env.admit("no-sarif-errors", "partial", 1), `nothing on "lint"`)
	requireText(t, env.admit("protected-branch", "partial", 1), `releases are built from main (run.scope is "local")`)

	env.vars = env.vars[:len(env.vars)-1]
	env.mustRun("daemon", "stop")
	env.write("lcov.info", strings.Replace(env.read("lcov.info"), "DA:4,1", "DA:4,0", 1))
	env.write("lint.sarif", strings.Replace(cleanSARIF, "warning", "error", 1))
	env.write("ingot.yml", strings.Replace(signedPipeline, ", network: none", "", 1))
	env.sign("bad", "--scope", "trusted").exits(0)
	for policy, reason := range map[string]string{
		"tested":           "coverage.percent is 60",
		"no-sarif-errors":  "sarif.errors is 1",
		"no-network":       "for job package, j.weaknesses.network is true",
		"protected-branch": "run.source.dirty is true",
		"self-hosted":      `j.runner.capabilities is ["`,
	} {
		requireText(t, env.admit(policy, "bad", 1), reason)
	}

	env.write("tests.xml", env.read("tests.xml")[:30])
	env.sign("cut").exits(0).waitFor("warning: test: the report tests.xml cannot be read")
	requireText(t, env.admit("self-hosted", "cut", 1), "the report tests.xml of job test could not be read")

	// A denial can be signed too, but not by a key that produces evidence.
	env.admit("tested", "bad", 1, "--sign-key", "../authority.key", "--summary", "../summary.json")
	requireText(t, string(payloadOf(t, env.read("../summary.json"))), `"verificationResult":"FAILED"`,
		`"verifiedLevels":["FAILED"]`)
	env.admit("tested", "good", 2, "--sign-key", "../authority.key", "--summary", "../authority.key")
	env.admit("tested", "good", 2, "--sign-key", "../ci.key", "--summary", "../own.json")
	env.write("policy.yml", strings.Replace(env.read("../policy.yml"), "ci.pub", "../ci.pub", 1))
	env.commit()
	env.start("admit", packageFile, "--policy", "policy.yml", "--evidence", "../good").
		exits(2).waitFor("is tracked by the repository that it is to judge")
}

func TestAPushedImageCarriesItsEvidence(t *testing.T) {
	t.Parallel()
	registry, stop := startRegistry(t, t.TempDir(), false)
	t.Cleanup(stop)
	registry.push(t, "base:1")
	registry.push(t, "app:stranger", "A=1")
	env := newSignedProject(t)
	tag := registry.host + "/app:1"
	env.write("ingot.yml", strings.Replace(signedPipeline, "small:1", registry.host+"/base:1", 1))
	env.write("Dockerfile", "FROM "+registry.host+"/base:1\nCOPY dist/app /app\n"+
		"RUN --mount=target=/c,\\\ntype=cache test ! -e /c/used && touch /c/used\n")
	env.write("jobs.yml", signedJobs+
		fmt.Sprintf(`  image: {needs: build, build: {push: %q}}
  inside: {image: {job: image}, inputs: [], run: cp /app got, artifacts: got}
`, tag))
	env.commit()
	env.sign("evidence", "--push").exits(0)

	other := env.cloneElsewhere("../evidence")
	requireText(t, other.mustRun("verify", tag, "--key", "../ci.pub"), "image made image", "build gave its artifacts",
		"1 cache mount")
	other.start("verify", registry.host+"/app:stranger", "--key", "../ci.pub").
		exits(1).waitFor("its registry has no evidence")
	other.start("verify", tag, "--key", "../second.pub").exits(1).waitFor("not trusted")
	policy := contentOf(t, "../examples/policies/one-registry.yml")
	other.write("../policy.yml", strings.Replace(policy, "registry.example.com", registry.host, 1))
	other.mustRun("admit", tag, "--policy", "../policy.yml")
	env.write("../policy.yml", strings.Replace(other.read("../policy.yml"), "one-registry:",
		"inside: job.name == 'build' && size(jobs.inside.needs) == 1 && "+
			"jobs.inside.images[0].job == 'image'\n  registry:", 1))
	env.mustRun("admit", "../out/build/dist/app", "--policy", "../policy.yml", "--evidence", "../evidence")

	const archive = "../out/image/image.tar"
	env.verify(archive, "evidence").exits(0)
	env.write(archive, strings.Replace(env.read(archive), "PATH=/bin", "PATH=/tmp", 1))
	env.verify(archive, "evidence").exits(1).waitFor("was altered")

	// The tag has moved, and the rebuild takes the digest on record. It pushes nothing.
	registry.push(t, "base:1", "MOVED=1")
	registry.push(t, "app:1", "A=1")
	for _, home := range []signedProject{other, env} {
		report := home.mustRun("reproduce", "--evidence", "../evidence", "--key", "../ci.pub")
		requireText(t, report, "image is the same", "inside is the same")
	}
	other.start("verify", tag, "--key", "../ci.pub").exits(1)
}

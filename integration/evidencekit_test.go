package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// This file has the helpers for tests of signed runs.

// signedPipeline is the ingot.yml of a signedProject.
const signedPipeline = `name: test
params: {flavour: {default: plain}}
include: jobs.yml
defaults: {image: 'small:1', network: none}
`

// signedJobs is the jobs.yml that signedPipeline includes.
const signedJobs = `jobs:
  build:
    inputs: main
    env: {FLAVOUR: "${{ params.flavour }}"}
    run: mkdir dist; { head -n 1 main; echo $FLAVOUR; } > dist/app; ln -s app dist/link; echo version=1.0 >> $INGOT_OUTPUT
    artifacts: dist
  package: {needs: build, inputs: [], run: "tr a-z A-Z < dist/app > app.pkg", artifacts: app.pkg}
  test:
    inputs: [tests.xml, lcov.info]
    run: "true"
    reports: {junit: tests.xml, coverage: lcov.info}
  lint: {inputs: lint.sarif, run: "true", reports: {sarif: lint.sarif}}
`

const (
	// packageFile is the artifact of the job package, as sign writes it out.
	packageFile = "../out/package/app.pkg"
	// cleanSARIF is a report with one warning and no error.
	cleanSARIF = `{"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, ` +
		`"results": [{"level": "warning", "message": {"text": "x"}}]}]}`
)

// signedProject is an environment whose project is committed, and has the key pairs ci, second and authority beside it.
type signedProject struct{ *testEnv }

// newSignedProject writes and commits signedPipeline with its inputs, and generates the keys.
func newSignedProject(t *testing.T) signedProject {
	project := signedProject{newTestEnv(t)}
	for name, content := range map[string]string{
		"ingot.yml":  signedPipeline,
		"jobs.yml":   signedJobs,
		"main":       "one\n",
		"lint.sarif": cleanSARIF,
		"tests.xml":  `<testsuite><testcase name="a"/><testcase name="b"/></testsuite>`,
		"lcov.info":  "SF:main\nDA:1,1\nDA:2,1\nDA:3,1\nDA:4,1\nDA:5,0\nend_of_record\n",
	} {
		project.write(name, content)
	}
	for _, key := range []string{"ci", "second", "authority"} {
		project.mustRun("key", "generate", "../"+key)
	}
	project.runTool("git", "init", "--initial-branch", "main")
	project.runTool("git", "remote", "add", "origin", "https://user:a-token@git.example.com/team/shop.git")
	project.commit()
	return project
}

// commit commits all files, and returns the ID of the commit.
func (p signedProject) commit() string {
	p.runTool("git", "add", ".")
	p.runTool("git", "commit", "--allow-empty", "--message", "Change something")
	return strings.TrimSpace(p.runTool("git", "rev-parse", "HEAD"))
}

// sign starts a run that is signed with the key ci. The run writes its bundle to ../name, and its artifacts to
// ../out.
func (p signedProject) sign(name string, args ...string) *process {
	run := []string{"run", "--sign-key", "../ci.key", "--evidence", "../" + name, "-o", "../out"}
	return p.start(slices.Concat(run, args)...)
}

// verify starts `ingot verify` of a file against the bundle in ../bundle, trusting the key ci.
func (p signedProject) verify(file, bundle string, args ...string) *process {
	return p.start(slices.Concat([]string{"verify", file, "--evidence", "../" + bundle, "--key", "../ci.pub"}, args)...)
}

// verifiedDocument is what the tests read of `ingot verify --json`.
type verifiedDocument struct {
	Run   evidence.SealedRun
	Chain []evidence.Job
	Jobs  map[string]evidence.Job
}

// verified requires verify to pass, and returns what it has found.
func (p signedProject) verified(file, bundle string, args ...string) verifiedDocument {
	p.t.Helper()
	return decode[verifiedDocument](p.t, p.verify(file, bundle, append(args, "--json")...).exits(0).stdout.String())
}

// admit applies one of the example policies to packageFile, requires the exit code, and returns the output.
func (p signedProject) admit(policy, bundle string, code int, args ...string) string {
	p.t.Helper()
	p.write("../policy.yml", contentOf(p.t, filepath.Join("..", "examples", "policies", policy+".yml")))
	admit := []string{"admit", packageFile, "--policy", "../policy.yml", "--evidence", "../" + bundle}
	return p.start(slices.Concat(admit, args)...).exits(code).stdout.String()
}

// cloneElsewhere returns another environment, with a clone of the project and copies of the keys ci and second and of
// the given bundles.
func (p signedProject) cloneElsewhere(bundles ...string) signedProject {
	other := signedProject{newTestEnv(p.t)}
	must(p.t, os.RemoveAll(other.project))
	p.runTool("git", "clone", ".", other.project)
	p.runTool("cp", slices.Concat([]string{
		"-r", "-t", other.dir, "../ci.key", "../ci.pub", "../second.key", "../second.pub",
	}, bundles)...)
	return other
}

// payloadOf returns the payload of a signed envelope.
func payloadOf(t testing.TB, envelope string) []byte {
	t.Helper()
	parsed, err := evidence.ParseEnvelope([]byte(envelope))
	must(t, err)
	return parsed.Payload
}

// seal signs a payload with one of the project's keys, as only the key's holder could, and returns the envelope.
func (p signedProject) seal(key string, payload []byte) string {
	private, err := signing.Read(filepath.Join(p.dir, key+".key"))
	must(p.t, err)
	envelope, err := attest.Sign(private, payload)
	must(p.t, err)
	return string(envelope)
}

// withPayload returns the envelope with another payload and its old signature.
func withPayload(t testing.TB, envelope string, payload []byte) string {
	fields := decode[map[string]json.RawMessage](t, envelope)
	fields["payload"], _ = json.Marshal(payload)
	data, _ := json.Marshal(fields)
	return string(data)
}

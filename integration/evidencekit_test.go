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

// This file has a project whose runs are signed.

const signedPipeline = `name: test
params: {flavour: {default: plain}}
include: jobs.yml
defaults: {image: 'small:1', network: none}
`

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
	pkg        = "../out/package/app.pkg"
	cleanSARIF = `{"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, "results": [{"level": "warning", "message": {"text": "x"}}]}]}`
)

// signer is a site with a committed project, and beside it the keys ci, second and authority.
type signer struct{ *site }

func newSigner(t *testing.T) signer {
	s := signer{newSite(t)}
	for name, content := range map[string]string{
		"ingot.yml":  signedPipeline,
		"jobs.yml":   signedJobs,
		"main":       "one\n",
		"lint.sarif": cleanSARIF,
		"tests.xml":  `<testsuite><testcase name="a"/><testcase name="b"/></testsuite>`,
		"lcov.info":  "SF:main\nDA:1,1\nDA:2,1\nDA:3,1\nDA:4,1\nDA:5,0\nend_of_record\n",
	} {
		s.write(name, content)
	}
	for _, key := range []string{"ci", "second", "authority"} {
		s.ok("key", "generate", "../"+key)
	}
	s.runTool("git", "init", "--initial-branch", "main")
	s.runTool("git", "remote", "add", "origin", "https://user:a-token@git.example.com/team/shop.git")
	s.commit()
	return s
}

func (s signer) commit() string {
	s.runTool("git", "add", ".")
	s.runTool("git", "commit", "--allow-empty", "--message", "Change something")
	return strings.TrimSpace(s.runTool("git", "rev-parse", "HEAD"))
}

// sign runs, and writes the bundle to ../name.
func (s signer) sign(name string, args ...string) *running {
	return s.start(slices.Concat([]string{"run", "--sign-key", "../ci.key", "--evidence", "../" + name, "-o", "../out"},
		args)...)
}

func (s signer) verify(file, bundle string, args ...string) *running {
	return s.start(slices.Concat([]string{"verify", file, "--evidence", "../" + bundle, "--key", "../ci.pub"}, args)...)
}

type verifiedDocument struct {
	Run   evidence.SealedRun
	Chain []evidence.Job
	Jobs  map[string]evidence.Job
}

func (s signer) verified(file, bundle string, args ...string) verifiedDocument {
	s.t.Helper()
	return decode[verifiedDocument](s.t, s.verify(file, bundle, append(args, "--json")...).exits(0).stdout.String())
}

// admit applies one of the example policies.
func (s signer) admit(policy, bundle string, code int, args ...string) string {
	s.t.Helper()
	s.write("../policy.yml", contentOf(s.t, filepath.Join("..", "examples", "policies", policy+".yml")))
	return s.start(slices.Concat([]string{"admit", pkg, "--policy", "../policy.yml", "--evidence", "../" + bundle},
		args)...).exits(code).stdout.String()
}

// elsewhere returns an empty home with a clone of the project, and copies of the keys and some bundles.
func (s signer) elsewhere(bundles ...string) signer {
	other := signer{newSite(s.t)}
	must(s.t, os.RemoveAll(other.project))
	s.runTool("git", "clone", ".", other.project)
	s.runTool("cp", slices.Concat([]string{
		"-r", "-t", other.dir, "../ci.key", "../ci.pub", "../second.key", "../second.pub",
	}, bundles)...)
	return other
}

func payloadOf(t testing.TB, envelope string) []byte {
	t.Helper()
	parsed, err := evidence.ParseEnvelope([]byte(envelope))
	must(t, err)
	return parsed.Payload
}

// seal signs a payload with one of the site's keys, as only their holder could.
func (s signer) seal(key string, payload []byte) string {
	private, err := signing.Read(filepath.Join(s.dir, key+".key"))
	must(s.t, err)
	envelope, err := attest.Seal(private, payload)
	must(s.t, err)
	return string(envelope)
}

// withPayload keeps an envelope's signature.
func withPayload(t testing.TB, envelope string, payload []byte) string {
	fields := decode[map[string]json.RawMessage](t, envelope)
	fields["payload"], _ = json.Marshal(payload)
	data, _ := json.Marshal(fields)
	return string(data)
}

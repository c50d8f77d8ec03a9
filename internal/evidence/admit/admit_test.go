package admit

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/findings"
	"github.com/ingot-ci/ingot/internal/keys"
)

// policyHeader returns the start of a policy: its version, and a new key called ci.
func policyHeader() string {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return fmt.Sprintf("version: 1\nkeys:\n  ci: %q\n", keys.New(&key.PublicKey).PEM())
}

// decide applies a policy to a run whose only job has passed three tests.
func decide(policy *Policy) Decision {
	job := &evidence.Job{}
	job.Name = "test"
	job.Status = "passed"
	job.Reports.Tests = &findings.Tests{Total: 3, Passed: 3}
	job.Started = time.Now().Add(-time.Hour)
	job.Subjects = make([]evidence.Subject, 200)
	verified := &evidence.Verified{Jobs: map[string]*evidence.Job{"test": job}}
	return policy.Decide(verified, evidence.Origin{Job: job}, time.Now())
}

func TestVerdictsAndTheirReasons(t *testing.T) {
	// An empty reason means that the condition holds.
	reasons := map[string]string{
		`jobs.test.reports.tests.failed == 0 && job.status == "passed"`: "",
		`now - job.started < duration("24h")`:                           "",
		`!has(job.reports.sarif)`:                                       "",
		`true && job.reports.tests.passed > 3`:                          "job.reports.tests.passed is 3",
		`job.reused || run.scope == "trusted"`:                          `job.reused is false, and run.scope is ""`,
		`chain.all(j, j.name.startsWith("b"))`:                          `for job test, j.name is "test"`,
		`chain.exists(j, j.reused)`:                                     "is false",

		// A missing report or job never reads as zero.
		`job.reports.sarif.errors == 0`:                "the job has no sarif report",
		`!(job.reports.sarif.errors > 0)`:              "the job has no sarif report",
		`chain.all(j, j.reports.sarif.errors == 0)`:    "the job has no sarif report",
		`!chain.exists(j, j.reports.sarif.errors > 0)`: "the job has no sarif report",
		`jobs["test"].reports.coverage.total >= 0`:     "the job has no coverage report",
		`jobs.lint.status != "failed"`:                 `nothing on "lint"`,

		`job.subjects.all(a, job.subjects.all(b, job.subjects.all(c, c.size == 0)))`: "too costly",
	}
	for condition, reason := range reasons {
		policy, err := Parse("policy.yml", fmt.Appendf(nil, "%srules: {r: %q}", policyHeader(), condition))
		if err != nil {
			t.Fatal(err)
		}
		decision := decide(policy)
		if decision.Admitted != (reason == "") || !strings.Contains(decision.Verdicts[1].Reason, reason) {
			t.Errorf("%s gives %+v", condition, decision)
		}
	}
}

// This test fails if an upgrade of CEL rewords the error that missingKey matches.
func TestCELNamesAMissingKey(t *testing.T) {
	for _, text := range []string{`jobs.lint.reused`, `jobs["lint"].reused`, `{"test": true}["lint"]`} {
		compiled, err := compile(text)
		if err != nil {
			t.Fatal(err)
		}
		_, err = compiled.evaluate(variables{"jobs": map[string]*evidence.Job{}})
		if err == nil {
			t.Fatalf("%s gives no error", text)
		}
		if key, isMissing := missingKey(err); !isMissing || key != "lint" {
			t.Errorf("%s gives %q, which is not recognised", text, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	header := policyHeader()
	oneRule := header + "rules:\n  a: "
	keyValue := header[strings.LastIndex(header, ": "):]
	tests := []struct{ text, message string }{
		{"", "is empty"},
		{"- a", "must be a mapping"},
		{header, "has no rule"},
		{header + "rules:", "rules must be a mapping"},
		{header + "rule: {a: true}", `no key "rule"`},
		{header + "rules: {a: true", "did not find expected"},
		{header + "rules: {a: true}\n---\nrules: {}", "second YAML document"},
		{header + "rules: {a: false, a: true}", `has "a" twice`},
		{oneRule + "!job.reused && true", "leading !"},
		{oneRule + "! job.reused", "leading !"},
		{oneRule + "&b ! job.reused", "leading !"},
		{oneRule + "&b # c\n    ! true", "leading !"},
		{oneRule + "job.sourc.dirty", "policy.yml:5:6: the rule a: undefined field 'sourc'"},
		{oneRule + "job.name", "must give true or false"},
		{oneRule + "job.name ==", "Syntax error"},
		{oneRule + "{message: text}", "write a condition"},
		{oneRule + "dyn(job).reports.sarif.errors == 0", "whose type is not known"},
		{oneRule + "dyn(job.reports)['sarif']['errors'] == 0", "whose type is not known"},
		{oneRule + strings.Repeat("(", 99) + "true" + strings.Repeat(")", 99), "recursion"},
		{header + "slsa-level: 3\nrules: {a: true}", "1 or 2"},
		{header + "reproducers:\n  b" + keyValue + "rules: {a: true}", "is the same key as ci"},
		{"version: 1\nrules: {a: true}", "trusts no key"},
		{"version: 2\nrules: {a: true}", "newer ingot"},
		{"keys: {a: none.pub}\nrules: {a: true}", "no such file"},
		{strings.TrimPrefix(header, "version: 1\n") + "rules: {}", "version: 1"},
		{strings.Repeat(" ", maxPolicySize+1), "larger than 1 MiB"},
	}
	for _, test := range tests {
		_, err := Parse("policy.yml", []byte(test.text))
		if err == nil || !strings.Contains(err.Error(), test.message) {
			t.Errorf("%.300q gives %v", strings.TrimPrefix(test.text, header), err)
		}
	}
}

func TestAPolicyMayHaveAByteOrderMarkAndCRLF(t *testing.T) {
	text := policyHeader() + "\nrules:\n  a: >\n    job.status == 'passed'\n    && !job.reused\n---\n"
	text = "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")
	policy, err := Parse("policy.yml", []byte(text))
	if err != nil || !decide(policy).Admitted {
		t.Errorf("the job is not admitted: %v", err)
	}
}

func TestAnAnchorAloneIsNoMistake(t *testing.T) {
	text := policyHeader() + "rules:\n  a: &b # Mind!\n    job.name != ''\n  c: *b\n"
	policy, err := Parse("policy.yml", []byte(text))
	if err != nil || !decide(policy).Admitted {
		t.Errorf("the job is not admitted: %v", err)
	}
}

func TestFileURIKeepsADriveLetterInThePath(t *testing.T) {
	for path, want := range map[string]string{
		"/etc/a b.yml":  "file:///etc/a%20b.yml",
		"C:/policy.yml": "file:///C:/policy.yml",
	} {
		if got := FileURI(path); got != want {
			t.Errorf("%s gives %s", path, got)
		}
	}
}

func FuzzPolicy(f *testing.F) {
	f.Add("rules:\n  a: chain.all(j, size(j.subjects) > 1 && !j.reused)\n" +
		"  b: {require: 'jobs.x.name in [\"a\"]', message: m}\n")
	header := policyHeader()
	f.Fuzz(func(t *testing.T, text string) {
		// The path of a reproducer's key could name any file of this machine.
		text = strings.ReplaceAll(text, "reproducers", "")
		policy, err := Parse("policy.yml", []byte(header+text))
		if err == nil && len(decide(policy).Verdicts) < 2 {
			t.Error("a policy without rules was accepted")
		}
	})
}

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

func head() string {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return fmt.Sprintf("version: 1\nkeys:\n  ci: %q\n", keys.New(&key.PublicKey).PEM())
}

func decide(p *Policy) Decision {
	j := &evidence.Job{}
	j.Name = "test"
	j.Status = "passed"
	j.Reports.Tests = &findings.Tests{Total: 3, Passed: 3}
	j.Started = time.Now().Add(-time.Hour)
	j.Subjects = make([]evidence.Subject, 200)
	return p.Decide(&evidence.Verified{Jobs: map[string]*evidence.Job{"test": j}}, evidence.Origin{Job: j}, time.Now())
}

func TestVerdictsAndTheirReasons(t *testing.T) {
	for condition, reason := range map[string]string{
		`jobs.test.reports.tests.failed == 0 && job.status == "passed"`: "",
		`now - job.started < duration("24h")`:                           "",
		`!has(job.reports.sarif)`:                                       "",
		`true && job.reports.tests.passed > 3`:                          "job.reports.tests.passed is 3",
		`job.reused || run.scope == "trusted"`:                          `job.reused is false, and run.scope is ""`,
		`chain.all(j, j.name.startsWith("b"))`:                          `for job test, j.name is "test"`,
		`chain.exists(j, j.reused)`:                                     "is false",
		// What is missing never reads as zero.
		`job.reports.sarif.errors == 0`:                                              "the job has no sarif report",
		`!(job.reports.sarif.errors > 0)`:                                            "the job has no sarif report",
		`chain.all(j, j.reports.sarif.errors == 0)`:                                  "the job has no sarif report",
		`!chain.exists(j, j.reports.sarif.errors > 0)`:                               "the job has no sarif report",
		`jobs["test"].reports.coverage.total >= 0`:                                   "the job has no coverage report",
		`jobs.lint.status != "failed"`:                                               `nothing on "lint"`,
		`job.subjects.all(a, job.subjects.all(b, job.subjects.all(c, c.size == 0)))`: "too costly",
	} {
		p, err := Parse("policy.yml", fmt.Appendf(nil, "%srules: {r: %q}", head(), condition))
		if err != nil {
			t.Fatal(err)
		}
		if d := decide(p); d.Admitted != (reason == "") || !strings.Contains(d.Verdicts[1].Reason, reason) {
			t.Errorf("%s gives %+v", condition, d)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	h := head()
	for text, message := range map[string]string{
		"":                                      "is empty",
		"- a":                                   "must be a mapping",
		h:                                       "has no rule",
		h + "rules:":                            "rules must be a mapping",
		h + "rule: {a: true}":                   `no key "rule"`,
		h + "rules: {a: true":                   "did not find expected",
		h + "rules: {a: true}\n---\nrules: {}":  "second YAML document",
		h + "rules: {a: false, a: true}":        `has "a" twice`,
		h + "rules:\n  a: !job.reused && true":  "leading !",
		h + "rules:\n  a: ! job.reused":         "leading !",
		h + "rules:\n  a: &b ! job.reused":      "leading !",
		h + "rules:\n  a: &b # c\n    ! true":   "leading !",
		h + "rules:\n  a: job.sourc.dirty":      "policy.yml:5:6: the rule a: undefined field 'sourc'",
		h + "rules:\n  a: job.name":             "must give true or false",
		h + "rules:\n  a: job.name ==":          "Syntax error",
		h + "rules:\n  a: {message: text}":      "write a condition",
		h + "slsa-level: 3\nrules: {a: true}":   "1 or 2",
		"version: 1\nrules: {a: true}":          "trusts no key",
		"version: 2\nrules: {a: true}":          "newer ingot",
		"keys: {a: none.pub}\nrules: {a: true}": "no such file",
		h[len("version: 1\n"):] + "rules: {}":   "version: 1",
		strings.Repeat(" ", maxPolicy+1):        "larger than 1 MiB",
		h + "rules:\n  a: dyn(job).reports.sarif.errors == 0":                            "whose type is not known",
		h + "rules:\n  a: dyn(job.reports)['sarif']['errors'] == 0":                      "whose type is not known",
		h + "reproducers:\n  b" + h[strings.LastIndex(h, ": "):] + "rules: {a: true}":    "is the same key as ci",
		h + "rules:\n  a: " + strings.Repeat("(", 99) + "true" + strings.Repeat(")", 99): "recursion",
	} {
		if _, err := Parse("policy.yml", []byte(text)); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%.300q gives %v", strings.TrimPrefix(text, h), err)
		}
	}
}

func TestAPolicyIsReadHoweverItWasSaved(t *testing.T) {
	text := "\uFEFF" + strings.ReplaceAll(head()+
		"\nrules:\n  a: >\n    job.status == 'passed'\n    && !job.reused\n---\n", "\n", "\r\n")
	if p, err := Parse("policy.yml", []byte(text)); err != nil || !decide(p).Admitted {
		t.Errorf("it is not admitted: %v", err)
	}
}

func TestAnAnchorAloneIsNoMistake(t *testing.T) {
	if p, err := Parse("policy.yml", []byte(head()+"rules:\n  a: &b # Mind!\n    job.name != ''\n  c: *b\n")); err != nil || !decide(p).Admitted {
		t.Errorf("it is not admitted: %v", err)
	}
}

func TestADriveIsNoHost(t *testing.T) {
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
	f.Add("rules:\n  a: chain.all(j, size(j.subjects) > 1 && !j.reused)\n  b: {require: 'jobs.x.name in [\"a\"]', message: m}\n")
	h := head()
	f.Fuzz(func(t *testing.T, text string) {
		// A key's path could name any file.
		if p, err := Parse("policy.yml", []byte(h+strings.ReplaceAll(text, "reproducers", ""))); err == nil &&
			len(decide(p).Verdicts) < 2 {
			t.Error("a policy without rules was taken")
		}
	})
}

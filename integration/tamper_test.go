package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/keys"
)

// eachAlteration calls try once for each leaf of a JSON value, with a copy of the value in which that leaf is
// changed.
func eachAlteration(path string, value json.RawMessage, try func(path string, altered json.RawMessage)) {
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	text := string(value)
	switch {
	case json.Unmarshal(value, &fields) == nil:
		for name, field := range fields {
			eachAlteration(path+"."+name, field, func(path string, altered json.RawMessage) {
				copied := maps.Clone(fields)
				copied[name] = altered
				data, _ := json.Marshal(copied)
				try(path, data)
			})
		}
	case json.Unmarshal(value, &items) == nil:
		for i, item := range items {
			eachAlteration(fmt.Sprint(path, ".", i), item, func(path string, altered json.RawMessage) {
				items[i] = altered
				data, _ := json.Marshal(items)
				items[i] = item
				try(path, data)
			})
		}
	case text == "true" || text == "false":
		try(path, json.RawMessage(fmt.Sprint(text == "false")))
	case text[0] == '"':
		try(path, json.RawMessage(`"1`+text[min(2, len(text)-1):]+``))
	default:
		try(path, json.RawMessage("7"+text))
	}
}

// TestTamperedEvidenceIsRefused changes each field of a bundle, and then the bundle's make-up in many ways.
// Verification must refuse each change, and give each of the latter a reason of its own.
func TestTamperedEvidenceIsRefused(t *testing.T) {
	t.Parallel()
	env := newSignedProject(t)
	env.write("jobs.yml",
		signedJobs+"  broken: {inputs: [], allow-failure: true, run: echo bad > log; false, reports: {files: log}}\n")
	env.commit()
	env.sign("earlier-commit").exits(0)
	env.commit()
	env.sign("earlier-run", "--no-cache").exits(0)
	env.sign("good", "--no-cache").exits(0)
	env.sign("cached").exits(0)
	const build, run = "build.intoto.json", evidence.RunFile
	// from returns the content of a file of a bundle.
	from := func(bundle, name string) string { return env.read("../" + bundle + "/" + name) }

	t.Run("each field", func(t *testing.T) {
		good, err := evidence.ReadBundle(filepath.Join(env.dir, "good"))
		must(t, err)
		trusted, err := keys.Read(filepath.Join(env.dir, "ci.pub"))
		must(t, err)
		fields := 0
		for name, envelope := range good {
			eachAlteration("", payloadOf(t, string(envelope)), func(path string, altered json.RawMessage) {
				fields++
				bundle := maps.Clone(good)
				bundle[name] = []byte(withPayload(t, string(envelope), altered))
				if _, err := evidence.Verify(bundle, evidence.Trust{Runners: trusted}); err == nil ||
					!strings.HasPrefix(err.Error(), name+" was altered after it was signed") {
					t.Errorf("with another %s, %s gives %v", path, name, err)
				}
				// Even the key cannot change a statement that a run has bound.
				bundle[name] = []byte(env.seal("ci", altered))
				_, err := evidence.Verify(bundle, evidence.Trust{Runners: trusted})
				if err == nil && name != run {
					t.Errorf("with another %s, %s passes once it is signed again", path, name)
				}
			})
		}
		if fields < 300 {
			t.Errorf("only %d fields were tried", fields)
		}
	})

	// rebind changes a job's statement, and signs the run anew around it, as a faulty runner might.
	rebind := func(name string, change func(*evidence.Execution)) map[string]string {
		before := payloadOf(t, from("good", name))
		execution, err := evidence.ParseExecution(before)
		must(t, err)
		change(execution)
		after, _ := execution.Payload()
		bound := strings.ReplaceAll(string(payloadOf(t, from("good", run))), digest.FromBytes(before).Encoded(),
			digest.FromBytes(after).Encoded())
		return map[string]string{name: env.seal("ci", after), run: env.seal("ci", []byte(bound))}
	}
	edited := func(name, old, replacement string) []byte {
		return []byte(strings.ReplaceAll(string(payloadOf(t, from("good", name))), old, replacement))
	}
	const packaged, gone = "package.intoto.json", "(gone)"
	failed := env.verified(packageFile, "good").Jobs["broken"].Statement
	reasons := map[string]bool{}
	for _, test := range []struct {
		name, base, reason string
		files              map[string]string
	}{
		{"an altered job", "good", build + " was altered after it was signed", map[string]string{
			build: withPayload(t, from("good", build), edited(build, "plain", "other")),
		}},
		{"an altered run", "good", run + " was altered after it was signed", map[string]string{
			run: withPayload(t, from("good", run), edited(run, `"main"`, `"other"`)),
		}},
		{"swapped jobs", "good", "is the statement of another job, package", map[string]string{
			build:    from("good", packaged),
			packaged: from("good", build),
		}},
		{"another run's job", "good", "is of another run", map[string]string{build: from("earlier-run", build)}},
		{"another commit's job", "good", "is of another commit", map[string]string{
			build: from("earlier-commit", build),
		}},
		{"another reused job", "cached", "is not the statement that the run binds", map[string]string{
			build: from("earlier-run", build),
		}},
		{"a dropped link", "good", "the statement of job build is missing", map[string]string{build: gone}},
		{
			"a dropped bystander", "good", "the statement of job lint is missing",
			map[string]string{"lint.intoto.json": gone},
		},
		{"a dropped run", "good", "has no run statement", map[string]string{run: gone}},
		{"a job for a run", "good", "is a statement of the type", map[string]string{run: from("good", build)}},
		{"a wrong key", "good", "which is not trusted", map[string]string{
			build: env.seal("authority", payloadOf(t, from("good", build))),
		}},
		{"another trusted key", "good", "but is signed by the key second", map[string]string{
			build: env.seal("second", payloadOf(t, from("good", build))),
		}},
		{"no signature", "good", "is not signed", map[string]string{
			build: regexp.MustCompile(`\[\{.*\}\]`).ReplaceAllString(from("good", build), "[]"),
		}},
		{"a cut envelope", "good", "is truncated", map[string]string{build: from("good", build)[:500]}},
		{"an empty envelope", "good", "is empty", map[string]string{build: "\n"}},
		{"no envelope", "good", "it has no payload", map[string]string{
			build: string(payloadOf(t, from("good", build))),
		}},
		{"another payload type", "good", "has a payload of the type", map[string]string{
			build: strings.Replace(from("good", build), "in-toto+", "other+", 1),
		}},
		{"a newer format", "good", "needs a newer ingot", map[string]string{
			run: env.seal("ci", edited(run, "run/v1", "run/v2")),
		}},
		{"a failure passed off", "good", "says that job broken passed", map[string]string{
			run: env.seal("ci", edited(run, `"failed"`, `"passed"`)),
		}},
		{"a failed need", "good", "which did not pass", rebind(packaged, func(e *evidence.Execution) {
			e.Needs[0] = evidence.Link{Job: "broken", Statement: failed, Artifacts: failed}
		})},
		{
			"other artifacts", "good", "is not what that job made",
			rebind(packaged, func(e *evidence.Execution) { e.Needs[0].Artifacts = failed }),
		},
		{"other inputs", "good", "is of other inputs", rebind(packaged, func(e *evidence.Execution) { e.Key += "0" })},
		{
			"another project", "good", `is of the project "other"`,
			rebind(packaged, func(e *evidence.Execution) { e.Project = "other" }),
		},
		{"a lower scope", "good", "from which a trusted run takes nothing", map[string]string{
			run: env.seal("ci", edited(run, `"scope":"local"`, `"scope":"trusted"`)),
		}},
	} {
		dir := filepath.Join(env.dir, "tampered")
		must(t, os.RemoveAll(dir))
		must(t, os.CopyFS(dir, os.DirFS(filepath.Join(env.dir, test.base))))
		for name, content := range test.files {
			env.write("../tampered/"+name, content)
			if content == gone {
				must(t, os.Remove(filepath.Join(dir, name)))
			}
		}
		stderr := env.verify(packageFile, "tampered", "--key", "../second.pub").exits(1).stderr.String()
		if !strings.Contains(stderr, test.reason) || reasons[stderr] {
			t.Errorf("%s: %s", test.name, stderr)
		}
		reasons[stderr] = true
		env.admit("no-network", "tampered", 1)
	}

	// A copy through another system is no tampering.
	for _, name := range []string{build, run} {
		indented, _ := json.MarshalIndent(json.RawMessage(from("good", name)), "", "  ")
		env.write("../good/"+name, "\uFEFF"+strings.ReplaceAll(string(indented), "\n", "\r\n"))
	}
	env.verify(packageFile, "good").exits(0)
}

func TestTheLogShowsWhatWasDoneToIt(t *testing.T) {
	t.Parallel()
	env := newSignedProject(t)
	env.sign("first").exits(0)
	var runs []*process
	for i := range 3 {
		runs = append(runs, env.start("run", "--sign-key", "../ci.key", "--evidence", fmt.Sprint("../parallel", i)))
	}
	for _, run := range runs {
		run.exits(0)
	}
	env.sign("last").exits(0)
	const log = "../.home/evidence/log.intoto.jsonl"
	check := func(code int, args ...string) string {
		t.Helper()
		run := env.start(append([]string{"verify", "--log", "--key", "../ci.pub"}, args...)...).exits(code)
		return run.stdout.String() + run.stderr.String()
	}
	requireText(t, check(0, "--evidence", "../first"), "intact from entry 1 to entry 5")
	line := strings.SplitAfter(env.read(log), "\n")
	changed := []byte(strings.Replace(string(payloadOf(t, line[2])), "passed", "failed", 1))
	for reason, lines := range map[string][]string{
		"entry 1 was removed":         {line[1], line[2], line[3], line[4]},
		"entries 2 to 3 were removed": {line[0], line[3], line[4]},
		"its end was removed":         {line[0], line[1], line[2]},
		"it was reordered":            {line[0], line[2], line[1], line[3], line[4]},
		"repeats entry 2":             {line[0], line[1], line[1], line[2], line[3], line[4]},
		"line 3 was altered":          {line[0], line[1], withPayload(t, line[2], changed), "\n", line[3], line[4]},
		"an entry was replaced":       {line[0], line[1], env.seal("ci", changed), line[3], line[4]},
		"which is not trusted":        {line[0], line[1], env.seal("second", changed), line[3], line[4]},
		"line 5 is truncated":         {line[0], line[1], line[2], line[3], line[4][:100]},
		"it has no entry":             {},
	} {
		env.write(log, strings.Join(lines, ""))
		requireText(t, check(1), reason)
	}
	// A copy alone cannot show that its end is missing, but a bundle can.
	env.write("../copy", strings.Join(line[:3], "\r\n"))
	check(0, "../copy")
	requireText(t, check(1, "../copy", "--evidence", "../last"), "its end was removed")

	// A write that a crash has cut short is completed, and a removal is not covered up.
	env.write(log, strings.Join(line[:4], "")+line[4][:100])
	env.sign("last").exits(0)
	requireText(t, check(0), "to entry 6")
	whole := env.read(log)
	env.write(log, strings.Join(line[:3], ""))
	env.sign("last").exits(0)
	requireText(t, check(1), "entries 4 to 5 were removed")

	env.write(log, whole+env.read("../last/"+evidence.RunFile))
	env.vars = append(env.vars, "INGOT_EVIDENCE_RETENTION=1ms")
	env.sign("last").exits(0)
	requireText(t, check(0), "from entry 8 to entry 8")
	if kept, _ := os.ReadDir(filepath.Join(env.home(), "evidence", "runs")); len(kept) != 1 {
		t.Errorf("%d runs are kept", len(kept))
	}
	env.mustRun("verify", packageFile, "--key", "../ci.pub")
}

package findings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// sarif returns a log of one run with the given members. The tool comes last, so that rules are used before they
// are described.
func sarif(members string) string {
	return `{"runs": [{` + members + `, "tool": {
		"driver": {"notifications": [{"id": "crash", "defaultConfiguration": {"level": "error"}}], "rules": [
			{"id": "E", "guid": "e0", "defaultConfiguration": {"level": "error"}},
			{"id": "N", "defaultConfiguration": {"level": "note"}},
			{"id": "W"},
			{"id": "twin", "defaultConfiguration": {"level": "error"}},
			{"id": "twin", "defaultConfiguration": {"level": "none"}}]},
		"extensions": [{"guid": "ab", "rules": [
			{"id": "E", "defaultConfiguration": {"level": "note"}},
			{"id": "X", "defaultConfiguration": {"level": "error"}}]}]}}], "version": "2.1.0"}`
}

const overrides = `"invocations": [{"executionSuccessful": true, "ruleConfigurationOverrides": [
	{"descriptor": {"index": 1}, "configuration": {"level": "error"}},
	{"descriptor": {"id": "undescribed"}, "configuration": {"level": "error"}},
	{"descriptor": {"id": "E"}, "configuration": {"enabled": true}}]}]`

func TestSARIFLevels(t *testing.T) {
	// Each log has its result twice.
	failure := Levels{Errors: 2}
	warning := Levels{Warnings: 2}
	note := Levels{Notes: 2}
	none := Levels{}
	inSecondInvocation := strings.Replace(overrides, "[", "[{},", 1)
	for _, test := range []struct {
		invocations, result string
		want                Levels
	}{
		{"", `"ruleId": "E", "level": "note"`, note},
		{"", `"ruleId": "E", "level": "none"`, none},
		{"", `"ruleId": "E", "kind": "pass"`, none},
		{"", `"kind": "review", "level": "error"`, failure},
		{"", `"ruleId": "E", "kind": "fail", "level": null`, failure},
		{"", `"message": {"level": "error"}`, warning},
		{"", `"ruleId": "W"`, warning},
		{"", `"ruleId": "unknown", "ruleIndex": -1`, warning},
		{"", `"ruleIndex": 1`, note},
		{"", `"ruleId": "E/md5"`, failure},
		{"", `"ruleId": "twin"`, failure},
		{"", `"ruleId": "twin", "ruleIndex": 4`, none},
		{"", `"rule": {"guid": "E0"}`, failure},
		{"", `"ruleIndex": 0, "rule": {"toolComponent": {"index": 0}}`, note},
		{"", `"rule": {"id": "E", "toolComponent": {"guid": "AB"}}`, note},
		{"", `"ruleId": "X", "ruleIndex": 1`, failure},
		{
			"", `"ruleId": "E", "suppressions": [{"kind": "inSource"}, {"kind": "external", "status": "accepted"}]`,
			failure,
		},
		{"", `"ruleId": "E", "baselineState": "unchanged"`, failure},
		{"", `"ruleId": "E", "baselineState": "absent"`, none},
		{overrides, `"ruleId": "N"`, failure},
		{overrides, `"ruleId": "N", "level": "note"`, note},
		{overrides, `"ruleId": "E"`, failure},
		{overrides, `"ruleId": "undescribed"`, failure},
		{inSecondInvocation, `"ruleId": "N"`, note},
		{inSecondInvocation, `"ruleId": "N", "provenance": {"invocationIndex": 0}`, note},
		{inSecondInvocation, `"ruleId": "N", "provenance": {"invocationIndex": 1}`, failure},
	} {
		members := fmt.Sprintf(`"results": [{%s}, {%[1]s}], %s`, test.result, test.invocations)
		got := summarize(KindSARIF, sarif(strings.TrimSuffix(members, ", ")))
		if diff := cmp.Diff(Summary{SARIF: &test.want}, got); diff != "" {
			t.Errorf("%s: %s", members, diff)
		}
	}
}

func TestSARIFProblems(t *testing.T) {
	withInvocation := func(members string) string { return sarif(`"results": [], "invocations": [{` + members + `}]`) }
	var distinct strings.Builder
	for i := range maxRetained / entrySize {
		fmt.Fprintf(&distinct, `{"ruleId": "%d"},`, i)
	}
	for _, test := range []struct{ log, cause string }{
		{`{"version": "2.1.0"}`, "no tool ran"},
		{`{"version": "2.1.0", "runs": null}`, "no tool ran"},
		{`{"version": "2.1.0", "runs": []}`, "no tool ran"},
		{`{"version": "2.1.0", "runs": [null]}`, "did not run"},
		{`{"version": "2.1.0", "runs": [{"results": []}]}`, "names no tool"},
		{`{"version": "1.0.0", "runs": []}`, "only SARIF 2.1.0"},
		{`[]`, "not SARIF"},
		{sarif(`"results": null`), "did not run"},
		{sarif(`"Results": []`), "did not run"},
		{sarif(`"results": {}`), "expected an array"},
		{sarif(`"results": [null]`), "is null"},
		{sarif(`"results": [{"level": "error"}], "results": []`), `"results" is repeated`},
		{sarif(`"results": [{"level": "Error"}]`), "not a level"},
		{sarif(`"results": [{"kind": "failed"}]`), "not a kind"},
		{sarif(`"results": [{"ruleIndex": 1e99}]`), "not an index"},
		{sarif(`"results": [{"ruleIndex": 9}]`), "does not describe"},
		{sarif(`"results": [{"provenance": {"invocationIndex": 0}}]`), "which the run lacks"},
		{sarif(`"results": [], "externalPropertyFileReferences": {"results": [{}]}`), "in another file"},
		{sarif(`"results": [` + distinct.String() + `{}]`), "MiB"},
		{withInvocation(`"executionSuccessful": false`), "executionSuccessful is false"},
		{withInvocation(`"executionSuccessful": "false"`), "expected true or false"},
		{withInvocation(`"toolConfigurationNotifications": [{"level": "error"}]`), "may be incomplete"},
		{withInvocation(`"toolExecutionNotifications": [{"descriptor": {"id": "crash"}}]`), "may be incomplete"},
	} {
		checkRefused(t, test.log, summarize(KindSARIF, test.log), test.cause)
	}
}

package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARunOnAServerReportsToTheOuterSystem(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t)
	fleet.startAgent(newMachine(t), "one")
	fleet.writePipeline(`  good:
    run: echo '<testsuite><testcase name="fine"/></testsuite>' > r.xml; echo '##[error]'
    reports: {junit: r.xml}
  bad:
    needs: good
    env: {BRANCH: '${{ git.branch }}'}
    run: echo "on $BRANCH"; exit 1
`)
	summary := filepath.Join(fleet.dir, "summary.md")
	fleet.vars = append(fleet.vars, "GITHUB_ACTIONS=true", "GITHUB_WORKSPACE="+fleet.project,
		"GITHUB_STEP_SUMMARY="+summary,
		"GITHUB_EVENT_NAME=push", "GITHUB_REF=refs/heads/topic")
	for _, outcome := range []string{"good=ran", "good=cached"} {
		fleet.vars = append(fleet.vars, "GITHUB_RUN_ID="+outcome)
		ran := fleet.start("run", "--json").exits(1)
		for _, want := range []string{
			"\n::group::good\n", "| ## [error]\n", "\n::error file=ingot.yml,line=10,", "%0Aon topic\n",
		} {
			if !strings.Contains(ran.stderr.String(), want) {
				t.Errorf("the log lacks %q:\n%s", want, ran.stderr.String())
			}
		}
		if !strings.HasPrefix(ran.outcomes(), outcome) ||
			!strings.Contains(fleet.read("ingot-junit/good/r.xml"), "fine") {
			t.Errorf("the jobs are %s, want %s and its report", ran.outcomes(), outcome)
		}
	}
	if text, _ := os.ReadFile(summary); strings.Count(string(text), "### Ingot: failed") != 2 {
		t.Errorf("the summary is:\n%s", text)
	}

	fleet.vars = append(fleet.vars, "GITHUB_EVENT_NAME=pull_request_target")
	fleet.start("run").exits(2).waitFor("this may be a fork's code")
}

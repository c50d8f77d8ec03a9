package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARunOnAServerReportsToTheOuterSystem(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startAgent(newMachine(t), "one")
	f.pipeline(`  good:
    run: echo '<testsuite><testcase name="fine"/></testsuite>' > r.xml; echo '##[error]'
    reports: {junit: r.xml}
  bad:
    needs: good
    env: {BRANCH: '${{ git.branch }}'}
    run: echo "on $BRANCH"; exit 1
`)
	summary := filepath.Join(f.dir, "summary.md")
	f.env = append(f.env, "GITHUB_ACTIONS=true", "GITHUB_WORKSPACE="+f.project, "GITHUB_STEP_SUMMARY="+summary,
		"GITHUB_EVENT_NAME=push", "GITHUB_REF=refs/heads/topic")
	for _, fates := range []string{"good=ran", "good=cached"} {
		f.env = append(f.env, "GITHUB_RUN_ID="+fates)
		ran := f.start("run", "--json").exits(1)
		for _, want := range []string{
			"\n::group::good\n", "| ## [error]\n", "\n::error file=ingot.yml,line=10,", "%0Aon topic\n",
		} {
			if !strings.Contains(ran.stderr.String(), want) {
				t.Errorf("the log lacks %q:\n%s", want, ran.stderr.String())
			}
		}
		if !strings.HasPrefix(ran.fates(), fates) || !strings.Contains(f.read("ingot-junit/good/r.xml"), "fine") {
			t.Errorf("the jobs are %s, want %s and its report", ran.fates(), fates)
		}
	}
	if text, _ := os.ReadFile(summary); strings.Count(string(text), "### Ingot: failed") != 2 {
		t.Errorf("the summary is:\n%s", text)
	}

	f.env = append(f.env, "GITHUB_EVENT_NAME=pull_request_target")
	f.start("run").exits(2).says("this may be a fork's code")
}

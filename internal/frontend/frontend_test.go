package frontend

import (
	"testing"

	"github.com/ingot-ci/ingot/pipeline"
)

const twoJobs = `name: shop
defaults: {image: 'empty:1'}
jobs:
  lint: {run: make lint}
  test: {run: make test}
`

func TestAFileOfAnyNameHasTheFormatOfIngotYML(t *testing.T) {
	for _, name := range []string{"ingot.yml", "ci/nightly.yaml", "pipeline"} {
		parsed, problems := Load(pipeline.Source{Name: name, Data: []byte(twoJobs)})
		if len(problems) > 0 || parsed.Name() != "shop" || len(parsed.Jobs()) != 2 {
			t.Errorf("%s: got name %q, %d jobs, problems %v", name, parsed.Name(), len(parsed.Jobs()), problems)
		}
	}
}

func TestAPlanHasOnlyTheJobsOfItsRun(t *testing.T) {
	parsed, _ := Load(pipeline.Source{Name: "ingot.yml", Data: []byte(twoJobs)})

	plan, _, err := parsed.Bind(&pipeline.Run{Jobs: []string{"test"}})
	if jobs := plan.Jobs(); err != nil || len(jobs) != 1 || jobs[0].Name != "test" {
		t.Errorf("a run of one job has %v, and the error %v", jobs, err)
	}

	plan, _, err = parsed.Bind(&pipeline.Run{Jobs: []string{"absent"}})
	if jobs := plan.Jobs(); err == nil || len(jobs) != 0 {
		t.Errorf("a run of an unknown job has %v, and the error %v", jobs, err)
	}
}

package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// modelJob is a job in a model of the rules for needs and conditions, as the pipeline reference describes them.
type modelJob struct {
	// needs maps the index of each needed job to whether the need is optional.
	needs                            map[int]bool
	when                             string
	fails, allowed, disabled, manual bool
	status                           string
	// excused is true for a job that conditions alone have skipped.
	excused bool
	// followsFailure is true if a job that this one needs, directly or not, has failed.
	followsFailure bool
}

// decide sets the job's status. The jobs that it needs must have been decided.
func (j *modelJob) decide(jobs []*modelJob) {
	allPassed := true
	troubled := false
	for index, optional := range j.needs {
		need := jobs[index]
		passed := need.status == "passed" || need.status == "failed" && need.allowed
		allPassed = allPassed && (passed || optional && need.excused)
		j.followsFailure = j.followsFailure || need.followsFailure || need.status == "failed" && !need.allowed
		troubled = troubled || !passed && !need.excused
	}
	wanted := map[string]bool{"passed": allPassed, "failed": j.followsFailure, "always": true}[j.when]
	switch {
	case j.disabled || j.manual || !wanted:
		j.status = "skipped"
		j.excused = !troubled
	case j.fails:
		j.status = "failed"
	default:
		j.status = "passed"
	}
}

func TestRandomGraphsAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	seen := map[string]int{}
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 3))
		chance := func(percent int) bool { return random.IntN(100) < percent }
		jobs := make([]*modelJob, 10)
		lines := make([]string, 10)
		wantCode := 0
		for i := range jobs {
			model := &modelJob{
				needs: map[int]bool{}, when: pick(random, []string{"passed", "passed", "passed", "failed", "always"}),
				fails: chance(25), allowed: chance(30), disabled: chance(15), manual: chance(5),
			}
			var needs []string
			for earlier := range i {
				if chance(200 / (i + 1)) {
					model.needs[earlier] = chance(40)
					needs = append(needs, fmt.Sprintf("{job: j%d, optional: %t}", earlier, model.needs[earlier]))
				}
			}
			// Some conditions are known at once, and some only when the job is ready.
			condition := fmt.Sprint(!model.disabled)
			if len(needs) > 0 && chance(50) {
				name, _, _ := strings.Cut(strings.TrimPrefix(needs[0], "{job: "), ",")
				condition = fmt.Sprintf(`(needs.%s.status != "") == %t`, name, !model.disabled)
			}
			lines[i] = fmt.Sprintf("  j%d: {needs: [%s], when: %s, if: '%s', allow-failure: %t, manual: %t, "+
				"inputs: [], run: '%t'}\n",
				i, strings.Join(needs, ", "), model.when, condition, model.allowed, model.manual, !model.fails)
			jobs[i] = model
			model.decide(jobs)
			if model.status == "failed" && !model.allowed {
				wantCode = 1
			}
			seen[model.when+" "+model.status]++
		}
		random.Shuffle(len(lines), func(a, b int) {
			lines[a], lines[b] = lines[b], lines[a]
		})
		env.writePipeline(strings.Join(lines, ""))

		for _, got := range env.start("run", "--json").exits(wantCode).document().Jobs {
			if want := jobs[got.Name[1]-'0'].status; got.Status != want {
				t.Fatalf("seed %d: %s is %s, want %s, in\n%s", seed, got.Name, got.Status, want, env.read("ingot.yml"))
			}
		}
	}
	if len(seen) != 9 {
		t.Errorf("not every `when` met every status: %v", seen)
	}
}

// TestConcurrencyGroup checks that runs hold a group one at a time, and that an older run skips its job once a newer
// run has had the group.
func TestConcurrencyGroup(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	early := newBarrier(env)
	inside := newBarrier(env)
	env.write("ingot.yml", `params: {early: {default: "true"}, inside: {default: "true"}}
defaults: {image: "small:1", reuse: false}
jobs:
  build: {env: {WAIT: "${{ params.early }}"}, run: $WAIT}
  deploy: {needs: build, concurrency: production, env: {WAIT: "${{ params.inside }}"}, run: $WAIT}
  verify: {needs: {job: deploy, optional: true}, run: "true"}
`)
	oldest := env.start("run", "-p", "early="+early.command())
	early.awaitArrivals(t, 1)
	holder := env.start("run", "-p", "inside="+inside.command())
	inside.awaitArrivals(t, 1)
	// A shell neither waits for the group nor takes it.
	env.mustRun("shell", "deploy")
	newest := env.start("run").waitFor("waiting for another job of the concurrency group")
	inside.open()
	holder.exits(0).waitFor("3 passed")
	newest.exits(0).waitFor("3 passed")
	early.open()
	oldest.exits(0).waitFor("has had the concurrency group").waitFor("1 passed, 2 skipped")
}

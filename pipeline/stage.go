package pipeline

import (
	"fmt"
	"slices"
)

// setStages reads the top-level `stages`.
func (d *decoder) setStages(value *node) {
	for _, stage := range d.decodeNonBlankList(value, "a stage") {
		if slices.Contains(d.stages, stage.Value) {
			d.fail(stage.Pos, fmt.Sprintf("the stage %q is listed twice", stage.Value), "")
			continue
		}
		if d.addWeight(stage.Pos, len(d.stages)/operationsPerWeight) {
			d.stages = append(d.stages, stage.Value)
		}
	}
}

// decodeStage reads a job's `stage`.
func (d *decoder) decodeStage(value *node) string {
	restore := d.restrict("stage", loadPass)
	defer restore()

	stage, ok := d.decodeNonBlank(value, "stage")
	if ok && !slices.Contains(d.stages, stage) {
		fix := suggest(stage, d.stages)
		if len(d.stages) == 0 {
			fix = "list the stages in order under a top-level `stages:`"
		}
		d.fail(value.pos, fmt.Sprintf("there is no stage %q", stage), fix)
	}
	return stage
}

// setStageNeeds has each stage need all jobs of the earlier stages, apart from manual jobs. The needs are optional,
// because a job that is skipped must not hold up a later stage.
func (d *decoder) setStageNeeds(instances []*instance) {
	byStage := map[string][]Need{}
	for _, inst := range instances {
		if !inst.manual {
			need := Need{Job: inst.name, Pos: inst.pos, Artifacts: true, Optional: true}
			byStage[inst.stage] = append(byStage[inst.stage], need)
		}
	}

	d.stageNeeds = map[string][]Need{}
	var earlier []Need
	for _, stage := range d.stages {
		d.stageNeeds[stage] = slices.Clip(earlier)
		earlier = append(earlier, byStage[stage]...)
	}
}

package cache

import (
	"time"

	"github.com/ingot-ci/ingot/job"
)

// Step records the execution of a step that passed. BuildKit caches the
// step's filesystem under the execution's name, and is asked for it only
// through this record. So a step that is reused has its log and its true age,
// and one whose record is replaced can never come back.
type Step struct {
	Execution job.Execution  `json:"execution"`
	Result    job.StepResult `json:"result"`
}

// LookupStep returns the execution that can stand in for a step.
func (c *Cache) LookupStep(key job.Key, step *job.Step) (Step, bool) {
	record, found := c.steps.Get(c.namespace.Name(string(key)))
	if !found || record.Execution == "" || step.Expired(record.Result, time.Now()) {
		return Step{}, false
	}
	record.Result.Name, record.Result.Cached = step.Name, true
	return record, record.Result.Log == nil || c.store.Keep(*record.Result.Log)
}

// SaveStep records the execution of a step that passed.
func (c *Cache) SaveStep(key job.Key, record Step) error {
	return c.steps.Set(c.namespace.Name(string(key)), record)
}

// ForgetStep drops a step's record before the step is executed again.
func (c *Cache) ForgetStep(key job.Key) error {
	return c.steps.Delete(c.namespace.Name(string(key)))
}

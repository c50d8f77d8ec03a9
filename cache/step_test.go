package cache

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ingot-ci/ingot/job"
)

const stepKey job.Key = "key"

func hasStep(c *Cache, host string, step *job.Step) bool {
	_, found := c.LookupStep(host, stepKey, step)
	return found
}

func TestAStepIsReusedOnlyOnItsHostAndWithinItsAge(t *testing.T) {
	c := New(newStore(t), trustedShop)
	must(t, c.SaveStep("first", stepKey, passedStep()))

	record, found := c.LookupStep("first", stepKey, &job.Step{Name: "renamed"})
	if !found || record.Execution != "execution" || record.Result.Name != "renamed" || !record.Result.Cached {
		t.Errorf("got %+v", record)
	}
	if hasStep(c, "second", &job.Step{}) {
		t.Error("another host finds the step")
	}
	if hasStep(c, "first", &job.Step{MaxAge: time.Hour}) {
		t.Error("an expired step is found")
	}
}

func TestForgettingAStepConcernsOneHostAndRevokingItAll(t *testing.T) {
	c := New(newStore(t), trustedShop)
	step := &job.Step{}
	must(t, c.SaveStep("first", stepKey, passedStep()))
	must(t, c.SaveStep("second", stepKey, passedStep()))

	must(t, c.ForgetStep("first", stepKey))
	if hasStep(c, "first", step) || !c.IsStepForgotten("first", stepKey) {
		t.Error("the first host has not forgotten the step")
	}
	if !hasStep(c, "second", step) || c.IsStepForgotten("second", stepKey) {
		t.Error("the second host has forgotten the step")
	}

	must(t, c.RevokeStep(stepKey))
	if hasStep(c, "second", step) || !c.IsStepForgotten("third", stepKey) {
		t.Error("a revoked step can come back")
	}
	must(t, c.SaveStep("second", stepKey, passedStep()))
	if !hasStep(c, "second", step) {
		t.Error("an execution after the revocation is not found")
	}
}

func TestAStepThatHasConnectedIsKnownToAndIsNotReused(t *testing.T) {
	c := New(newStore(t), trustedShop)
	step := &newSpec().Steps[0]
	if c.Connects("host", stepKey, step) {
		t.Error("a step that has never run connects")
	}

	must(t, c.SaveStep("host", stepKey, passedStep()))
	must(t, c.SaveConnections("host", stepKey, []job.Host{"deploy.test"}))
	if !c.Connects("host", stepKey, step) || hasStep(c, "host", step) {
		t.Error("the connection has no effect")
	}

	// Once the pipeline lists the host, the step may be reused, but only after an execution that has left a filesystem.
	step.Downloads.Hosts = []job.HostGlob{"*.test"}
	if c.Connects("host", stepKey, step) || hasStep(c, "host", step) {
		t.Error("want a step that only downloads, and has no record")
	}
}

func TestAFingerprintFollowsTheValuesAndDiffersBetweenHomes(t *testing.T) {
	fingerprint := func(c *Cache, values ...string) string {
		text, err := c.Fingerprint(values)
		must(t, err)
		return text
	}
	c := New(newStore(t), trustedShop)
	first := fingerprint(c, "ab", "c")
	if fingerprint(c, "ab", "c") != first {
		t.Error("the same values have two fingerprints")
	}
	if fingerprint(c, "a", "bc") == first {
		t.Error("other values have the same fingerprint")
	}
	if fingerprint(New(newStore(t), trustedShop), "ab", "c") == first {
		t.Error("a fingerprint can be guessed without the home's key")
	}
}

func TestAGenerationLastsUntilItIsRenewedOrExpires(t *testing.T) {
	c := New(newStore(t), trustedShop)
	synctest.Test(t, func(t *testing.T) {
		nameOf := func(maxAge time.Duration, renew bool) string {
			generation, err := c.Generation("build", maxAge, renew)
			must(t, err)
			return generation.Name
		}
		first := nameOf(0, false)
		time.Sleep(2 * time.Hour)
		if nameOf(0, false) != first || nameOf(3*time.Hour, false) != first {
			t.Error("a generation has ended early")
		}
		second := nameOf(time.Hour, false)
		if second == first {
			t.Error("a generation has outlasted its age")
		}
		if nameOf(0, true) == second {
			t.Error("a generation was not renewed")
		}
	})
}

func TestBuildMountsStartEmptyAfterAnInterruptedBuildAndOnceInAColdRun(t *testing.T) {
	c := New(newStore(t), trustedShop)
	open := func(coldRun string) BuildMounts {
		mounts, err := c.OpenBuildMounts(t.Context(), "host", coldRun)
		must(t, err)
		return mounts
	}
	build := func(coldRun string) BuildMounts {
		mounts := open(coldRun)
		must(t, mounts.Close(t.Context(), true))
		return mounts
	}

	running := open("")
	if build("").Name != running.Name {
		t.Error("builds that overlap do not share their mounts")
	}

	must(t, running.Close(t.Context(), false))
	renewed := build("")
	if renewed.Name == running.Name || renewed.Former != running.Name {
		t.Errorf("after an interrupted build of %s, got %+v", running.Name, renewed)
	}

	cold := build("cold run")
	if cold.Name == renewed.Name || build("cold run").Name != cold.Name {
		t.Error("want a cold run to renew the name once")
	}
}

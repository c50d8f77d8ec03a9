package integration

import (
	"fmt"
	"strings"
	"testing"
)

// BenchmarkAThousandJobs compares a cached run of 1,000 jobs with one of 10.
func BenchmarkAThousandJobs(b *testing.B) {
	filled := func(count int) (*testEnv, func() seconds) {
		env := newBenchEnv(b)
		var jobs strings.Builder
		for i := range count {
			// Each job has a result of its own, and one execution fills them all.
			fmt.Fprintf(&jobs, "  job%d: %s", i, trivialSteps(1, "alike"))
		}
		env.writePipeline(jobs.String())
		env.timeRun()
		env.awaitQuiet()
		return env, func() seconds { return env.timeCached(count) }
	}
	large, thousand := filled(1000)
	_, ten := filled(10)
	times := medians(15, thousand, ten)
	memory := median(3, func() megabytes {
		_, peak := timeAndMemory(b, large.command("run"))
		return peak
	})
	compare("1,000 jobs, nothing changed", times[0], "10 jobs", times[1]).atMost(15).print()
	underLimit("1,000 jobs, nothing changed: the CLI's memory", memory, 150).print()
}

package provenance

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/findings"
)

// describeSource names the repository, commit and ref that a run was made from.
func describeSource(source evidence.Source) string {
	if source.Commit == "" {
		return "files that are in no commit"
	}

	state := "clean"
	if source.Dirty {
		state = "dirty"
	}
	if ref := cmp.Or(source.Tag, source.Branch); ref != "" {
		state = ref + ", " + state
	}

	commit := fmt.Sprintf("commit %.12s (%s)", source.Commit, state)
	if source.Repository == "" {
		return commit
	}
	return source.Repository + " at " + commit
}

// phrases collects the parts of a description, which String joins with commas.
type phrases []string

func (p *phrases) add(text string) { *p = append(*p, text) }

func (p *phrases) addIf(applies bool, text string) {
	if applies {
		p.add(text)
	}
}

// addCount adds a number with its noun, unless the number is zero.
func (p *phrases) addCount(count int, noun string) { p.addIf(count > 0, human.Count(count, noun)) }

func (p *phrases) String() string { return strings.Join(*p, ", ") }

// describeWeaknesses lists what a job had access to beyond its declared inputs. It is empty if there was nothing.
func describeWeaknesses(weaknesses evidence.Weaknesses) string {
	var all phrases
	all.addIf(weaknesses.Network, "the network")
	all.addIf(weaknesses.HostLoopback, "the host's loopback")
	all.addIf(weaknesses.Privileged, "privileges")
	all.addIf(weaknesses.SSH, "an SSH agent")
	all.addCount(len(weaknesses.Devices), "device")
	all.addCount(len(weaknesses.CacheMounts), "cache mount")
	all.addCount(len(weaknesses.ReusedSteps), "reused step")
	return all.String()
}

// describeReports lists what a job's reports have found. It is empty for a job without reports.
func describeReports(summary findings.Summary) string {
	var all phrases
	if tests := summary.Tests; tests != nil {
		all.add(fmt.Sprintf("%s passed, %d failed", human.Count(tests.Passed, "test"), tests.Failed))
	}
	if coverage := summary.Coverage; coverage != nil {
		// Rounding down keeps a coverage just below a policy's limit from looking sufficient.
		all.add(fmt.Sprintf("%g%% coverage", math.Floor(coverage.Percent*10)/10))
	}
	if levels := summary.SARIF; levels != nil {
		all.add("SARIF with " + human.Count(levels.Errors, "error") + " and " + human.Count(levels.Warnings, "warning"))
	}
	all.addCount(len(summary.SBOMs), "SBOM")
	all.addCount(len(summary.Unreadable), "unreadable report")
	return all.String()
}

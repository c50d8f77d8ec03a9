// Package doctor finds what would keep Ingot from running on this machine, and names the fix.
package doctor

import (
	"context"
	"iter"
	"runtime"

	"github.com/ingot-ci/ingot/internal/home"
)

// Finding is what a check has found about one subject.
type Finding struct {
	Subject string
	// Detail says what was found. It is shown if there is no Problem.
	Detail string
	// Problem is nil if all is well. It may carry a fix; see package fault.
	Problem error
	// Minor is true for a problem with which pipelines still run.
	Minor bool
}

// severity says whether pipelines still run with a problem.
type severity int

const (
	fatal severity = iota
	minor
)

// check examines one subject.
type check func(context.Context, home.Home) []Finding

// findingsOf returns a finding for each problem that is not nil. If there is none, it returns one with the detail.
func findingsOf(subject, detail string, level severity, problems ...error) []Finding {
	var findings []Finding
	for _, problem := range problems {
		if problem != nil {
			findings = append(findings, Finding{Subject: subject, Problem: problem, Minor: level == minor})
		}
	}
	if findings == nil {
		return []Finding{{Subject: subject, Detail: detail}}
	}
	return findings
}

// Examine runs the checks, and yields each finding as it is made. On Linux it ends by starting the daemon, which is
// the only real test of namespaces and mounts. It skips the last check if an earlier one has found a fatal problem.
func Examine(ctx context.Context, h home.Home) iter.Seq[Finding] {
	checks := []check{checkHome, checkSettings, checkDisk}
	lastCheck := checkDocker
	if runtime.GOOS == "linux" {
		checks = append(checks, checkRunc, checkRights)
		lastCheck = checkDaemon
	}
	checks = append(checks, checkGit, checkClock, checkProxies, checkPeers)

	return func(yield func(Finding) bool) {
		anyFatal := false
		for _, check := range checks {
			for _, finding := range check(ctx, h) {
				if finding.Problem != nil && !finding.Minor {
					anyFatal = true
				}
				if !yield(finding) {
					return
				}
			}
		}
		if !anyFatal {
			yield(lastCheck(ctx, h))
		}
	}
}

// Package doctor finds what would keep ingot from running here, and names the fix.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system"
)

// Finding is the result of one check.
type Finding struct {
	Subject string
	// Detail says what was found where all is well.
	Detail string
	// Problem may carry a fix; see package fault.
	Problem error
	// Minor is true for a problem with which pipelines still run.
	Minor bool
}

// The values of Finding.Minor.
const minor, fatal = true, false

type check func(context.Context, home.Home) []Finding

// single makes a check of one that has one finding.
func single(find func(context.Context, home.Home) Finding) check {
	return func(ctx context.Context, h home.Home) []Finding { return []Finding{find(ctx, h)} }
}

// conclude returns a finding for each problem that is not nil, or else one with the detail.
func conclude(subject, detail string, isMinor bool, problems ...error) (findings []Finding) {
	for _, problem := range problems {
		if problem != nil {
			findings = append(findings, Finding{Subject: subject, Problem: problem, Minor: isMinor})
		}
	}
	if findings == nil {
		return []Finding{{Subject: subject, Detail: detail}}
	}
	return findings
}

// Examine yields each finding as it is made. It starts the daemon, as that is
// the only real test of namespaces and mounts, unless that is sure to fail.
func Examine(ctx context.Context, h home.Home) iter.Seq[Finding] {
	return func(yield func(Finding) bool) {
		healthy := true
		checks := []check{single(state), single(settings), disk, single(runc), rights, single(git), clock, proxy, peers}
		last := daemonStarts
		if runtime.GOOS != "linux" {
			checks = []check{single(state), single(settings), disk, single(git), clock, proxy, peers}
			last = docker
		}
		for _, check := range checks {
			for _, finding := range check(ctx, h) {
				healthy = healthy && (finding.Problem == nil || finding.Minor)
				if !yield(finding) {
					return
				}
			}
		}
		if healthy {
			yield(last(ctx, h))
		}
	}
}

func state(_ context.Context, h home.Home) Finding {
	finding := Finding{Subject: "home", Detail: h.Dir}
	store, err := cas.Open(h.Store())
	if err == nil {
		var probe *os.File
		probe, err = store.Temp()
		if err == nil {
			err = probe.Close()
		} else {
			err = fault.WithFix(err, "set INGOT_HOME to a folder that you can write")
		}
	}
	finding.Problem = err
	return finding
}

func settings(_ context.Context, h home.Home) Finding {
	config, err := h.Config()
	if err == nil {
		_, err = images.New(images.Options{Mirrors: config.Mirrors})
	}
	return Finding{Subject: "settings", Problem: err, Detail: fmt.Sprintf("%d jobs at a time, a disk budget of %s (%s)",
		config.Parallel, humanize.Bytes(uint64(config.DiskBudget)), h.ConfigFile)}
}

const makeRoom = "run `ingot cache prune --all`, or set INGOT_HOME to a folder on a larger disk"

func disk(_ context.Context, h home.Home) []Finding {
	const tooLittle, little = 16 * humanize.MByte, 2 * humanize.GByte
	free, err := system.FreeSpace(h.Dir)
	finding := Finding{Subject: "disk", Detail: humanize.Bytes(uint64(free)) + " free", Problem: err}
	if err == nil && free < little {
		finding.Problem = fault.WithFix(errors.New("only "+finding.Detail), makeRoom)
		finding.Minor = free >= tooLittle
	}
	return append([]Finding{finding}, filesystem(h.Dir)...)
}

func runc(ctx context.Context, _ home.Home) Finding {
	finding := Finding{Subject: "runc"}
	release, path, err := daemon.RuncVersion(ctx)
	if path == "" {
		finding.Problem = err
		return finding
	}
	finding.Detail = fmt.Sprintf("%s (%s)", release, path)
	if err != nil || strings.HasPrefix(finding.Detail, "0.") || strings.HasPrefix(finding.Detail, "1.0.") {
		finding.Problem = fault.WithFix(fmt.Errorf("%s does not run, or is older than 1.1", path),
			"install a current runc")
	}
	return finding
}

func git(context.Context, home.Home) Finding {
	path, err := exec.LookPath("git")
	if err != nil {
		err = fault.WithFix(errors.New("git is not installed, so only projects outside git can run"), "install git")
	}
	return Finding{Subject: "git", Detail: path, Problem: err, Minor: true}
}

func docker(context.Context, home.Home) Finding {
	path, err := exec.LookPath("docker")
	if err != nil {
		err = fault.WithFix(errors.New("docker is not installed, so jobs run only on other machines"),
			"install Docker, or name a build host with --host")
	}
	return Finding{Subject: "docker", Detail: path, Problem: err, Minor: true}
}

func daemonStarts(ctx context.Context, h home.Home) Finding {
	finding := Finding{Subject: "daemon"}
	status, err := daemon.StatusOf(ctx, h)
	if errors.Is(err, daemon.ErrNotRunning) {
		var client *daemon.Client
		client, err = daemon.Connect(ctx, daemon.Options{Home: h, Notice: func(string) {}})
		if err == nil {
			client.Close()
			status, err = daemon.StatusOf(ctx, h)
		}
	} else if err != nil {
		err = fault.WithFix(fmt.Errorf("the daemon does not answer: %w", err), "run `ingot daemon stop`")
	}
	finding.Detail = fmt.Sprintf("process %d, ingot %s, %s", status.PID, status.Version, status.Snapshotter)
	finding.Problem = err
	if err == nil && status.Snapshotter == "native" {
		finding.Problem = fault.WithFix(errors.New("overlayfs does not work in "+
			h.Dir+", so each step copies its whole filesystem"),
			"set INGOT_HOME to a folder on ext4, xfs or btrfs; rootless also needs Linux 5.11")
		finding.Minor = true
	}
	return finding
}

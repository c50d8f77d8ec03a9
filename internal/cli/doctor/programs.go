package doctor

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// checkRunc checks that runc is installed, runs, and is recent enough.
func checkRunc(ctx context.Context, _ home.Home) []Finding {
	release, path, err := daemon.RuncVersion(ctx)
	if path == "" {
		return findingsOf("runc", "", fatal, err)
	}

	var problem error
	if err != nil || strings.HasPrefix(release, "0.") || strings.HasPrefix(release, "1.0.") {
		problem = fault.WithFix(fmt.Errorf("%s does not run, or is older than 1.1", path), "install a current runc")
	}
	return findingsOf("runc", fmt.Sprintf("%s (%s)", release, path), fatal, problem)
}

func checkGit(context.Context, home.Home) []Finding {
	path, err := exec.LookPath("git")
	if err != nil {
		err = fault.WithFix(errors.New("git is not installed, so only projects outside git can run"), "install git")
	}
	return findingsOf("git", path, minor, err)
}

// checkDocker checks that Docker answers. On systems other than Linux, the daemon runs in Docker.
func checkDocker(ctx context.Context, _ home.Home) Finding {
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	address, err := hosts.PingDocker(ctx)
	if err != nil {
		problem := fmt.Errorf("there is no answer from Docker, so jobs run only on other machines: %w", err)
		err = fault.WithFix(problem, "install and start Docker, or name a build host with --host")
	}
	return Finding{Subject: "docker", Detail: address, Problem: err, Minor: true}
}

// checkDaemon checks that the daemon answers, and that it can use overlayfs.
func checkDaemon(ctx context.Context, h home.Home) Finding {
	status, err := daemonStatus(ctx, h)
	if err != nil {
		return Finding{Subject: "daemon", Problem: err}
	}

	if status.Snapshotter == "native" {
		const fix = "set INGOT_HOME to a folder on ext4, xfs or btrfs; rootless also needs Linux 5.11"
		problem := fmt.Errorf("overlayfs does not work in %s, so each step copies its whole filesystem", h.Dir)
		return Finding{Subject: "daemon", Problem: fault.WithFix(problem, fix), Minor: true}
	}
	detail := fmt.Sprintf("process %d, ingot %s, %s", status.PID, status.Version, status.Snapshotter)
	return Finding{Subject: "daemon", Detail: detail}
}

// daemonStatus asks the daemon for its status, and first starts it if it is not running.
func daemonStatus(ctx context.Context, h home.Home) (daemon.Status, error) {
	status, err := daemon.StatusOf(ctx, h)
	if err == nil {
		return status, nil
	}
	if !errors.Is(err, daemon.ErrNotRunning) {
		return status, fault.WithFix(fmt.Errorf("the daemon does not answer: %w", err), "run `ingot daemon stop`")
	}

	client, err := daemon.Connect(ctx, daemon.Options{Home: h, Notice: func(string) {}})
	if err != nil {
		return status, err
	}
	client.Close()
	return daemon.StatusOf(ctx, h)
}

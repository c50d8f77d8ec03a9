package hosts

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
)

// DockerImage is what docker:// runs.
const (
	dockerVersion = "v0.35.1"
	DockerImage   = "moby/buildkit:" + dockerVersion
)

// inDocker goes through the docker program, which knows the user's contexts and credentials.
func inDocker(name string) address {
	name = cmp.Or(name, "ingot-buildkit-"+dockerVersion)
	return address{
		start: func(ctx context.Context, notice func(string)) error { return startContainer(ctx, name, notice) },
		dial:  command("docker", "exec", "-i", name, "buildctl", "dial-stdio"),
	}
}

func docker(ctx context.Context, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, "docker", args...).Output()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		err = fmt.Errorf("docker %s: %s", args[0], bytes.TrimSpace(exit.Stderr))
	}
	if err != nil {
		err = fault.WithFix(err, "check that Docker is installed and that `docker info` works")
	}
	return strings.TrimSpace(string(out)), err
}

// startContainer returns once BuildKit answers in it.
func startContainer(ctx context.Context, name string, notice func(string)) error {
	state, err := docker(ctx, "ps", "--all", "--filter", "name=^"+name+"$", "--format", "{{.State}}")
	if err != nil {
		return err
	}
	if state == "" {
		notice("starting " + DockerImage + " in the container " + name)
		// The command itself asks for consent to a privileged step.
		_, err = docker(ctx, "create", "--name", name, "--privileged", "--init", "--volume", name+":/var/lib/buildkit",
			"--env", "BUILDKIT_STEP_LOG_MAX_SIZE=268435456", "--env", "BUILDKIT_STEP_LOG_MAX_SPEED=-1",
			DockerImage, "--oci-worker-net=bridge", "--allow-insecure-entitlement=security.insecure",
			"--allow-insecure-entitlement=device")
		// Another command may have been first.
		if err != nil && !strings.Contains(err.Error(), "already in use") {
			return err
		}
	}
	if state != "running" {
		if _, err := docker(ctx, "start", name); err != nil {
			return err
		}
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		_, err = docker(ctx, "exec", name, "buildctl", "--timeout", "1", "debug", "info")
		if err == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		} else if time.Now().After(deadline) || strings.Contains(err.Error(), "is not running") {
			return fault.WithFix(fmt.Errorf("BuildKit does not start: %w", err), "see `docker logs "+name+"`")
		}
	}
}

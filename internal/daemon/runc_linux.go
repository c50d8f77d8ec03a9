package daemon

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// findRunc returns the path of runc, or an error that says how to get it.
func findRunc() (string, error) {
	if path, err := exec.LookPath("runc"); err == nil {
		return path, nil
	}
	// Debian puts runc where only root's PATH looks.
	if path, err := exec.LookPath("/usr/sbin/runc"); err == nil && os.Geteuid() != 0 {
		return path, nil
	}
	return "", fault.WithFix(
		errors.New("runc is not installed, or not on PATH; ingot runs each step with it"),
		"install it with your package manager, such as `sudo apt-get install runc` or `sudo dnf install runc`",
	)
}

// RuncVersion returns the version and the path of the runc that a daemon would use.
func RuncVersion(ctx context.Context) (version, path string, err error) {
	path, err = findRunc()
	if err != nil {
		return "", "", err
	}
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	firstLine, _, _ := strings.Cut(string(output), "\n")
	return strings.TrimPrefix(firstLine, "runc version "), path, err
}

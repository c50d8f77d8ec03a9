package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/release"
	"github.com/ingot-ci/ingot/internal/system/version"
)

const (
	// updateRetryPause is how long the agent waits before it tries the same release again.
	updateRetryPause = 10 * time.Minute
	// updateTimeout bounds the download and the check of a release.
	updateTimeout = 10 * time.Minute
)

// update is a newer program that has been downloaded and checked. It is installed once the agent's jobs have ended. The
// zero value means no update.
type update struct {
	version string
	// file holds the newer program, in the folder of the program that it is to replace.
	file    string
	program string
}

// tryUpdate downloads the release that an envelope describes. If that succeeds, the agent begins to drain.
func (l *listener) tryUpdate(ctx context.Context, envelope []byte) {
	var err error
	l.update, err = l.fetchUpdate(ctx, envelope)
	l.lastUpdateTry = time.Now()
	if err != nil {
		l.log.Warn("it does not update itself", "error", l.client.Explain(err))
		return
	}
	if l.update.file != "" {
		l.stopReason = "it is updating itself to " + l.update.version
	}
}

// fetchUpdate accepts only a newer release, so that a server cannot downgrade the agent to an old signed one.
func (l *listener) fetchUpdate(ctx context.Context, envelope []byte) (update, error) {
	offered, signed, err := release.Open(envelope, l.UpdateKeys)
	switch {
	case err != nil:
		return update{}, err
	case !release.IsNewer(offered.Version, version.Release()):
		return update{}, nil
	case !signed:
		return update{}, fmt.Errorf("no --update-key has signed the release %s", offered.Version)
	case offered.Platform != l.profile.Platform:
		return update{}, fmt.Errorf("the release %s is for %s", offered.Version, offered.Platform)
	}

	program, err := os.Executable()
	if err != nil {
		return update{}, err
	}
	file, err := os.CreateTemp(filepath.Dir(program), ".update-*-"+filepath.Base(program))
	if err != nil {
		return update{}, err
	}
	if err := l.saveRelease(ctx, offered, file); err != nil {
		_ = os.Remove(file.Name())
		return update{}, err
	}
	return update{version: offered.Version, file: file.Name(), program: program}, nil
}

// saveRelease downloads a release into a file, closes the file, and checks that it runs.
func (l *listener) saveRelease(ctx context.Context, offered release.Release, file *os.File) error {
	ctx, cancel := context.WithTimeout(ctx, updateTimeout)
	defer cancel()

	if err := l.download(ctx, offered, file); err != nil {
		return errors.Join(err, file.Close())
	}
	if err := errors.Join(file.Chmod(0o755), file.Sync(), file.Close()); err != nil {
		return err
	}

	// If the program were older than its release claims, the agent would update itself in an endless loop.
	output, _ := exec.CommandContext(ctx, file.Name(), "--version").Output()
	if !strings.HasPrefix(string(output), "ingot "+offered.Version+" ") {
		return fmt.Errorf("the release %s does not run here, or has another version", offered.Version)
	}
	return nil
}

func (l *listener) download(ctx context.Context, offered release.Release, to io.Writer) error {
	content, err := l.agentClient().Open(ctx, api.GetBlob, offered.Digest, nil, nil)
	if err != nil {
		return err
	}
	defer content.Close()

	verifier := offered.Digest.Verifier()
	if _, err := io.Copy(io.MultiWriter(to, verifier), io.LimitReader(content, offered.Size)); err != nil {
		return err
	}
	if !verifier.Verified() {
		return fmt.Errorf("the server has sent another program than the release %s", offered.Version)
	}
	return nil
}

// install puts the newer program in the place of the running one.
func (u update) install() error {
	// On Windows, a program that is running can be renamed, but not replaced.
	if runtime.GOOS == "windows" {
		_ = os.Rename(u.program, u.program+".old")
	}
	return os.Rename(u.file, u.program)
}

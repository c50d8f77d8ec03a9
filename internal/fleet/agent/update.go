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

// update is a newer program that lies beside the agent's own. Its file is empty where there is none.
type update struct{ version, file, program string }

func (l *listener) tryUpdate(ctx context.Context, envelope []byte) {
	var err error
	l.update, err = l.fetchUpdate(ctx, envelope)
	if err != nil {
		l.log.Warn("it does not update itself", "error", l.client.Explain(err))
	} else if l.update.file != "" {
		l.stopping = "it is updating itself to " + l.update.version
	}
	l.triedUpdate = time.Now()
}

// fetchUpdate takes only a newer release, so a server cannot bring back an old one that was once signed.
func (l *listener) fetchUpdate(ctx context.Context, envelope []byte) (u update, err error) {
	r, signed, err := release.Open(envelope, l.UpdateKeys)
	switch {
	case err != nil || !release.IsNewer(r.Version, version.Release()):
		return u, err
	case !signed:
		return u, fmt.Errorf("no --update-key has signed the release %s", r.Version)
	case r.Platform != l.profile.Platform:
		return u, fmt.Errorf("the release %s is for %s", r.Version, r.Platform)
	}
	program, err := os.Executable()
	if err != nil {
		return u, err
	}
	file, err := os.CreateTemp(filepath.Dir(program), ".update-*-"+filepath.Base(program))
	if err != nil {
		return u, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	err = errors.Join(l.download(ctx, r, file), file.Chmod(0o755), file.Sync(), file.Close())
	if err == nil {
		// One that is older than it claims would be updated to again and again.
		if said, _ := exec.CommandContext(ctx, file.Name(), "--version").Output(); !strings.HasPrefix(string(said),
			"ingot "+r.Version+" ") {
			err = fmt.Errorf("the release %s does not run here, or has another version", r.Version)
		}
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return u, err
	}
	return update{r.Version, file.Name(), program}, nil
}

func (l *listener) download(ctx context.Context, r release.Release, to io.Writer) error {
	content, err := l.client.As(l.identity.Credential).Open(ctx, api.GetBlob, r.Digest, nil, nil)
	if err != nil {
		return err
	}
	defer content.Close()
	verifier := r.Digest.Verifier()
	_, err = io.Copy(io.MultiWriter(to, verifier), io.LimitReader(content, r.Size))
	if err == nil && !verifier.Verified() {
		return fmt.Errorf("the server has sent another program than the release %s", r.Version)
	}
	return err
}

func (u update) install() error {
	// There, a program that is running can be renamed, but not replaced.
	if runtime.GOOS == "windows" {
		_ = os.Rename(u.program, u.program+".old")
	}
	return os.Rename(u.file, u.program)
}

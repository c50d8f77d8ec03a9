package cachemount

import (
	"context"
	"errors"
	"strings"

	gateway "github.com/moby/buildkit/frontend/gateway/client"

	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// These scripts run at the top of a volume, where the folder "data" is what steps see. The file "shared" is a time
// stamp. It is older than all that has changed since the volume was last seeded or uploaded, even by a clock of whole
// seconds.
const (
	// ExitIfWritten ends a script without an error while a step is writing the volume, or has been cut off in it.
	ExitIfWritten = `for mark in ` + stepcall.VolumeWriting + `*; do [ ! -e "$mark" ] || exit 0; done
`
	// exitIfUnchanged ends a script without an error if nothing is newer than the stamp.
	exitIfUnchanged = `[ ! -e shared ] || [ -n "$(find data -newer shared | head -n 1)" ] || exit 0
`
	// failIfExposed fails a script with exposedMessage if a step with a secret has used the volume.
	failIfExposed = `[ ! -e ` + stepcall.VolumeExposed + ` ] || { echo ` + exposedMessage + ` >&2; exit 1; }
`
	exposedMessage = "ingot-exposed"

	// prepareStamp makes a new stamp, which counts only after commitStamp.
	prepareStamp = `touch -d "@$(($(date +%s) - 2))" shared.new`
	commitStamp  = `[ ! -e shared.new ] || mv shared.new shared`

	// probeScript prints nothing if the volume is empty.
	probeScript = `ls -A data 2>/dev/null | head -n 1`

	// seedScript unpacks a tar from its input. Files move in only once all have arrived. No file may look up to date,
	// either by the daemon's ledger of mtimes or by the clock of the machine that made the file.
	seedScript = `trap 'cat >/dev/null' EXIT
` + prepareStamp + `
rm -rf seed; mkdir -p seed data
tar -xpf - -C seed
find seed ! -type l -newer shared.new -exec touch -c -r shared.new {} +
rm -f ledger owner meta/last
find seed -mindepth 1 -maxdepth 1 -exec sh -c 'mv "$@" data/' sh {} +
rmdir seed; touch -r shared.new data; ` + commitStamp

	// packScript prints a tar of a volume that is not empty. It fails if a step with a secret has started to use the
	// volume meanwhile.
	packScript = `[ -n "$(` + probeScript + `)" ] || exit 0
` + prepareStamp + `
tar -cf - -C data .
` + failIfExposed
)

// errExposed is the error of a script that failIfExposed has ended.
var errExposed = errors.New("a step with a secret has used it")

// runScript runs a script in a volume. It has a session of its own, so that its stream holds up no other.
func (r *Reservation) runScript(ctx context.Context, volume string, script solve.Script) error {
	err := r.client.InSession(ctx, solve.NoSecrets{}, func(ctx context.Context, gw gateway.Client) error {
		mount, err := r.backend.MountVolume(ctx, gw, r.job.Spec, volume)
		if err != nil {
			return err
		}
		return script.Run(ctx, gw, r.job.Spec, mount)
	})
	if failed, ok := errors.AsType[*solve.ScriptError](err); ok && strings.Contains(failed.Stderr, exposedMessage) {
		return errExposed
	}
	return err
}

// MayHoldSecret reports whether a step with a secret has used any of the volumes. It is true in case of doubt.
func (m *Mounts) MayHoldSecret(ctx context.Context) bool {
	for _, mount := range m.spec.Sandbox.Caches {
		if err := m.reservation.runScript(ctx, m.volumes[mount.Name], solve.Script{Text: failIfExposed}); err != nil {
			return true
		}
	}
	return false
}

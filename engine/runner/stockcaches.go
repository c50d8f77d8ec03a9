package runner

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// On a stock daemon too, a step marks its volumes before it starts. It removes the
// marks only if it passes and knows no secret, and otherwise leaves that to the client.
// These scripts run at the top of a volume. They cannot rely on a find that knows
// ctimes, so where Ingot's daemon takes back what one step wrote, they empty the cache.
const (
	// emptyScript only moves the data aside, as another job's step may have it mounted.
	emptyScript = `[ ! -e data ] || mv data "trash.$name"
mkdir -m 777 data
rm -f meta/last shared
`
	// exitIfWritten ends a script while a step is writing the volume, or has been cut off in it.
	exitIfWritten = `for mark in ` + stepcall.VolumeWriting + `*; do [ ! -e "$mark" ] || exit 0; done
`
	unmarkScript = `rm -f "` + stepcall.VolumeWriting + `$name"
` + exitIfWritten + `rm -rf trash.*`
	// writtenScript prints the names, link targets and content of what a step may have written.
	writtenScript = `mark=` + stepcall.VolumeWriting + `$name
set -- "(" -cnewer "$mark" -o -newer "$mark" ")"
find "$mark" "$@" >/dev/null 2>&1 || set --
touch -d "@$(($(date -r "$mark" +%s) - 2))" "$mark" || set --
find data "$@" -print -type f -exec cat {} + 2>/dev/null || true
find data "$@" -type l -exec ls -ld {} + 2>/dev/null || true`
	// mendScript comes before a run's first use of a volume, when no step is using it. $run is empty unless the run is cold.
	mendScript = `spoilt=
for mark in ` + stepcall.VolumeWriting + `*; do [ ! -e "$mark" ] || spoilt=true; done
read -r last 2>/dev/null <` + stepcall.VolumeEmptiedFor + ` || last=
if [ -n "$run" ] && [ "$run" != "$last" ]; then
	echo "$run" >` + stepcall.VolumeEmptiedFor + `
	spoilt=true
fi
if [ -n "$spoilt" ]; then
` + emptyScript + `rm -rf trash.* ` + stepcall.VolumeWriting + `* ` + stepcall.VolumeExposed + `
fi`
)

// finishStockCaches decides what the caches keep of a step's writes. exit is nil for a step that was killed.
func (e *execution) finishStockCaches(ctx context.Context, request daemon.WatchRequest, exit *daemon.Exit) error {
	if exit != nil && exit.Code == 0 && len(request.Secrets) == 0 {
		return nil
	}
	name := fmt.Sprintf("name=%s\n", request.Execution)
	var errs []error
	for _, mount := range e.Spec.Sandbox.Caches {
		id := e.cacheIDs[mount.Name]
		keep := exit != nil && !exit.CutOff()
		if keep && len(request.Secrets) > 0 {
			scanner := secret.InCache(request.Secrets).Writer(io.Discard)
			err := e.inVolume(ctx, e.gateway, id, errand{script: name + writtenScript, stdout: scanner})
			_ = scanner.Close()
			if scanner.Found() {
				exit.Leaked = append(exit.Leaked, mount.Path)
			}
			keep = err == nil && !scanner.Found()
		}
		script := name + unmarkScript
		if !keep {
			e.Lanes.noteEmptied(id)
			script = name + emptyScript + unmarkScript
		}
		if err := e.inVolume(ctx, e.gateway, id, errand{script: script, stdout: io.Discard}); err != nil {
			errs = append(errs, fmt.Errorf("cannot tidy the cache %q: %w", mount.Name, err))
		}
	}
	return errors.Join(errs...)
}

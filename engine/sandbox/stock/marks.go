package stock

import (
	"errors"
	"fmt"
	"io"

	"github.com/ingot-ci/ingot/engine/sandbox/buildkit"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/cachemount"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// As in Ingot's daemon, a process puts a mark into each of its volumes before it starts. It removes the marks itself
// only if it passes and knows no secret, and otherwise leaves them to settleVolumes.
//
// These scripts run at the top of a volume, with $name set to the name of an execution. They cannot rely on a find that
// supports ctimes. So where Ingot's daemon rolls back what one process wrote, they empty the volume.
const (
	// emptyScript only moves the data aside, as another job's step may have it mounted.
	emptyScript = `[ ! -e data ] || mv data "trash.$name"
mkdir -m 777 data
rm -f meta/last shared
`
	// unmarkScript removes the execution's mark, and then all data that was moved aside if no other mark is left.
	unmarkScript = `rm -f "` + stepcall.VolumeWriting + `$name"
` + cachemount.ExitIfWritten + `rm -rf trash.*`

	// writtenScript prints the names, link targets and content of all that the execution may have written.
	writtenScript = `mark=` + stepcall.VolumeWriting + `$name
set -- "(" -cnewer "$mark" -o -newer "$mark" ")"
find "$mark" "$@" >/dev/null 2>&1 || set --
touch -d "@$(($(date -r "$mark" +%s) - 2))" "$mark" || set --
find data "$@" -print -type f -exec cat {} + 2>/dev/null || true
find data "$@" -type l -exec ls -ld {} + 2>/dev/null || true`

	// repairScript runs before a run's first use of a volume, when no step is using it. It empties the volume if a mark
	// was left there, or if $run names a cold run that has not emptied it yet. Any new name will do as $name.
	repairScript = `spoilt=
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

// settleVolumes decides what the volumes keep of the writes of a process that has started, and removes its marks.
func (d *driver) settleVolumes(p *buildkit.Process) error {
	hasRemovedItsMarks := p.Exit != nil && p.Exit.Code == 0 && len(p.Request.Secrets) == 0
	if hasRemovedItsMarks {
		return nil
	}
	var errs []error
	for _, mount := range d.job.Spec.Sandbox.Caches {
		volume := p.Volumes[mount.Name]
		script := unmarkScript
		if !d.checkWrites(p, mount) {
			d.volumes.noteEmptied(volume)
			script = emptyScript + unmarkScript
		}
		if err := d.runInVolume(p, volume, script, nil); err != nil {
			errs = append(errs, fmt.Errorf("cannot tidy the cache %q: %w", mount.Name, err))
		}
	}
	return errors.Join(errs...)
}

// checkWrites reports whether a cache mount may keep what a process wrote: the process has ended by itself, and has
// written no secret there. A secret that is found is noted in the process's Exit.
func (d *driver) checkWrites(p *buildkit.Process, mount job.Cache) bool {
	if p.Exit == nil || p.Exit.CutOff() {
		return false
	}
	if len(p.Request.Secrets) == 0 {
		return true
	}

	scanner := secret.ForCacheMounts(p.Request.Secrets).Writer(io.Discard)
	err := d.runInVolume(p, p.Volumes[mount.Name], writtenScript, scanner)
	_ = scanner.Close()
	if scanner.Found() {
		p.Exit.Leaked = append(p.Exit.Leaked, mount.Path)
		return false
	}
	return err == nil
}

// runInVolume runs one of the scripts above for a process, in the attempt's session. Stdout may be nil.
func (d *driver) runInVolume(p *buildkit.Process, volume, text string, stdout io.Writer) error {
	mount, err := mountVolume(d.life, d.gateway, d.job.Spec, volume)
	if err != nil {
		return err
	}
	script := solve.Script{Text: fmt.Sprintf("name=%s\n%s", p.Request.Execution, text), Stdout: stdout}
	return script.Run(d.life, d.gateway, d.job.Spec, mount)
}

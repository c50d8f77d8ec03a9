package cachemount

import (
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/job"
)

// A step that is reused does not write its cache mounts again. After a revert, a `make` step would be reused, and the
// next step would ship what the reverted commit has left in the cache mount. So each step of a job with cache mounts
// has a writer record, which says under which key the step last executed, and the step is reused only under that key.
// A step with its own inputs has no such record unless it builds: it then installs dependencies, of which a cache
// mount keeps every version.
//
// Jobs that begin with the same steps reuse each other's executions, but may have different volumes. So each key of a
// step that builds also has an execution record, which says into which volumes it last executed.
//
// Another job may replace a step's output too. So each volume has a generation, which is part of the writer records.
// The generation changes when a job with other variables calls a build tool in the volume, and when a shell opens.

var (
	// trustsMtimes matches the tools that take a file for their own output by its mtime, whoever has made it and how.
	trustsMtimes = regexp.MustCompile(`\b(g?make|cmake|meson|ninja)\b`)
	// cargoBuild matches the commands of cargo that may replace their output in a cache mount.
	cargoBuild = regexp.MustCompile(`\bcargo\s+(\+\S+\s+)?(build|test|install)\b`)
	// shellScript matches the end of a shell script's name.
	shellScript = regexp.MustCompile(`\.(ba)?sh\b`)
	// assignment matches a variable that a script sets, as in `make MODE=release`. Its first group is the whole
	// assignment, and its second the name.
	assignment = regexp.MustCompile(`(?:^|[\s;&|(])(([A-Za-z]\w*)=(?:"[^"]*"|'[^']*'|[^\s;&|)])*)`)
)

func callsMake(step job.Step) bool { return trustsMtimes.MatchString(step.Run) }

// CallsBuilder reports whether a step's script calls a tool that may keep its output in a cache mount.
func CallsBuilder(step job.Step) bool {
	return callsMake(step) || cargoBuild.MatchString(step.Run) || shellScript.MatchString(step.Run)
}

// variablesOf identifies the variables that any of a job's steps has or sets, and the images in which it calls make.
func variablesOf(spec *job.Spec) string {
	all := map[string]bool{}
	for _, step := range spec.Steps {
		for name, value := range step.Env {
			all[name+"="+value] = true
		}
		usesMake := callsMake(step)
		if usesMake {
			all[step.Image.String()] = true
		}
		for _, match := range assignment.FindAllStringSubmatch(step.Run, -1) {
			whole := match[1]
			name := match[2]
			// In a script without make, a name with small letters is nearly always the script's own.
			if usesMake || name == strings.ToUpper(name) {
				all[whole] = true
			}
		}
	}
	return digest.FromString(fmt.Sprintf("%q", slices.Sorted(maps.Keys(all)))).Encoded()
}

// Position counts the steps before the one at an index, without the steps that an `if` has skipped. So steps that are
// alternatives, such as `make debug` and `make release`, count as one step whose script has changed.
func Position(spec *job.Spec, index int) int {
	position := 0
	for _, step := range spec.Steps[:index] {
		if !step.Skip {
			position++
		}
	}
	return position
}

// NoteWriter updates the writer record of the step at an index. It must be called before each execution of the step,
// also one that nothing will reuse.
func (m *Mounts) NoteWriter(index int, key job.Key) error {
	name, hasRecord := m.writerName(index)
	if !hasRecord {
		return nil
	}
	// The generation starts with the job's first record, or the job's build would outdate its own earlier steps.
	if slices.ContainsFunc(m.spec.Steps, CallsBuilder) {
		if err := m.noteBuilder(m.reservation.variables); err != nil {
			return err
		}
	}
	records := m.reservation.job.Cache
	written := m.writtenBy(key)
	if m.mayBuild(m.spec.Steps[index]) {
		if err := records.SetWriter(m.executionName(key), written); err != nil {
			return err
		}
	}
	return records.SetWriter(name, written)
}

// NoteShell starts a new generation of each volume, as no one knows with which variables a shell's user will build.
func (m *Mounts) NoteShell() error { return m.noteBuilder(rand.Text()) }

// IsOverwritten reports whether the volumes may hold something other than what the step at an index wrote under a key.
func (m *Mounts) IsOverwritten(index int, key job.Key) bool {
	name, hasRecord := m.writerName(index)
	if !hasRecord {
		return false
	}
	written := m.writtenBy(key)
	return m.recordDiffers(name, written) || m.recordDiffers(m.executionName(key), written)
}

// recordDiffers reports whether there is a record of a name, and it holds another digest.
func (m *Mounts) recordDiffers(name string, expected digest.Digest) bool {
	stored, known := m.reservation.job.Cache.Writer(name)
	return known && stored != expected
}

func (m *Mounts) executionName(key job.Key) string {
	return fmt.Sprintf("%s execution of %s", m.reservation.job.Host, key)
}

// writerName returns the name of a step's writer record, if it needs one. The instances of a matrix share their
// records, as they do their volumes.
func (m *Mounts) writerName(index int) (name string, hasRecord bool) {
	j := m.reservation.job
	// A rebuild has volumes of its own, which go with it.
	if len(m.spec.Sandbox.Caches) == 0 || j.Rebuild {
		return "", false
	}
	step := m.spec.Steps[index]
	if step.OwnInputs && !m.mayBuild(step) {
		return "", false
	}
	withoutMatrix, _, _ := strings.Cut(m.spec.Name, "[")
	return fmt.Sprintf("%s %s %d", j.Host, withoutMatrix, Position(m.spec, index)), true
}

// mayBuild reports whether a step's script shows any sign of building into one of the cache mounts.
func (m *Mounts) mayBuild(step job.Step) bool {
	isNamed := func(mount job.Cache) bool { return strings.Contains(step.Run, mount.Path) }
	return CallsBuilder(step) || slices.ContainsFunc(m.spec.Sandbox.Caches, isNamed)
}

// writtenBy identifies what the step with a key writes, and into which generation of which volumes.
func (m *Mounts) writtenBy(key job.Key) digest.Digest {
	generations := map[string]digest.Digest{}
	for _, volume := range m.volumes {
		generations[volume], _ = m.reservation.job.Cache.Writer(m.generationName(volume))
	}
	return digest.FromString(fmt.Sprintf("%s %q", key, generations))
}

func (m *Mounts) generationName(volume string) string {
	return m.reservation.job.Host + " generation of " + volume
}

// noteBuilder starts a new generation of each volume in which the latest build had other variables.
func (m *Mounts) noteBuilder(variables string) error {
	j := m.reservation.job
	builder := digest.FromString(variables)
	for _, volume := range m.volumes {
		name := j.Host + " builder of " + volume
		latest, _ := j.Cache.Writer(name)
		if latest == builder {
			continue
		}
		if err := j.Cache.SetWriter(m.generationName(volume), digest.FromString(rand.Text())); err != nil {
			return err
		}
		if err := j.Cache.SetWriter(name, builder); err != nil {
			return err
		}
	}
	return nil
}

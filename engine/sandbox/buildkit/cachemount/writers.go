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
// next step would ship what the reverted commit has left in the cache mount. Three kinds of record prevent that:
//
//   - A step's writer record says under which key the step last executed, and the step is reused only under that key.
//     A step with its own inputs may install dependencies, of which a cache mount keeps every version. It has no writer
//     record if its script is plain, and its record allows any key once the daemon has seen it replace no file.
//   - A key's execution record says that a step which may build has executed in these very volumes. Jobs that begin
//     with the same steps reuse each other's executions, but may have different volumes.
//   - A volume's generation is part of both other records, and changes when its files may have been replaced: when a
//     job with other variables calls a known builder, when a watched step has replaced a file, and when a shell opens.
//
// A volume also has a source generation, which changes when a known builder executes in a run with other source. It is
// part of the execution records of steps without their own inputs. A step with inputs is meant to outlast commits, and
// would execute again for each one if another job's build outdated it.

// anyKey is the writer record of a step whose last execution has replaced nothing.
var anyKey = digest.FromString("any key")

// assignment matches a variable that a script sets, as in `make MODE=release`. Its first group is the whole assignment,
// and its second the name.
var assignment = regexp.MustCompile(`(?:^|[\s;&|(])(([A-Za-z]\w*)=(?:"[^"]*"|'[^']*'|[^\s;&|)])*)`)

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

// NoteWriter updates the records of the step at an index. It must be called before each execution of the step, also
// one that nothing will reuse.
func (m *Mounts) NoteWriter(index int, key job.Key) error {
	if !m.hasRecords(index) {
		return nil
	}
	if slices.ContainsFunc(m.spec.Steps, callsBuilder) {
		if err := m.noteBuilder(m.reservation.variables, m.volumes); err != nil {
			return err
		}
	}
	if callsBuilder(m.spec.Steps[index]) {
		if err := m.noteBuilder(m.reservation.job.Source.String(), m.sourceGenerations()); err != nil {
			return err
		}
	}
	m.passed[index] = key
	return m.writeRecords(index, key, false)
}

// NoteReuse must be called when the step at an index has been reused.
func (m *Mounts) NoteReuse(index int, key job.Key) {
	if m.hasRecords(index) {
		m.passed[index] = key
	}
}

// NoteWrites must be called after each execution of the step at an index. intact holds the paths of the cache mounts in
// which the daemon has seen the step replace nothing. A watched step is assumed to have built in all others.
func (m *Mounts) NoteWrites(index int, intact []string) error {
	if !m.hasRecords(index) || !m.isWatched(index) {
		return nil
	}
	replaced := maps.Clone(m.volumes)
	for _, mount := range m.spec.Sandbox.Caches {
		if slices.Contains(intact, mount.Path) {
			delete(replaced, mount.Name)
		}
	}
	// The build is treated as unique, since it is not known which of the job's settings it depended on.
	if err := m.noteBuilder(rand.Text(), replaced); err != nil {
		return err
	}
	if !m.mayInstall(index) {
		return nil
	}
	// What the step has replaced shows in the generations from here on.
	return m.reservation.job.Cache.SetWriter(m.writerName(index), anyKey)
}

// NoteShell starts a new generation of each volume, as no one knows with which variables a shell's user will build.
func (m *Mounts) NoteShell() error {
	clear(m.passed)
	return m.noteBuilder(rand.Text(), m.volumes)
}

// IsOverwritten reports whether the volumes may hold something other than what the step at an index wrote under a key.
func (m *Mounts) IsOverwritten(index int, key job.Key) bool {
	if !m.hasRecords(index) {
		return false
	}
	records := m.reservation.job.Cache
	written := m.writtenBy(key)
	if MayBuild(m.spec, m.spec.Steps[index]) {
		if executed, _ := records.Writer(m.executionName(key)); executed != m.executedBy(index, key) {
			return true
		}
	}
	latest, known := records.Writer(m.writerName(index))
	allowsAnyKey := latest == anyKey && m.mayInstall(index)
	return known && latest != written && !allowsAnyKey
}

// hasRecords reports whether the reuse of the step at an index depends on what the volumes hold.
func (m *Mounts) hasRecords(index int) bool {
	// A rebuild has volumes of its own, which are deleted when it ends.
	if len(m.spec.Sandbox.Caches) == 0 || m.reservation.job.Rebuild {
		return false
	}
	step := m.spec.Steps[index]
	return !step.OwnInputs || MayBuild(m.spec, step) || namesMount(m.spec, step)
}

// isWatched reports whether the script of the step at an index leaves open if it builds, so that the daemon has to
// watch its writes.
func (m *Mounts) isWatched(index int) bool {
	step := m.spec.Steps[index]
	return MayBuild(m.spec, step) && !callsBuilder(step)
}

// mayInstall reports whether the step at an index is watched, and nothing shows that it does more than install.
func (m *Mounts) mayInstall(index int) bool {
	step := m.spec.Steps[index]
	return step.OwnInputs && m.isWatched(index) && !namesMount(m.spec, step)
}

// writeRecords records that the volumes hold what the step at an index writes under a key. With keepAnyKey, a writer
// record that allows any key stays.
func (m *Mounts) writeRecords(index int, key job.Key, keepAnyKey bool) error {
	records := m.reservation.job.Cache
	written := m.writtenBy(key)
	if MayBuild(m.spec, m.spec.Steps[index]) {
		if err := records.SetWriter(m.executionName(key), m.executedBy(index, key)); err != nil {
			return err
		}
	}
	if latest, _ := records.Writer(m.writerName(index)); keepAnyKey && latest == anyKey {
		return nil
	}
	return records.SetWriter(m.writerName(index), written)
}

// writerName returns the name of a step's writer record. The instances of a matrix share their records, as they do
// their volumes.
func (m *Mounts) writerName(index int) string {
	withoutMatrix, _, _ := strings.Cut(m.spec.Name, "[")
	return fmt.Sprintf("%s %s %d", m.reservation.job.Host, withoutMatrix, Position(m.spec, index))
}

func (m *Mounts) executionName(key job.Key) string {
	return fmt.Sprintf("%s execution of %s in %q", m.reservation.job.Host, key, m.volumes)
}

// writtenBy identifies what the step with a key writes, and into which generation of which volumes.
func (m *Mounts) writtenBy(key job.Key) digest.Digest {
	return digest.FromString(fmt.Sprintf("%s %q", key, m.readGenerations(m.volumes)))
}

// executedBy returns the value of the execution record for the step at an index.
func (m *Mounts) executedBy(index int, key job.Key) digest.Digest {
	written := m.writtenBy(key)
	if m.spec.Steps[index].OwnInputs {
		return written
	}
	return digest.FromString(fmt.Sprintf("%s %q", written, m.readGenerations(m.sourceGenerations())))
}

// sourceGenerations returns the ids under which the volumes' source generations are recorded. Such an id takes the
// place of a volume's in noteBuilder and readGenerations.
func (m *Mounts) sourceGenerations() map[string]string {
	ids := map[string]string{}
	for name, volume := range m.volumes {
		ids[name] = "source in " + volume
	}
	return ids
}

// readGenerations returns the current generation of each of the given volumes, by the volume's id.
func (m *Mounts) readGenerations(volumes map[string]string) map[string]digest.Digest {
	generations := map[string]digest.Digest{}
	for _, volume := range volumes {
		generations[volume], _ = m.reservation.job.Cache.Writer(m.generationName(volume))
	}
	return generations
}

func (m *Mounts) generationName(volume string) string {
	return m.reservation.job.Host + " generation of " + volume
}

// noteBuilder starts a new generation of each of the given volumes in which the latest build had another identity:
// other variables, or other source. The records of the attempt's earlier steps are carried over into the new
// generation. Otherwise a job's build would invalidate that job's own earlier steps.
func (m *Mounts) noteBuilder(identity string, volumes map[string]string) error {
	j := m.reservation.job
	builder := digest.FromString(identity)
	var outdated []string
	for _, volume := range volumes {
		if latest, _ := j.Cache.Writer(m.builderName(volume)); latest != builder {
			outdated = append(outdated, volume)
		}
	}
	if len(outdated) == 0 {
		return nil
	}

	// Another job may have overwritten some of the steps meanwhile.
	maps.DeleteFunc(m.passed, m.IsOverwritten)
	for _, volume := range outdated {
		if err := j.Cache.SetWriter(m.generationName(volume), digest.FromString(rand.Text())); err != nil {
			return err
		}
		if err := j.Cache.SetWriter(m.builderName(volume), builder); err != nil {
			return err
		}
	}
	for index, key := range m.passed {
		if err := m.writeRecords(index, key, true); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mounts) builderName(volume string) string {
	return m.reservation.job.Host + " builder of " + volume
}

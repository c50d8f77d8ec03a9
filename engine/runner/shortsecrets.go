package runner

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/internal/secret"
)

// shortSecrets looks for those secrets of a job that are too short to prove a leak, such as
// "admin". A file may hold one by chance, so a find gives a warning and does not fail the job.
type shortSecrets struct {
	// patterns holds those that have not been found yet, by name.
	patterns map[string]*secret.Patterns
	warn     func(message string)
}

func (e *execution) shortSecrets() *shortSecrets {
	s := &shortSecrets{patterns: map[string]*secret.Patterns{}, warn: e.warn}
	for _, name := range secretNames(e.Spec.Steps...) {
		if value := e.Secrets[name]; secret.IsShort(value) {
			s.patterns[name] = secret.Masked([]string{value})
		}
	}
	return s
}

// watch returns a way to read the same content, which also warns of each secret that is found for the first time.
// It also looks at names, which is what the content goes by.
func (s *shortSecrets) watch(subject, names string, content func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) error {
		scanners := map[string]*secret.Writer{}
		writers := []io.Writer{w}
		for name, patterns := range s.patterns {
			scanners[name] = patterns.Writer(io.Discard)
			_, _ = io.WriteString(scanners[name], names+"\x00")
			writers = append(writers, scanners[name])
		}
		if err := content(io.MultiWriter(writers...)); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(scanners)) {
			_ = scanners[name].Close()
			if scanners[name].Found() {
				delete(s.patterns, name)
				s.warn(fmt.Sprintf("%s holds the value of the secret %s; as that is under %d characters, "+
					"this may be chance, and the job does not fail for it", subject, name, secret.MinSought))
			}
		}
		return nil
	}
}

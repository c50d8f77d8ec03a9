package runner

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

const byteOrderMark = "\ufeff"

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	outputName   = regexp.MustCompile(`^\w[\w.-]*$`)
)

// parseExports reads the KEY=VALUE lines of $INGOT_ENV or $INGOT_OUTPUT. Each key must match validKey. A value is all
// that follows the first =, as it is. The map is nil if there are no such lines.
func parseExports(data []byte, validKey *regexp.Regexp) (map[string]string, error) {
	if len(data) >= sandbox.MaxExport {
		return nil, errors.New("it is larger than 512 KiB")
	}
	var values map[string]string
	for i, line := range strings.Split(string(data), "\n") {
		// A step may have appended text from Windows.
		line = strings.TrimSuffix(strings.TrimPrefix(line, byteOrderMark), "\r")
		if strings.TrimSpace(line) == "" {
			continue
		}
		key, value, found := strings.Cut(line, "=")
		if !found || !validKey.MatchString(key) {
			return nil, fmt.Errorf("line %d is not KEY=VALUE", i+1)
		}
		if !utf8.ValidString(value) || strings.ContainsRune(value, 0) || len(value) > secret.MaxValue {
			return nil, fmt.Errorf("the value on line %d is not UTF-8 text of up to 100 KiB", i+1)
		}

		if values == nil {
			values = map[string]string{}
		}
		values[key] = value
	}
	return values, nil
}

// readExports puts what a process wrote to $INGOT_ENV and $INGOT_OUTPUT into its record.
func (s *step) readExports(exit *sandbox.Exit, record *cache.Step) *job.Failure {
	a := s.attempt
	env, err := parseExports(exit.Env, variableName)
	if err != nil {
		return s.badExports("$INGOT_ENV", err)
	}
	outputs, err := parseExports(exit.Outputs, outputName)
	if err != nil {
		return s.badExports("$INGOT_OUTPUT", err)
	}

	record.Env = env
	// A variable may hold a secret, but then the record is never stored.
	if a.holdsSecret(string(exit.Env)) {
		a.unrepeatable = true
	}
	for _, key := range slices.Sorted(maps.Keys(outputs)) {
		if a.holdsSecret(key + "=" + outputs[key]) {
			return &job.Failure{
				Message: fmt.Sprintf("the output %s of step %q holds a secret, and is refused", key, s.spec.Name),
				Fix:     "outputs are stored and shown; give the job that needs the value the secret itself",
			}
		}
	}
	record.Outputs = outputs
	return nil
}

func (s *step) badExports(file string, err error) *job.Failure {
	return &job.Failure{
		Message: fmt.Sprintf("step %q wrote a bad %s: %v", s.spec.Name, file, err),
		Fix:     "append one KEY=VALUE line for each value; pass anything longer as a file",
	}
}

// adoptExports passes a step's variables on to the later steps, and its outputs to the job's result.
func (a *attempt) adoptExports(record cache.Step) {
	a.exported = merged(a.exported, record.Env)
	a.outcome.Result.Outputs = merged(a.outcome.Result.Outputs, record.Outputs)
}

// merged returns base with the entries of top over it, and changes neither.
func merged(base, top map[string]string) map[string]string {
	if len(top) == 0 {
		return base
	}
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, top)
	return all
}

// exportedTo returns NAME=VALUE for each exported variable that a step does not set itself.
func (a *attempt) exportedTo(spec *job.Step) []string {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(a.exported)) {
		if !slices.Contains(spec.Own, name) && name != stepcall.TimeoutVariable {
			env = append(env, name+"="+a.exported[name])
		}
	}
	return env
}

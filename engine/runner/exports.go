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
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	outputName   = regexp.MustCompile(`^\w[\w.-]*$`)
)

// parseExports reads KEY=VALUE lines. A value is all that follows the first =, as it is.
func parseExports(data []byte, name *regexp.Regexp) (map[string]string, error) {
	if len(data) >= daemon.MaxExport {
		return nil, errors.New("it is larger than 512 KiB")
	}
	var values map[string]string
	for i, line := range strings.Split(string(data), "\n") {
		// A step may have appended a file from Windows.
		line = strings.TrimSuffix(strings.TrimPrefix(line, byteOrderMark), "\r")
		switch key, value, found := strings.Cut(line, "="); {
		case strings.TrimSpace(line) == "":
		case !found || !name.MatchString(key):
			return nil, fmt.Errorf("line %d is not KEY=VALUE", i+1)
		case !utf8.ValidString(value) || strings.ContainsRune(value, 0) || len(value) > secret.MaxValue:
			return nil, fmt.Errorf("the value on line %d is not UTF-8 text of up to 100 KiB", i+1)
		case values == nil:
			values = map[string]string{key: value}
		default:
			values[key] = value
		}
	}
	return values, nil
}

// readExports puts what a step wrote to $INGOT_ENV and $INGOT_OUTPUT into its record.
func (e *execution) readExports(step *job.Step, exit *daemon.Exit, record *cache.Step) *job.Failure {
	const fix = "append one KEY=VALUE line for each value; pass anything longer as a file"
	env, err := parseExports(exit.Env, variableName)
	if err != nil {
		return &job.Failure{Message: fmt.Sprintf("step %q wrote a bad $INGOT_ENV: %v", step.Name, err), Fix: fix}
	}
	outputs, err := parseExports(exit.Outputs, outputName)
	if err != nil {
		return &job.Failure{Message: fmt.Sprintf("step %q wrote a bad $INGOT_OUTPUT: %v", step.Name, err), Fix: fix}
	}
	// A variable may hold a secret, but then it is never stored.
	record.Env, e.unrepeatable = env, e.unrepeatable || e.masked.Mask(string(exit.Env)) != string(exit.Env)
	for _, key := range slices.Sorted(maps.Keys(outputs)) {
		if line := key + "=" + outputs[key]; e.masked.Mask(line) != line {
			return &job.Failure{
				Message: fmt.Sprintf("the output %s of step %q holds a secret, and is refused", key, step.Name),
				Fix:     "outputs are stored and shown; give the job that needs the value the secret itself",
			}
		}
	}
	record.Outputs = outputs
	return nil
}

// adopt passes a step's exports on to the later steps and to the result.
func (e *execution) adopt(record cache.Step) {
	e.exported = merged(e.exported, record.Env)
	e.outcome.Result.Outputs = merged(e.outcome.Result.Outputs, record.Outputs)
}

func merged(base, top map[string]string) map[string]string {
	if len(top) == 0 {
		return base
	}
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, top)
	return all
}

// exportedTo returns the exported variables that a step does not set itself.
func (e *execution) exportedTo(step *job.Step) []string {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(e.exported)) {
		if !slices.Contains(step.Own, name) && name != stepcall.TimeoutVariable {
			env = append(env, name+"="+e.exported[name])
		}
	}
	return env
}

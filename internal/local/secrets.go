package local

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/system/userfile"
	"github.com/ingot-ci/ingot/pipeline"
)

// SecretSources says where the secrets of a run come from.
type SecretSources struct {
	// Files holds dotenv files. A later file overrules an earlier one.
	Files []string
	// Variables holds the names of environment variables. One that has a value overrules the files.
	Variables []string
}

// givenSecrets is what the sources have provided.
type givenSecrets struct {
	values map[string]string
	// blank holds the names that were given without a value. Other CI systems pass an empty value for a secret that
	// they withhold.
	blank map[string]bool
	// files holds the absolute paths of the files that were read, which must stay out of the source.
	files []string
	// err says why the reading has stopped. It is reported after the pipeline's own mistakes.
	err error
}

func readSecrets(sources SecretSources) givenSecrets {
	given := givenSecrets{values: map[string]string{}, blank: map[string]bool{}}
	given.err = given.read(sources)
	return given
}

func (g *givenSecrets) read(sources SecretSources) error {
	for _, name := range sources.Files {
		g.files = append(g.files, userfile.Resolve(name))
		values, err := readSecretFile(name)
		if err != nil {
			return fault.Mistake(fmt.Errorf("--secret-file %s: %w", name, err), "")
		}
		maps.Copy(g.values, values)
	}

	for _, name := range sources.Variables {
		if strings.Contains(name, "=") {
			err := errors.New("--secret takes a name alone, as other users can read a command line")
			return fault.Mistake(err, "export the variable, and pass --secret NAME")
		}
		value := os.Getenv(name)
		if value != "" || g.values[name] == "" {
			g.values[name] = value
		}
	}

	for name, value := range g.values {
		if len(value) > secret.MaxValue {
			return fault.Mistake(fmt.Errorf("the secret %s is longer than 100 KiB", name), "")
		}
		if value == "" {
			g.blank[name] = true
			delete(g.values, name)
		}
	}
	return nil
}

func readSecretFile(name string) (map[string]string, error) {
	file, err := os.Open(name)
	if err != nil {
		// The caller names the file.
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return secret.ParseDotenv(file)
}

// wantedSecrets yields each secret of each step, and whether the step is skipped.
func wantedSecrets(jobs []*pipeline.Job) iter.Seq2[pipeline.Secret, bool] {
	return func(yield func(pipeline.Secret, bool) bool) {
		for _, j := range jobs {
			for _, step := range j.Steps {
				for _, wanted := range step.Secrets {
					if !yield(wanted, j.Skip != "" || step.Skip) {
						return
					}
				}
			}
		}
	}
}

// declared returns the values that the jobs ask for. The other values are left out, because a dotenv file also holds
// settings such as WORKERS=1, which must not be masked.
func (g givenSecrets) declared(jobs []*pipeline.Job) map[string]string {
	values := map[string]string{}
	for wanted := range wantedSecrets(jobs) {
		if value := g.values[wanted.Name]; value != "" {
			values[wanted.Name] = value
		}
	}
	return values
}

// assume supplies a placeholder value for each secret that the jobs need and do not get.
func (g givenSecrets) assume(jobs []*pipeline.Job) {
	for wanted := range wantedSecrets(jobs) {
		if !wanted.Optional && g.values[wanted.Name] == "" {
			g.values[wanted.Name] = "assumed"
		}
	}
}

// missing returns a problem for each secret that the jobs need and do not get. It returns none if the sources could
// not be read, as a secret may then be in the part that was not read.
func (g givenSecrets) missing(jobs []*pipeline.Job) pipeline.Problems {
	if g.err != nil {
		return nil
	}

	var problems pipeline.Problems
	reported := map[pipeline.Position]bool{}
	for wanted, skipped := range wantedSecrets(jobs) {
		if skipped || wanted.Optional || g.values[wanted.Name] != "" || reported[wanted.Pos] {
			continue
		}
		reported[wanted.Pos] = true

		problem := pipeline.Problem{
			Pos:     wanted.Pos,
			Message: fmt.Sprintf("the secret %s was not given", wanted.Name),
			Fix:     fmt.Sprintf("export it and pass --secret %s, or pass --secret-file FILE", wanted.Name),
		}
		if g.blank[wanted.Name] {
			problem.Message = fmt.Sprintf("the secret %s is empty or not exported", wanted.Name)
			problem.Fix = "give it a value, or mark it `optional: true`"
		}
		problems = append(problems, problem)
	}
	return problems
}

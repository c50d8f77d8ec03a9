package cli

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/pipeline"
)

func secretFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "secret", Usage: "take the secret `NAME` from the variable of that name"},
		&cli.StringSliceFlag{Name: "secret-file", Usage: "take secrets from the NAME=VALUE lines of `FILE`"},
	}
}

// givenSecrets is what --secret and --secret-file provide.
type givenSecrets struct {
	values map[string]string
	// blank holds the names that were given, but without a value. Other CI
	// systems pass an empty one for a secret that they withhold.
	blank map[string]bool
	// files holds absolute paths, which must stay out of the source.
	files []string
}

func readSecrets(cmd *cli.Command) (givenSecrets, error) {
	given := givenSecrets{values: map[string]string{}, blank: map[string]bool{}}
	for _, name := range cmd.StringSlice("secret-file") {
		given.files = append(given.files, resolve(name))
		values, err := readSecretFile(name)
		if err != nil {
			return given, fault.Mistake(fmt.Errorf("--secret-file %s: %w", name, err), "")
		}
		maps.Copy(given.values, values)
	}
	for _, name := range cmd.StringSlice("secret") {
		if strings.Contains(name, "=") {
			return given, fault.Mistake(errors.New("--secret takes a name alone, as other users can read a command line"), "export the variable, and pass --secret NAME")
		}
		if value := os.Getenv(name); value != "" || given.values[name] == "" {
			given.values[name] = value
		}
	}
	for name, value := range given.values {
		if len(value) > secret.MaxValue {
			return given, fault.Mistake(fmt.Errorf("the secret %s is longer than 100 KiB", name), "")
		}
		if value == "" {
			given.blank[name] = true
			delete(given.values, name)
		}
	}
	return given, nil
}

func readSecretFile(name string) (map[string]string, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return secret.ParseDotenv(file)
}

// wantedSecrets yields each secret of each step, and whether that step is skipped.
func wantedSecrets(jobs []*pipeline.Job) iter.Seq2[pipeline.Secret, bool] {
	return func(yield func(pipeline.Secret, bool) bool) {
		for _, j := range jobs {
			for _, step := range j.Steps {
				for _, s := range step.Secrets {
					if !yield(s, j.Skip != "" || step.Skip) {
						return
					}
				}
			}
		}
	}
}

// declared returns the values that the jobs ask for. A dotenv file also holds
// settings such as WORKERS=1, which must not be masked.
func (g givenSecrets) declared(jobs []*pipeline.Job) map[string]string {
	values := map[string]string{}
	for s := range wantedSecrets(jobs) {
		if value := g.values[s.Name]; value != "" {
			values[s.Name] = value
		}
	}
	return values
}

// assume stands in for each secret that a run would have to be given.
func (g givenSecrets) assume(jobs []*pipeline.Job) {
	for s := range wantedSecrets(jobs) {
		if !s.Optional && g.values[s.Name] == "" {
			g.values[s.Name] = "assumed"
		}
	}
}

// missing returns a problem for each secret that the jobs need and do not get.
func (g givenSecrets) missing(jobs []*pipeline.Job) (problems pipeline.Problems) {
	reported := map[pipeline.Position]bool{}
	for s, skipped := range wantedSecrets(jobs) {
		if skipped || g.values[s.Name] != "" || s.Optional || reported[s.Pos] {
			continue
		}
		reported[s.Pos] = true
		problem := pipeline.Problem{
			Pos: s.Pos, Message: fmt.Sprintf("the secret %s was not given", s.Name),
			Fix: fmt.Sprintf("export it and pass --secret %s, or pass --secret-file FILE", s.Name),
		}
		if g.blank[s.Name] {
			problem.Message = fmt.Sprintf("the secret %s is empty or not exported", s.Name)
			problem.Fix = "give it a value, or mark it `optional: true`"
		}
		problems = append(problems, problem)
	}
	return problems
}

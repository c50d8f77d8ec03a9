package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"
	"gopkg.in/yaml.v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fleet/agent"
	"github.com/ingot-ci/ingot/internal/home"
)

// shipped returns the text of the repository's files that match the globs.
func shipped(t *testing.T, globs ...string) (text string) {
	t.Helper()
	for _, glob := range globs {
		files, _ := filepath.Glob("../../" + glob)
		if len(files) == 0 {
			t.Fatalf("there is no %s", glob)
		}
		for _, file := range files {
			content, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			text += "---\n" + string(content)
		}
	}
	return text
}

// callsIn returns ingot's arguments from each list that holds them, and from each line of a script that calls it.
func callsIn(node *yaml.Node) (calls [][]string) {
	var words []string
	if node.Kind == yaml.SequenceNode && node.Style == yaml.FlowStyle && node.Decode(&words) == nil && len(words) > 1 {
		if words[0] == "ingot" {
			calls = append(calls, words[1:])
		} else if slices.Contains([]string{"server", "agent", "daemon"}, words[0]) {
			calls = append(calls, words)
		}
	}
	for _, match := range regexp.MustCompile(`(?m)^\s*ingot (.+)`).FindAllStringSubmatch(node.Value, -1) {
		calls = append(calls, strings.Fields(strings.Split(match[1], ">")[0]))
	}
	for _, child := range node.Content {
		calls = append(calls, callsIn(child)...)
	}
	return calls
}

// idleRoot returns commands that only read their arguments, and the variables of their flags.
func idleRoot() (root *cli.Command, variables []string) {
	root = (&app{stdout: io.Discard, screen: report.NewScreen(io.Discard)}).root()
	_ = root.Walk(func(cmd *cli.Command) error {
		cmd.Action = func(_ context.Context, cmd *cli.Command) error {
			if cmd.ArgsUsage == "" {
				return wantArgs(cmd, 0, 0)
			}
			return nil
		}
		for _, f := range cmd.Flags {
			variables = append(variables, f.(cli.DocGenerationFlag).GetEnvVars()...)
		}
		return nil
	})
	return root, variables
}

func TestPackagingIsCurrent(t *testing.T) {
	deployments := shipped(t, "examples/compose/*.yml", "examples/kubernetes/*.yml")
	var calls [][]string
	for decoder := yaml.NewDecoder(strings.NewReader(deployments)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		calls = append(calls, callsIn(&document)...)
	}
	for _, role := range []string{"server", "agent"} {
		service := shipped(t, "packaging/ingot-"+role+".service", "packaging/"+role+".env")
		match := regexp.MustCompile(`(?s)ExecStart=/usr/bin/ingot (\w+) \$FLAGS\n.*#FLAGS=([^\n]+)`).
			FindStringSubmatch(service)
		if match == nil {
			t.Fatalf("the %s's service does not take its flags from its file", role)
		}
		calls = append(calls, strings.Fields(match[1]+" "+match[2]))
	}
	if len(calls) != 9 {
		t.Errorf("found %d calls of ingot, want 9: %q", len(calls), calls)
	}
	for _, call := range calls {
		root, _ := idleRoot()
		if err := root.Run(t.Context(), append([]string{"ingot"}, call...)); err != nil {
			t.Errorf("ingot %s: %v", strings.Join(call, " "), err)
		}
	}

	_, known := idleRoot()
	known = append(known, "INGOT_HOME", "INGOT_TOKEN")
	for _, name := range regexp.MustCompile(`INGOT_\w+`).
		FindAllString(deployments+shipped(t, "packaging/*", "Dockerfile"), -1) {
		if !slices.Contains(known, name) && !home.IsSetting(name) {
			t.Errorf("ingot does not read %s", name)
		}
	}

	_, conduct, _ := strings.Cut(agent.Unit("", nil, nil, false), "ExecStart=\n")
	if conduct == "" || !strings.HasSuffix(shipped(t, "packaging/ingot-agent.service"), conduct) {
		t.Errorf("ingot-agent.service does not end like the unit of `ingot agent install`:\n%s", conduct)
	}
}

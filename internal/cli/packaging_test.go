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

	"github.com/ingot-ci/ingot/internal/fleet/agent"
	"github.com/ingot-ci/ingot/internal/home"
)

// shipped returns the text of the repository's files that match the globs. Each file starts a YAML document.
func shipped(t *testing.T, globs ...string) string {
	t.Helper()
	var text strings.Builder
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
			text.WriteString("---\n" + string(content))
		}
	}
	return text.String()
}

var (
	scriptCall    = regexp.MustCompile(`(?m)^\s*ingot (.+)`)
	serviceCall   = regexp.MustCompile(`(?s)ExecStart=/usr/bin/ingot (\w+) \$FLAGS\n.*#FLAGS=([^\n]+)`)
	ingotVariable = regexp.MustCompile(`INGOT_\w+`)
)

// callsInYAML returns the arguments of each call of ingot in some YAML documents.
func callsInYAML(t *testing.T, text string) [][]string {
	t.Helper()
	var calls [][]string
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return calls
		}
		if err != nil {
			t.Fatal(err)
		}
		calls = append(calls, callsIn(&document)...)
	}
}

// callsIn returns ingot's arguments from each list that holds them, and from each line of a script that calls it.
func callsIn(node *yaml.Node) [][]string {
	var calls [][]string
	var words []string
	isInlineList := node.Kind == yaml.SequenceNode && node.Style == yaml.FlowStyle
	if isInlineList && node.Decode(&words) == nil && len(words) > 1 {
		switch words[0] {
		case "ingot":
			calls = append(calls, words[1:])
		case "server", "agent", "daemon":
			calls = append(calls, words)
		}
	}

	for _, match := range scriptCall.FindAllStringSubmatch(node.Value, -1) {
		arguments, _, _ := strings.Cut(match[1], ">")
		calls = append(calls, strings.Fields(arguments))
	}
	for _, child := range node.Content {
		calls = append(calls, callsIn(child)...)
	}
	return calls
}

// idleRoot returns commands that only read their arguments, and the variables of their flags.
func idleRoot() (root *cli.Command, variables []string) {
	root = quietRoot()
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
	calls := callsInYAML(t, deployments)
	for _, role := range []string{"server", "agent"} {
		unit := shipped(t, "packaging/ingot-"+role+".service", "packaging/"+role+".env")
		match := serviceCall.FindStringSubmatch(unit)
		if match == nil {
			t.Fatalf("the %s's service does not take its flags from its file", role)
		}
		calls = append(calls, strings.Fields(match[1]+" "+match[2]))
	}
	if len(calls) != 9 {
		t.Errorf("found %d calls of ingot, want 9: %q", len(calls), calls)
	}
	for _, arguments := range calls {
		root, _ := idleRoot()
		if err := root.Run(t.Context(), append([]string{"ingot"}, arguments...)); err != nil {
			t.Errorf("ingot %s: %v", strings.Join(arguments, " "), err)
		}
	}

	_, known := idleRoot()
	known = append(known, "INGOT_HOME", "INGOT_TOKEN")
	for _, name := range ingotVariable.FindAllString(deployments+shipped(t, "packaging/*", "Dockerfile"), -1) {
		if !slices.Contains(known, name) && !home.IsSetting(name) {
			t.Errorf("ingot does not read %s", name)
		}
	}

	_, unitEnd, _ := strings.Cut(agent.Unit("", nil, nil, false), "ExecStart=\n")
	if unitEnd == "" || !strings.HasSuffix(shipped(t, "packaging/ingot-agent.service"), unitEnd) {
		t.Errorf("ingot-agent.service does not end like the unit of `ingot agent install`:\n%s", unitEnd)
	}
}

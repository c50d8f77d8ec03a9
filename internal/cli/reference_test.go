package cli

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/reference/commands.md")

const generatedMark = "<!-- The rest is generated: go test ./internal/cli -update -->\n"

// writeReference writes the reference's sections for a command and those below it. parent holds the words before
// its name.
func writeReference(w io.Writer, parent string, cmd *cli.Command) {
	if cmd.Hidden {
		return
	}
	name := strings.TrimSpace(parent + " " + cmd.Name)
	onlyGroups := len(cmd.Commands) > 0 && len(cmd.Flags) == 0
	if !onlyGroups {
		_, _ = fmt.Fprintf(w, "\n## `%s`\n\n", strings.TrimSpace(name+" "+cmd.ArgsUsage))
		_, _ = fmt.Fprintln(w, describe(cmd, " "))
		if examples := examplesOf(cmd); len(examples) > 0 {
			_, _ = fmt.Fprintf(w, "\n```sh\n%s\n```\n", strings.Join(examples, "\n"))
		}
	}

	if len(cmd.Flags) > 0 {
		_, _ = fmt.Fprint(w, "\n| Flag | Meaning |\n|---|---|\n")
	}
	for _, declared := range cmd.Flags {
		names, usage, _ := describeFlag(declared)
		_, _ = fmt.Fprintf(w, "| `%s` | %s |\n", names, usage)
	}
	for _, sub := range cmd.Commands {
		writeReference(w, name, sub)
	}
}

// Ingot's own pipeline leaves this test out, so that an edit to a doc runs no Go job.
func TestCommandReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference/commands.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var want strings.Builder
	head, _, _ := strings.Cut(string(page), generatedMark)
	want.WriteString(head + generatedMark)
	writeReference(&want, "", quietRoot())

	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	if string(page) != want.String() {
		t.Error("docs/reference/commands.md is out of date; run `go test ./internal/cli -update`")
	}
}

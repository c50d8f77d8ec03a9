package cli

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/reference/commands.md")

const generatedMark = "<!-- The rest is generated: go test ./internal/cli -update -->\n"

func writeReference(w io.Writer, parent string, cmd *cli.Command) {
	name := strings.TrimSpace(parent + " " + cmd.Name)
	if cmd.Hidden {
		return
	} else if len(cmd.Commands) == 0 || len(cmd.Flags) > 0 {
		_, _ = fmt.Fprintf(w, "\n## `%s`\n\n", strings.TrimSpace(name+" "+cmd.ArgsUsage))
		text, example, _ := strings.Cut(cmd.Description, "Example: ")
		_, _ = fmt.Fprintln(w, strings.TrimSpace(strings.ToUpper(cmd.Usage[:1])+cmd.Usage[1:]+". "+text))
		if example != "" {
			_, _ = fmt.Fprintf(w, "\n```sh\n%s\n```\n", example)
		}
	}
	for i, f := range cmd.Flags {
		if i == 0 {
			_, _ = fmt.Fprint(w, "\n| Flag | Meaning |\n|---|---|\n")
		}
		names, usage, _ := strings.Cut(f.String(), "\t")
		names, _, _ = strings.Cut(names, " [")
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
	written, _, _ := strings.Cut(string(page), generatedMark)
	want.WriteString(written + generatedMark)
	writeReference(&want, "", (&app{stdout: io.Discard, screen: report.NewScreen(io.Discard)}).root())
	if *update {
		err = os.WriteFile(path, []byte(want.String()), 0o644)
	} else if string(page) != want.String() {
		t.Error("docs/reference/commands.md is out of date; run `go test ./internal/cli -update`")
	}
	if err != nil {
		t.Fatal(err)
	}
}

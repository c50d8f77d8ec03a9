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

var manualFile = flag.String("manual", "", "write the man page to this file, as scripts/dist does")

// roffEscapes keeps a line from being read as a request, and keeps hyphens and quotes fit to paste into a shell.
var roffEscapes = strings.NewReplacer(
	`\`, `\e`,
	"-", `\-`,
	"'", `\(aq`,
	"`", `\(ga`,
	"~", `\(ti`,
	"^", `\(ha`,
	"\n", "\n\\&",
)

// roff returns text as a man page has to spell it.
func roff(text string) string { return `\&` + roffEscapes.Replace(text) }

const manualHead = `.TH INGOT 1 "" Ingot
.nh
.ad l
.SH NAME
ingot \- %s
.SH SYNOPSIS
.B ingot
.I COMMAND
.RI [ FLAG ...]
.RI [ ARGUMENT ...]
.SH COMMANDS
`

const manualTail = `.SH EXIT STATUS
0 if all passed, 1 if a job failed or evidence was refused, 2 for a mistake in the pipeline or the call,
3 if the infrastructure failed, and 130 after an interrupt.
.SH FILES
.TP
.IR ingot.yml ", " ingot.lock
A project's pipeline, and the digests of its images.
.TP
.IR \(ti/.config/ingot/config.yml ", " \(ti/.local/share/ingot
The settings and the state. With INGOT_HOME set, both are in that folder.
.TP
.IR /etc/ingot/server.env ", " /etc/ingot/agent.env
The settings of the services ingot\-server and ingot\-agent.
`

// writeManual writes the man page's sections for a command and those below it. parent holds the words before its name.
func writeManual(w io.Writer, parent string, cmd *cli.Command) {
	name := strings.TrimSpace(parent + " " + cmd.Name)
	heading := strings.TrimSpace(name + " " + cmd.ArgsUsage)
	text := strings.Join(strings.Fields(describe(cmd, " ")), " ")
	_, _ = fmt.Fprintf(w, ".SS \"%s\"\n%s\n", roff(heading), roff(text))
	if examples := examplesOf(cmd); len(examples) > 0 {
		_, _ = fmt.Fprintf(w, ".PP\n.RS 4\n.EX\n%s\n.EE\n.RE\n", roff(strings.Join(examples, "\n")))
	}

	for _, visible := range cmd.VisibleFlags() {
		names, usage, _ := describeFlag(visible)
		_, _ = fmt.Fprintf(w, ".TP\n\\fB%s\\fR\n%s\n", roff(names), roff(usage))
	}
	for _, sub := range cmd.VisibleCommands() {
		writeManual(w, name, sub)
	}
}

func TestManual(t *testing.T) {
	root := quietRoot()
	var page strings.Builder
	_, _ = fmt.Fprintf(&page, manualHead, root.Usage)
	writeManual(&page, "", root)
	page.WriteString(manualTail)

	for _, want := range []string{
		`.SS "\&ingot admin token create"`, `\fB\&\-\-token\-file FILE\fR`, ".EX\n\\&ingot run",
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	if *manualFile != "" {
		if err := os.WriteFile(*manualFile, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

package forecast

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// The functions of this file ignore the errors of single writes, as a bufio.Writer returns the first from Flush.

var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

// WriteDOT writes the jobs as a graph for Graphviz.
func (r Run) WriteDOT(w io.Writer) error {
	out := bufio.NewWriter(w)
	_, _ = fmt.Fprintln(out, "digraph pipeline {\n  rankdir=LR\n  node [shape=box, style=\"rounded,filled\"]")
	for i, forecast := range r.Forecasts {
		if look, known := appearanceOf(forecast.Decision); known {
			name := dotEscaper.Replace(forecast.Name)
			_, _ = fmt.Fprintf(out, "  job%d [label=\"%s\\n%s\", fillcolor=%q]\n", i, name, look.label, look.fill)
		}
	}
	for _, e := range r.edges() {
		_, _ = fmt.Fprintf(out, "  job%d -> job%d\n", e.from, e.to)
	}
	_, _ = fmt.Fprintln(out, "}")
	return out.Flush()
}

// mermaidSpecial matches a character that Mermaid could take for HTML, Markdown or the end of a label.
var mermaidSpecial = regexp.MustCompile(`[^\pL\pN .,\[\]/=-]`)

// escapeMermaid replaces each special character with its entity code.
func escapeMermaid(text string) string {
	return mermaidSpecial.ReplaceAllStringFunc(text, func(character string) string {
		return fmt.Sprintf("#%d;", []rune(character)[0])
	})
}

// WriteMermaid writes the jobs as a flowchart for Mermaid.
func (r Run) WriteMermaid(w io.Writer) error {
	out := bufio.NewWriter(w)
	_, _ = fmt.Fprintln(out, "flowchart LR")
	for i, forecast := range r.Forecasts {
		if look, known := appearanceOf(forecast.Decision); known {
			name := escapeMermaid(forecast.Name)
			_, _ = fmt.Fprintf(out, "  job%d[\"%s<br>%s\"]:::%s\n", i, name, look.label, look.decision)
		}
	}
	for _, e := range r.edges() {
		_, _ = fmt.Fprintf(out, "  job%d --> job%d\n", e.from, e.to)
	}
	for _, look := range appearances {
		_, _ = fmt.Fprintf(out, "  classDef %s fill:%s,color:#000\n", look.decision, look.fill)
	}
	return out.Flush()
}

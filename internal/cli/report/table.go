package report

import (
	"bytes"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/charmbracelet/x/ansi"
)

// Table collects lines with tabs between their cells. A first line in capitals names the columns.
type Table struct {
	bytes.Buffer
	screen Screen
}

// Table returns one that the caller flushes.
func (s Screen) Table() *Table { return &Table{screen: s} }

// Flush prints the cells in columns or, if a terminal is too narrow for that, one below the other.
func (t *Table) Flush() error {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	_, _ = columns.Write(t.Bytes())
	_ = columns.Flush()
	if !slices.ContainsFunc(strings.Split(aligned.String(), "\n"),
		func(line string) bool { return ansi.StringWidth(line) > t.screen.columns() }) {
		_, err := t.screen.Write([]byte(aligned.String()))
		return err
	}
	rows := strings.Split(strings.TrimSuffix(t.String(), "\n"), "\n")
	if rows[0] != strings.ToUpper(rows[0]) {
		for _, row := range rows {
			t.screen.Hang("", strings.ReplaceAll(strings.Replace(row, "\t", ": ", 1), "\t", ", "))
		}
		return nil
	}
	names := strings.Split(rows[0], "\t")
	for i, row := range rows[1:] {
		if i > 0 {
			t.screen.printf("\n")
		}
		for column, cell := range strings.SplitN(row, "\t", len(names)) {
			t.screen.Hang(t.screen.paint(dim, pad(names[column], nameWidth(names)))+"  ", cell)
		}
	}
	return nil
}

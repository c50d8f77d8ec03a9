package findings

import (
	"cmp"
	"io"
	"strings"

	"github.com/ingot-ci/ingot/internal/evidence/junit/xmlscan"
)

// coverageXML is the state of reading Cobertura or JaCoCo.
type coverageXML struct {
	*xmlscan.Scanner
	tally *tally
}

func (t *tally) readXML(text io.Reader) error {
	x := coverageXML{xmlscan.New(text), t}
	// Other formats use these roots too, such as Clover, so the children decide.
	switch root := x.Root(); {
	case root == "coverage" && x.cobertura(), root == "report" && x.jacoco(""):
		return x.Close()
	}
	return cmp.Or(x.Err(), errCoverageFormat)
}

func (x coverageXML) cobertura() (recognized bool) {
	root := ""
	x.Children(func(name string) {
		switch name {
		case "sources":
			x.each("source", func() { root = cmp.Or(root, strings.TrimSpace(x.Text())) })
		case "packages":
			recognized = true
			x.each("class", func() { x.lines(root, x.Attr("filename"), "number", "hits") })
		}
	})
	return recognized
}

func (x coverageXML) jacoco(group string) (recognized bool) {
	x.Children(func(name string) {
		switch name {
		case "group":
			x.jacoco(x.Attr("name"))
		case "package":
			folder := cmp.Or(x.Attr("name"), ".")
			// JaCoCo takes a line for covered if any of its instructions ran.
			x.each("sourcefile", func() { x.lines(group, folder+"/"+x.Attr("name"), "nr", "ci") })
		case "sessioninfo":
		default:
			return
		}
		recognized = true
	})
	return recognized
}

// lines reads a file's lines. Those that Cobertura repeats by method merge.
func (x coverageXML) lines(root, name, number, hits string) {
	file, err := x.tally.file(root, name)
	x.check(err)
	x.each("line", func() { x.check(x.tally.addLine(file, x.Attr(number), x.Attr(hits))) })
}

// each visits the elements of a name, at any depth below the current one.
func (x coverageXML) each(want string, visit func()) {
	x.Children(func(name string) {
		if name == want {
			visit()
		} else {
			x.each(want, visit)
		}
	})
}

func (x coverageXML) check(err error) {
	if err != nil {
		x.Failf("%w", err)
	}
}

package findings

import (
	"cmp"
	"io"
	"strings"

	"github.com/ingot-ci/ingot/internal/evidence/junit/xmlscan"
)

// xmlCoverageReader reads a Cobertura or JaCoCo report. Its scanner keeps the first error.
type xmlCoverageReader struct {
	*xmlscan.Scanner
	merger *coverageMerger
}

func (m *coverageMerger) readXML(text io.Reader) error {
	reader := xmlCoverageReader{Scanner: xmlscan.New(text), merger: m}
	// Other formats, such as Clover, use these root elements too. So the root's children decide.
	recognized := false
	switch reader.Root() {
	case "coverage":
		recognized = reader.readCobertura()
	case "report":
		recognized = reader.readJaCoCo("")
	}
	if err := reader.Err(); err != nil {
		return err
	}
	if !recognized {
		return errCoverageFormat
	}
	return reader.Close()
}

// readCobertura reads the children of the root element, and reports whether they are Cobertura's.
func (r xmlCoverageReader) readCobertura() (recognized bool) {
	firstSource := ""
	r.Children(func(name string) {
		switch name {
		case "sources":
			r.eachDescendant("source", func() {
				source := strings.TrimSpace(r.Text())
				firstSource = cmp.Or(firstSource, source)
			})
		case "packages":
			recognized = true
			r.eachDescendant("class", func() { r.readLines(firstSource, r.Attr("filename"), "number", "hits") })
		}
	})
	return recognized
}

// readJaCoCo reads the children of the root element or of a group, and reports whether they are JaCoCo's.
func (r xmlCoverageReader) readJaCoCo(group string) (recognized bool) {
	r.Children(func(name string) {
		switch name {
		case "group":
			recognized = true
			r.readJaCoCo(r.Attr("name"))
		case "package":
			recognized = true
			folder := r.Attr("name")
			if folder == "" {
				folder = "."
			}
			// The attribute ci counts a line's covered instructions. JaCoCo calls a line covered if any has run.
			r.eachDescendant("sourcefile", func() { r.readLines(group, folder+"/"+r.Attr("name"), "nr", "ci") })
		case "sessioninfo":
			recognized = true
		}
	})
	return recognized
}

// readLines reads the line elements of one source file. Cobertura repeats lines under their methods, and such
// repeats count once.
func (r xmlCoverageReader) readLines(root, name, numberAttribute, hitsAttribute string) {
	file, err := r.merger.addFile(root, name)
	if err != nil {
		r.Failf("%w", err)
		return
	}
	r.eachDescendant("line", func() {
		if err := r.merger.addLine(file, r.Attr(numberAttribute), r.Attr(hitsAttribute)); err != nil {
			r.Failf("%w", err)
		}
	})
}

// eachDescendant visits the elements that have the wanted name, at any depth below the current element.
func (r xmlCoverageReader) eachDescendant(wanted string, visit func()) {
	r.Children(func(name string) {
		if name == wanted {
			visit()
		} else {
			r.eachDescendant(wanted, visit)
		}
	})
}

package findings

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence/findings/jsonscan"
	"github.com/ingot-ci/ingot/internal/evidence/junit/xmlscan"
)

const (
	formatSPDX      = "spdx"
	formatCycloneDX = "cyclonedx"
)

var (
	errSBOMFormat = errors.New("it is in none of the forms of SBOM that are read: a JSON object, XML and SPDX tag-value")
	errBareSBOM   = errors.New("the document holds nothing")
	errOtherKind  = errors.New("it is a report of another kind, not an SBOM")
)

func readSBOM(path string, content io.Reader) (SBOM, error) {
	// Each form is read to its end, so the hash sees the whole file.
	hash := sha256.New()
	text, head, err := decode(io.TeeReader(content, hash))
	format := ""
	switch {
	case err != nil:
	case startsWith(head, "{"):
		format, err = jsonSBOM(text)
	case startsWith(head, "<"):
		format, err = xmlSBOM(text)
	default:
		format = formatSPDX
		err = checkTagValue(text)
	}
	return SBOM{path, digest.NewDigest(digest.SHA256, hash), format}, err
}

func jsonSBOM(text io.Reader) (format string, err error) {
	s := jsonscan.New(text)
	detect := func(prefix, found string) {
		if s.Peek() == '"' && strings.HasPrefix(s.Text(), prefix) {
			format = found
		}
	}
	const spdx3 = "https://spdx.org/rdf/"
	bare := true
	hasRuns := false
	s.Object(func(key string) {
		bare = false
		switch {
		case key == "bomFormat":
			detect("CycloneDX", formatCycloneDX)
		case key == "spdxVersion":
			detect("SPDX-", formatSPDX)
		case key == "@context" && s.Peek() == '[':
			s.Array(func(int) { detect(spdx3, formatSPDX) })
		case key == "@context":
			detect(spdx3, formatSPDX)
		case key == "runs":
			hasRuns = true
		}
	})
	switch {
	case bare:
		err = errBareSBOM
	case hasRuns && format == "":
		err = errOtherKind
	}
	return format, cmp.Or(s.Close(), err)
}

func xmlSBOM(text io.Reader) (format string, err error) {
	s := xmlscan.New(text)
	switch root := s.Root(); {
	case root == "bom" && s.Declares("http://cyclonedx.org/schema/bom/"):
		format = formatCycloneDX
	case root == "RDF" && s.Declares("http://spdx.org/rdf/"):
		format = formatSPDX
	case slices.Contains([]string{"testsuites", "testsuite", "coverage", "report", "html"}, root):
		return "", errOtherKind
	}
	err = errBareSBOM
	s.Children(func(name string) {
		err = nil
		if name == "spdxVersion" {
			format = formatSPDX
		}
	})
	return format, cmp.Or(s.Close(), err)
}

var tagName = regexp.MustCompile(`^[A-Za-z0-9]+$`)

// checkTagValue checks SPDX's text form. It has no end mark, so a cut between
// two lines shows only if it takes a tag that every document has.
func checkTagValue(text io.Reader) error {
	missing := []string{"SPDXVersion", "SPDXID", "DocumentName", "Creator", "Created"}
	inText := false
	isSPDX := func() bool { return !slices.Contains(missing, "SPDXVersion") }
	return eachLine(text, func(line string, ended bool) error {
		tag, value, found := strings.Cut(line, ":")
		switch {
		case inText:
			inText = !strings.Contains(line, "</text>")
		case line[0] == '#':
		case found && tagName.MatchString(tag):
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == tag })
			inText = strings.HasPrefix(strings.TrimSpace(value), "<text>") && !strings.Contains(value, "</text>")
		case isSPDX():
			return fmt.Errorf("%.24q is not an SPDX tag and value", line)
		default:
			return errSBOMFormat
		}
		if !ended && isSPDX() {
			return errMidLine
		}
		return nil
	}, func() error {
		switch {
		case !isSPDX():
			return errSBOMFormat
		case inText:
			return errors.New("it is cut short inside <text>")
		case len(missing) > 0:
			return fmt.Errorf("the SPDX document has no %s", missing[0])
		}
		return nil
	})
}

package findings

import (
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
	errSBOMFormat = errors.New(
		"it is in none of the forms of SBOM that are read: a JSON object, XML and SPDX tag-value")
	errEmptySBOM = errors.New("the document holds nothing")
	errOtherKind = errors.New("it is a report of another kind, not an SBOM")
)

// readSBOM checks that an SBOM is well-formed, and returns its digest and format.
func readSBOM(path string, content io.Reader) (SBOM, error) {
	// Each check reads to the end, so the hash covers the whole file.
	hash := sha256.New()
	text, head, err := decodeText(io.TeeReader(content, hash))
	if err != nil {
		return SBOM{}, err
	}

	var format string
	switch {
	case startsWith(head, "{"):
		format, err = checkJSONSBOM(text)
	case startsWith(head, "<"):
		format, err = checkXMLSBOM(text)
	default:
		format = formatSPDX
		err = checkTagValueSBOM(text)
	}
	if err != nil {
		return SBOM{}, err
	}
	return SBOM{Path: path, Digest: digest.NewDigest(digest.SHA256, hash), Format: format}, nil
}

// checkJSONSBOM checks a JSON document, and returns its format, or "" if the format is not known.
func checkJSONSBOM(text io.Reader) (format string, err error) {
	const spdx3Context = "https://spdx.org/rdf/"
	scanner := jsonscan.New(text)
	// detect sets the format if the next value is a string with a given prefix.
	detect := func(prefix, impliedFormat string) {
		if scanner.Peek() == '"' && strings.HasPrefix(scanner.Text(), prefix) {
			format = impliedFormat
		}
	}
	isEmpty := true
	looksLikeSARIF := false
	scanner.Object(func(key string) {
		isEmpty = false
		switch {
		case key == "bomFormat":
			detect("CycloneDX", formatCycloneDX)
		case key == "spdxVersion":
			detect("SPDX-", formatSPDX)
		case key == "@context" && scanner.Peek() == '[':
			scanner.Array(func(int) { detect(spdx3Context, formatSPDX) })
		case key == "@context":
			detect(spdx3Context, formatSPDX)
		case key == "runs":
			looksLikeSARIF = true
		}
	})

	if err := scanner.Close(); err != nil {
		return "", err
	}
	if isEmpty {
		return "", errEmptySBOM
	}
	if looksLikeSARIF && format == "" {
		return "", errOtherKind
	}
	return format, nil
}

// otherRoots lists the root elements of test reports, coverage reports and web pages.
var otherRoots = []string{"testsuites", "testsuite", "coverage", "report", "html"}

// checkXMLSBOM checks an XML document, and returns its format, or "" if the format is not known.
func checkXMLSBOM(text io.Reader) (format string, err error) {
	scanner := xmlscan.New(text)
	root := scanner.Root()
	switch {
	case root == "bom" && scanner.DeclaresNamespace("http://cyclonedx.org/schema/bom/"):
		format = formatCycloneDX
	case root == "RDF" && scanner.DeclaresNamespace("http://spdx.org/rdf/"):
		format = formatSPDX
	case slices.Contains(otherRoots, root):
		return "", errOtherKind
	}
	isEmpty := true
	scanner.Children(func(name string) {
		isEmpty = false
		if name == "spdxVersion" {
			format = formatSPDX
		}
	})

	if err := scanner.Close(); err != nil {
		return "", err
	}
	if isEmpty {
		return "", errEmptySBOM
	}
	return format, nil
}

var tagName = regexp.MustCompile(`^[A-Za-z0-9]+$`)

// checkTagValueSBOM checks SPDX's text format of "Tag: value" lines. The format has no end marker, so a file that is
// truncated between two lines is noticed only if it lacks a tag that every document has.
func checkTagValueSBOM(text io.Reader) error {
	checker := tagValueChecker{missingTags: []string{"SPDXVersion", "SPDXID", "DocumentName", "Creator", "Created"}}
	return eachLine(text, checker.checkLine, checker.checkEnd)
}

type tagValueChecker struct {
	// missingTags lists the required tags that have not been seen yet.
	missingTags []string
	// inText is true between <text> and </text>, which enclose a value of several lines.
	inText bool
}

func (c *tagValueChecker) isSPDX() bool { return !slices.Contains(c.missingTags, "SPDXVersion") }

func (c *tagValueChecker) checkLine(line string, hasLineBreak bool) error {
	tag, value, hasColon := strings.Cut(line, ":")
	switch {
	case c.inText:
		c.inText = !strings.Contains(line, "</text>")
	case line[0] == '#':
	case hasColon && tagName.MatchString(tag):
		c.missingTags = slices.DeleteFunc(c.missingTags, func(name string) bool { return name == tag })
		c.inText = strings.HasPrefix(strings.TrimSpace(value), "<text>") && !strings.Contains(value, "</text>")
	case c.isSPDX():
		return fmt.Errorf("%.24q is not an SPDX tag and value", line)
	default:
		return errSBOMFormat
	}
	if !hasLineBreak && c.isSPDX() {
		return errTruncatedLine
	}
	return nil
}

func (c *tagValueChecker) checkEnd() error {
	switch {
	case !c.isSPDX():
		return errSBOMFormat
	case c.inText:
		return errors.New("it is cut short inside <text>")
	case len(c.missingTags) > 0:
		return fmt.Errorf("the SPDX document has no %s", c.missingTags[0])
	default:
		return nil
	}
}

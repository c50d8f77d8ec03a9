package findings

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/go-digest"
)

const (
	tagValue = `# A comment
SPDXVersion: SPDX-2.3
SPDXID: SPDXRef-DOCUMENT
DocumentName: shop
Creator: Tool: make
Created: 2026-01-01T00:00:00Z
DocumentComment: <text>one,
and two</text>
`
	cycloneXML = `<bom xmlns="http://cyclonedx.org/schema/bom/1.5"><components/></bom>`
)

func TestSBOMFormats(t *testing.T) {
	for text, format := range map[string]string{
		tagValue:   "spdx",
		cycloneXML: "cyclonedx",
		`{"@context": ["https://spdx.org/rdf/3.0.1/spdx-context.jsonld", {}], "@graph": []}`: "spdx",
		`<rdf:RDF xmlns:spdx="http://spdx.org/rdf/terms#"><spdx:SpdxDocument/></rdf:RDF>`:    "spdx",
		`<Document><spdxVersion>SPDX-2.3</spdxVersion></Document>`:                           "spdx",
		`{"artifacts": [{"bomFormat": "CycloneDX"}]}`:                                        "",
		`<SoftwareIdentity><Entity/></SoftwareIdentity>`:                                     "",
	} {
		want := Summary{SBOMs: []SBOM{{"report", digest.FromString(text), format}}}
		if diff := cmp.Diff(want, summarize(KindSBOM, text)); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}

func TestSBOMProblems(t *testing.T) {
	for text, cause := range map[string]string{
		"{}":                             "holds nothing",
		"error: no such image\n":         "SPDX tag-value",
		"SPDXVersion: SPDX-2.3\n":        "has no SPDXID",
		tagValue + "PackageName: le":     "cut short",
		tagValue + "Comment: <text>a\n":  "inside <text>",
		tagValue + "Killed\n":            `line 9: "Killed"`,
		cycloneXML[:len(cycloneXML)-6]:   "cut short",
		"<html><body>404</body></html>":  "another kind",
		`{"bomFormat":1, "bomFormat":2}`: "repeated",
	} {
		checkRefused(t, text, summarize(KindSBOM, text), cause)
	}
}

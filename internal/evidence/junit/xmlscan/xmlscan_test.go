package xmlscan

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const document = `<?xml version="1.0"?>
<!DOCTYPE a SYSTEM "a>.dtd"><!-- <b> -->
<n:a xmlns:n="urn:x" k = 'x>&amp;&#x41;'><b k="1"/><?pi <c>?><skip><b/></skip><b>x&lt;<![CDATA[<y>]]]]>&#66;</b ></n:a>
`

func TestScan(t *testing.T) {
	scanner := New(strings.NewReader(document))
	got := []string{
		scanner.Root(),
		scanner.Attr("k"),
		fmt.Sprint(scanner.DeclaresNamespace("urn:"), scanner.DeclaresNamespace("x")),
	}
	scanner.Children(func(name string) {
		if name == "b" {
			got = append(got, scanner.Attr("k"), scanner.Text())
		}
	})
	want := []string{"a", "x>&A", "true false", "1", "", "", "x<<y>]]B"}
	if err := scanner.Close(); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestLongValuesAreClipped(t *testing.T) {
	long := strings.Repeat("&lt;", 2*MaxValue)
	scanner := New(strings.NewReader(`<a k="` + long + `" next="1">` + long + `</a>`))
	scanner.Root()
	value := scanner.Attr("k")
	next := scanner.Attr("next")
	text := scanner.Text()
	err := scanner.Close()
	if err != nil || len(value) != MaxValue || next != "1" || text != value {
		t.Errorf("kept %d and %d bytes, and %q: %v", len(value), len(text), next, err)
	}
}

func TestErrors(t *testing.T) {
	tooManyAttributes := "<a"
	for i := range maxAttributes + 1 {
		tooManyAttributes += fmt.Sprintf(" k%d=''", i)
	}
	for text, want := range map[string]string{
		"":                                   "no XML element",
		"<a>\n<b>":                           "line 2: it is cut short inside <b>",
		"<a></b>":                            "<a> is closed by </b>",
		"<a/><a/>":                           "more follows",
		"<a/><?xml version='1.0'?>":          "more follows",
		"<a/>\x00":                           "text outside",
		"<a k='1' k='2'/>":                   "repeated",
		"<a k=1/>":                           "no quotes",
		"<a k='1><b/>":                       `holds "<"`,
		"<a>&nbsp;</a>":                      "entity",
		"<!DOCTYPE a [<!ENTITY b 'c'>]><a/>": "DOCTYPE",
		"<?xml encoding='morse'?><a/>":       "morse",
		strings.Repeat("<a>", maxDepth+1):    "deep",
		"<" + strings.Repeat("a", maxName+1): "longer",
		tooManyAttributes:                    "attributes",
	} {
		scanner := New(strings.NewReader(text))
		scanner.Root()
		if err := scanner.Close(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

// node is an element, of which only the shape of its tree is compared.
type node struct {
	Children []node `xml:",any"`
}

func (n node) String() string { return fmt.Sprint(n.Children) }

func scanTree(scanner *Scanner) node {
	var tree node
	scanner.Children(func(string) { tree.Children = append(tree.Children, scanTree(scanner)) })
	return tree
}

// FuzzScan checks that where encoding/xml also reads a document, it sees the same tree.
func FuzzScan(f *testing.F) {
	f.Add(document)
	f.Add("<a><b k='1'><c/></b><![CDATA[<d/>]]><!-- <e/> --></a>")
	f.Fuzz(func(t *testing.T, text string) {
		scanner := New(strings.NewReader(text))
		scanner.Root()
		got := scanTree(scanner)
		if scanner.Close() != nil || strings.Contains(text, "<!DOCTYPE") {
			return
		}
		var want node
		if err := xml.Unmarshal([]byte(text), &want); err != nil {
			return
		}
		if got.String() != want.String() {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

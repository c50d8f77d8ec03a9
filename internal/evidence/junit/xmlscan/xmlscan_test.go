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
	s := New(strings.NewReader(document))
	got := []string{s.Root(), s.Attr("k"), fmt.Sprint(s.Declares("urn:"), s.Declares("x"))}
	s.Children(func(name string) {
		if name == "b" {
			got = append(got, s.Attr("k"), s.Text())
		}
	})
	if err, want := s.Close(), []string{"a", "x>&A", "true false", "1", "", "", "x<<y>]]B"}; err != nil ||
		!slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestLongValuesAreClipped(t *testing.T) {
	long := strings.Repeat("&lt;", 2*MaxValue)
	s := New(strings.NewReader(`<a k="` + long + `" next="1">` + long + `</a>`))
	s.Root()
	if k, next, text := s.Attr("k"), s.Attr("next"), s.Text(); len(k) != MaxValue ||
		next != "1" || text != k || s.Close() != nil {
		t.Errorf("kept %d and %d bytes, and %q: %v", len(k), len(text), next, s.Err())
	}
}

func TestErrors(t *testing.T) {
	crowded := "<a"
	for i := range maxAttributes + 1 {
		crowded += fmt.Sprintf(" k%d=''", i)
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
		crowded:                              "attributes",
	} {
		s := New(strings.NewReader(text))
		s.Root()
		if err := s.Close(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

type node struct {
	Children []node `xml:",any"`
}

func (n node) String() string { return fmt.Sprint(n.Children) }

func scan(s *Scanner) (n node) {
	s.Children(func(string) { n.Children = append(n.Children, scan(s)) })
	return n
}

// FuzzScan checks that where encoding/xml also reads a document, it sees the same tree.
func FuzzScan(f *testing.F) {
	f.Add(document)
	f.Add("<a><b k='1'><c/></b><![CDATA[<d/>]]><!-- <e/> --></a>")
	f.Fuzz(func(t *testing.T, text string) {
		s := New(strings.NewReader(text))
		s.Root()
		got := scan(s)
		want := node{}
		if s.Close() == nil && !strings.Contains(text, "<!DOCTYPE") &&
			xml.Unmarshal([]byte(text), &want) == nil && got.String() != want.String() {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

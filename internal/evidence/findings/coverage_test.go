package findings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// cobertura returns a report on one file, whose lines have run the given numbers of times.
func cobertura(root string, hits ...int) string {
	lines := ""
	for i, count := range hits {
		lines += fmt.Sprintf(`<line number="%d" hits="%d"/>`, i+1, count)
	}
	return `<coverage><sources><source>` + root + `</source></sources>` +
		`<packages><class filename="src\a.js">` + lines + `</class></packages></coverage>`
}

func TestCoverageMerges(t *testing.T) {
	const record = "SF:./src/a.js\nDA:1,0\nDA:2,3\nDA:66,0\nend_of_record"
	for name, test := range map[string]struct {
		reports []string
		want    Coverage
	}{
		"shards":         {[]string{cobertura("/src", 1, 0, 0), cobertura("/src", 0, 1, 0)}, Coverage{2, 3, 66.66}},
		"two modules":    {[]string{cobertura("/web", 1, 0), cobertura("/api", 0, 1)}, Coverage{2, 4, 50}},
		"two formats":    {[]string{record, cobertura("/src", 1, 0)}, Coverage{2, 3, 66.66}},
		"joined records": {[]string{record + "\n" + record}, Coverage{1, 3, 33.33}},
		"no line break":  {[]string{record + "TN:\nSF:b\nDA:1,1\nend_of_record" + record}, Coverage{2, 4, 50}},
		"large counts": {
			[]string{"SF:a\nDA:1,1e+06\nDA:2,1.2E7\nDA:3,99999999999999999999999\nend_of_record"},
			Coverage{3, 3, 100},
		},
		"lost counts": {
			[]string{"SF:a\nDA:1,-3\nDA:2,NaN\nDA:3,0.0\nDA:4,undefined\nDA:5,1\nend_of_record"},
			Coverage{1, 5, 20},
		},
		"negative hits": {[]string{cobertura("", -1, 1)}, Coverage{1, 2, 50}},
		"empty subset":  {[]string{`<!DOCTYPE coverage SYSTEM "c.dtd"[]>` + cobertura("", 1)}, Coverage{1, 1, 100}},
		"blank subset":  {[]string{"<!DOCTYPE coverage [\n] >" + cobertura("", 1)}, Coverage{1, 1, 100}},
		"joined profiles": {
			[]string{"mode: set\nC:/a.go:1.1,2.2 3 1\nmode: count\nC:/a.go:1.1,2.2 3 0\nC:/a.go:1.1,2.3 1 0\n"},
			Coverage{3, 4, 75},
		},
		"just under": {
			[]string{"mode: set\na.go:1.1,2.2 79999 1\nb.go:1.1,2.2 20001 0\n"},
			Coverage{79999, 100000, 79.99},
		},
		"exact":         {[]string{"mode: set\na.go:1.1,2.2 29 1\nb.go:1.1,2.2 71 0\n"}, Coverage{29, 100, 29}},
		"no statements": {[]string{"mode: atomic\n"}, Coverage{}},
	} {
		if diff := cmp.Diff(Summary{Coverage: &test.want}, summarize(KindCoverage, test.reports...)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestCoverageProblems(t *testing.T) {
	for text, cause := range map[string]string{
		" \r\n":                                           "it is empty",
		sample(t, "jest-clover.xml"):                      "Cobertura XML, JaCoCo XML, LCOV and Go profiles",
		"# Coverage\n100%\n":                              "Cobertura XML",
		"SF:a\nDA:1,1\n":                                  "no end_of_record",
		"SF:a\nDA:1,1\nend_of_record\nTN:\n":              "no end_of_record",
		"SF:a\nDA:1,1\nSF:b\nend_of_record\n":             "line 3: a record starts before",
		"SF:a\nLF:9\nLH:1\nend_of_record\n":               "no DA lines",
		"SF:a\nDA:1,1e\nend_of_record\n":                  `line 2: "1e" is not a count`,
		"SF:a\nDA:1,Inf\nend_of_record\n":                 "not a count",
		"SF:a\nDA:1,1\nend_of_records\n":                  "outside any LCOV record",
		"SF:a\nDA:4294967297,1\nend_of_record\n":          "not a line number",
		"SF:" + strings.Repeat("a", maxLine):              "longer than",
		"mode: set\na.go:1.1,2.2 3 1":                     "line 2: it is cut short",
		"mode: sets\n":                                    "not a block",
		"mode: set\na.go:1.1,2.2 99999999999 1\n":         "not a number of statements",
		"mode: set\na.go:1.1,2.2 1 1\na.go:1.1,2.2 2 1\n": "2 statements here and 1 earlier",
		strings.Replace(cobertura("", 7), "7", "", 1):     "not a count",
		"<coverage><packages><class/></packages>":         "has no name",
	} {
		checkRefused(t, text, summarize(KindCoverage, text), cause)
	}
}

func TestCoverageNamesAreBounded(t *testing.T) {
	var text strings.Builder
	for i := 0; text.Len() < 2*maxNameBytes; i++ {
		fmt.Fprintf(&text, "SF:%0500000d\nend_of_record\n", i)
	}
	checkRefused(t, "long names", summarize(KindCoverage, text.String()), "MiB of paths")
}

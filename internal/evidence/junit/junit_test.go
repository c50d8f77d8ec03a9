package junit

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const report = `<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="outer"><testsuite name="inner">
<testcase classname="cart" name="ok"><system-out>fine</system-out></testcase>
<testcase classname="cart" name="later"><skipped/></testcase>
<testcase classname="cart" name="TestTotal"><failure message="Failed"><![CDATA[=== RUN   TestTotal
    cart_test.go:9: café is 4
--- FAIL: TestTotal]]></failure></testcase>
<testcase classname="cart adds" name="cart adds" file="cart.js" line="4"><error message="boom&#10;trace"/></testcase>
<testcase name="third"><failure/></testcase>
</testsuite></testsuite></testsuites>`

func TestRead(t *testing.T) {
	want := Summary{
		Tests:    5,
		Failed:   3,
		Skipped:  1,
		Failures: []Failure{{"cart TestTotal", "cart_test.go:9: café is 4"}, {"cart adds", "boom"}},
	}
	want.Details = []string{
		"Failed\n=== RUN   TestTotal\n    cart_test.go:9: café is 4\n--- FAIL: TestTotal", "boom\ntrace\n\ncart.js:4",
	}
	latin1 := strings.NewReplacer("UTF-8", "ISO-8859-1", "é", "\xe9").Replace(report)
	for _, text := range []string{report, "\uFEFF" + strings.ReplaceAll(report, "\n", "\r\n"), latin1} {
		var got Summary
		err := got.Read(strings.NewReader(text), 2)
		for i, detail := range got.Details {
			got.Details[i] = strings.ReplaceAll(detail, "\r", "")
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestReadKeepsWhatCameBeforeTheDamage(t *testing.T) {
	var got Summary
	cutShort, _, _ := strings.Cut(report, "boom")
	if err := got.Read(strings.NewReader(cutShort), 10); err == nil || got.Failed != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
	if err := got.Read(strings.NewReader("plain text"), 10); err == nil {
		t.Error("plain text passes for a report")
	}
}

func TestReadCounts(t *testing.T) {
	type counts struct{ tests, failed, skipped int }
	tests := []struct {
		report string
		want   counts
	}{
		{`<testsuite><testcase/><error/></testsuite>`, counts{2, 1, 0}},
		{`<testsuites><failure/><testsuite errors="1"><error/></testsuite></testsuites>`, counts{2, 2, 0}},
		{`<testsuite failures="2" errors="1"><testcase><failure/></testcase></testsuite>`, counts{3, 3, 0}},
		{`<testsuites failures="2"><testsuite failures="2"><testcase/></testsuite></testsuites>`, counts{3, 2, 0}},
		{`<testsuite tests="1" failures="0"><testcase><failure/><failure/></testcase></testsuite>`, counts{1, 1, 0}},
		{`<testsuite failures="1" errors="1"><testcase><failure/><error/></testcase></testsuite>`, counts{1, 1, 0}},
		{`<testsuite><testcase><skipped/><error/></testcase></testsuite>`, counts{1, 1, 0}},
		{`<testsuite><testcase><rerunFailure/></testcase></testsuite>`, counts{1, 1, 0}},
		{
			`<testsuite><testcase status="fail"/><testcase status="notrun"/><testcase status="run"/></testsuite>`,
			counts{3, 1, 1},
		},
		{`<testsuite tests="2" skipped="1"><testcase/><testcase/></testsuite>`, counts{2, 0, 1}},
		{`<testsuite tests="2" skipped="1"><testcase/></testsuite>`, counts{2, 0, 1}},
		{`<testsuites><testsuite tests="2"/><testsuite><testcase/></testsuite></testsuites>`, counts{3, 0, 2}},
		{`<testsuite tests="900"><testcase/></testsuite>`, counts{1, 0, 0}},
		{`<testsuite><group><testcase><steps><failure/></steps></testcase></group></testsuite>`, counts{2, 1, 0}},
		{
			`<testsuite><testcase><system-out><![CDATA[<failure/>]]></system-out></testcase></testsuite>`,
			counts{1, 0, 0},
		},
	}
	for _, test := range tests {
		var got Summary
		err := got.Read(strings.NewReader(test.report), 1)
		if err != nil || (counts{got.Tests, got.Failed, got.Skipped}) != test.want {
			t.Errorf("%s: got %+v, %v, want %+v", test.report, got, err, test.want)
		}
	}
}

// Tests may share a name, so a later pass must not hide a failure.
func TestReadCountsEachCaseOfARetriedTest(t *testing.T) {
	const text = `<testsuite><testcase name="a"><failure/></testcase><testcase name="a"/></testsuite>`
	var got Summary
	if err := got.Read(strings.NewReader(text), 1); err != nil || got.Tests != 2 || got.Failed != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestReadAcceptsAndRemovesEscapeSequences(t *testing.T) {
	const text = "<testsuite><testcase name='a&#27;[2Jb'>" +
		"<failure>\x1b[31mred&#x1b;[0m\x00\xff</failure></testcase></testsuite>"
	var got Summary
	err := got.Read(strings.NewReader(text), 1)
	if err != nil || !reflect.DeepEqual(got.Failures, []Failure{{"ab", "red \uFFFD"}}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(report)
	f.Add(`<testsuites name="jest tests"><testsuite tests="3" failures="1" skipped="2">` +
		`<testcase/><error/></testsuite></testsuites>`)
	f.Fuzz(func(t *testing.T, text string) {
		var got Summary
		_ = got.Read(strings.NewReader(text), 3)
		if len(got.Failures) > min(3, got.Failed) || got.Failed+got.Skipped > got.Tests || got.Skipped < 0 {
			t.Errorf("the counts disagree: %+v", got)
		}
	})
}

func TestKeepReports(t *testing.T) {
	for given, want := range map[string]string{
		"a.xml a.txt b.xml": "a.xml b.xml",
		"a.junit b.junit":   "a.junit b.junit",
		"report":            "report",
	} {
		paths := map[string]bool{}
		for _, path := range strings.Fields(given) {
			paths[path] = true
		}
		KeepReports(paths)
		if got := strings.Join(slices.Sorted(maps.Keys(paths)), " "); got != want {
			t.Errorf("of %s, %s are kept, want %s", given, got, want)
		}
	}
}

package junit

import (
	"reflect"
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
<testcase classname="cart adds" name="cart adds"><error message="boom&#10;trace"/></testcase>
<testcase name="third"><failure/></testcase>
</testsuite></testsuite></testsuites>`

func TestRead(t *testing.T) {
	want := Summary{Tests: 5, Failed: 3, Failures: []Failure{{"cart TestTotal", "cart_test.go:9: café is 4"}, {"cart adds", "boom"}}}
	latin1 := strings.NewReplacer("UTF-8", "ISO-8859-1", "é", "\xe9").Replace(report)
	for _, text := range []string{report, "\uFEFF" + strings.ReplaceAll(report, "\n", "\r\n"), latin1} {
		var got Summary
		if err := got.Read(strings.NewReader(text), 2); err != nil || !reflect.DeepEqual(got, want) {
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

func FuzzRead(f *testing.F) {
	f.Add(report)
	f.Fuzz(func(t *testing.T, text string) {
		var s Summary
		if _ = s.Read(strings.NewReader(text), 3); len(s.Failures) > min(3, s.Failed) || s.Failed > s.Tests {
			t.Errorf("the counts disagree: %+v", s)
		}
	})
}

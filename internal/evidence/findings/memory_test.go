package findings

import (
	"io"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
)

// bigReport describes a report of any size: a head, a body that repeats, and a tail.
type bigReport struct {
	name             string
	kind             Kind
	head, body, tail string
}

const sarifHead = `{"version":"2.1.0","runs":[{"tool":{"driver":{}},"results":[`

// oneToken holds reports that are nearly all one token.
var oneToken = []bigReport{
	{
		"junit-output", KindJUnit, "<testsuite><testcase><system-out>", "a &lt; b&#27;\n",
		"</system-out></testcase></testsuite>",
	},
	{
		"junit-cdata", KindJUnit, "<testsuite><testcase><system-out><![CDATA[", "a[b[1]] < c\n",
		"]]></system-out></testcase></testsuite>",
	},
	{
		"junit-failure", KindJUnit, "<testsuite><testcase><failure>", "at main.go:1\n",
		"</failure></testcase></testsuite>",
	},
	{"junit-attribute", KindJUnit, `<testsuite><testcase><failure message="`, "is 4 ", `"/></testcase></testsuite>`},
	{"junit-comment", KindJUnit, "<testsuite><testcase/><!--", "a-b ", "--></testsuite>"},
	{"sarif-message", KindSARIF, sarifHead + `{"message":{"text":"`, `a line\n`, `"}}]}]}`},
	{"sbom-string", KindSBOM, `{"bomFormat":"CycloneDX","license":"`, "text ", `"}`},
}

// manyTokens holds reports that consist of many small tokens.
var manyTokens = []bigReport{
	{
		"junit-cases", KindJUnit, "<testsuite>",
		`<testcase classname="cart" name="total"><failure message="is 4">at main.go:1</failure></testcase>`,
		"</testsuite>",
	},
	{
		"sarif-results", KindSARIF, sarifHead, `{"ruleId":"E","message":{"text":"unused"},"locations":[{"id":1}]},`,
		"{}]}]}",
	},
	{
		"sbom-components", KindSBOM, `{"bomFormat":"CycloneDX","components":[`,
		`{"type":"library","name":"shop","version":"1.0.0"},`, "{}]}",
	},
	{"go-profile", KindCoverage, "mode: set\n", "example.com/shop/cart/cart.go:3.30,5.27 2 1\n", ""},
}

// probe is an empty reader that calls its function when it is read.
type probe func()

func (p probe) Read([]byte) (int, error) {
	p()
	return 0, io.EOF
}

// read feeds about the given number of megabytes to a Reader, and calls between after each megabyte.
func (b bigReport) read(t testing.TB, megabytes int, between probe) {
	chunk := strings.Repeat(b.body, 1<<20/len(b.body))
	parts := []io.Reader{strings.NewReader(b.head)}
	for range megabytes {
		parts = append(parts, strings.NewReader(chunk), between)
	}
	parts = append(parts, strings.NewReader(b.tail))

	var reader Reader
	reader.Add(b.kind, b.name, io.MultiReader(parts...))
	if problems := reader.Summary().Unreadable; problems != nil {
		t.Error(problems)
	}
}

func TestHugeTokenIsNotHeld(t *testing.T) {
	for _, report := range oneToken {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		report.read(t, 8, func() {})
		runtime.ReadMemStats(&after)
		// The test itself allocates one megabyte, for the body.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2<<20 {
			t.Errorf("%s: reading 8 MiB allocates %d bytes", report.name, allocated)
		}
	}
}

func TestManyTokensAreNotHeld(t *testing.T) {
	for _, report := range manyTokens {
		var live []uint64
		report.read(t, 3, func() {
			runtime.GC()
			live = append(live, heap())
		})
		if live[2] > live[0]+256<<10 {
			t.Errorf("%s: the heap grows: %v", report.name, live)
		}
	}
}

// heap returns the bytes that objects take on the heap.
func heap() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// Benchmark100MB also reports the largest heap that it sees, including garbage.
func Benchmark100MB(b *testing.B) {
	for _, report := range append(oneToken, manyTokens...) {
		b.Run(report.name, func(b *testing.B) {
			runtime.GC()
			b.SetBytes(100 << 20)
			var peak uint64
			for b.Loop() {
				report.read(b, 100, func() { peak = max(peak, heap()) })
			}
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// watchTasks is JavaScript that records the longest time for which the page has kept a timer waiting, and the most
// elements that the page has had.
const watchTasks = `
	window.longest = 0; window.most = 0;
	let last = performance.now();
	setInterval(() => { longest = Math.max(longest, performance.now() - last); last = performance.now(); }, 4);
	setInterval(() => { most = Math.max(most, document.getElementsByTagName("*").length); }, 100);`

// painted is a JavaScript promise that resolves after the next frame, to the seconds since the page was requested.
const painted = `new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => ` +
	`resolve(performance.now() / 1000))))`

// BenchmarkLargeLog follows a job that prints 100 MB in a million coloured lines, and then opens, scrolls and
// searches its log.
func BenchmarkLargeLog(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	fleet := newFleet(b)
	fleet.startAgent(newMachine(b), "one")
	tab := newBrowser(b, fleet.url)
	_, err := chromedp.Call(tab.ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
		Source: watchTasks,
	})
	must(b, err)
	tab.open("/")
	tab.signIn(fleet.admin("token", "create", "--project", "shop"))
	longest := func() seconds { return evaluate[seconds](tab, "longest / 1000") }

	fleet.writePipeline(fmt.Sprintf(`  a:
    run: |
      for i in $(seq 20); do { yes "$(printf '\033[32mok\033[0m %s')" || true; } | head -n 50000; sleep 0.5; done
      echo the end
`, strings.Repeat("word ", 17)+"xy"))
	run := fleet.start("run", "--json")
	address := api.JobPage(run.runID(), "a")
	tab.open(address)
	tab.waitUntil(`document.querySelector(".lines")?.lastChild?.textContent.includes("the end")`)
	result := plainRow("The tab's longest task while it follows a log to 100 MB", longest())
	result.other = "the most elements: " + thousands(evaluate[int](tab, "most"))
	result.print()
	run.exits(0)

	var opened, tasks []seconds
	for range 11 {
		tab.open("/runs")
		tab.open(address)
		opened = append(opened, evaluate[seconds](tab, painted))
		tasks = append(tasks, longest())
		tab.expect(`document.querySelector(".lines").lastChild.textContent === "1000001the end"`)
	}
	result = underLimit("The page of a 100 MB log, until it is painted in Chromium, at the first time", opened[0], 1)
	result.other = "the median: " + percentile(opened, 50).String()
	result.print()
	for range 30 {
		first := evaluate[string](tab,
			`document.querySelector(".window").scrollTop = -1e9, document.querySelector(".lines").firstChild.id`)
		tab.waitUntil(`document.querySelector(".lines").firstChild.id !== %q`, first)
	}
	result = plainRow("The tab's longest task in opening that log and scrolling back 30 times",
		max(slices.Max(tasks), longest()))
	result.other = "the most elements: " + thousands(evaluate[int](tab, "most"))
	result.print()
	tab.open(address + "&q=the+end")
	plainRow("A search for its last line", evaluate[seconds](tab, painted)).print()
	tab.shows("#found mark", "the end")
}

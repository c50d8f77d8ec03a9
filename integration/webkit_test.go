package integration

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// browser is a tab of Chromium on a server's pages. Its test fails if anything reaches the console, or if a request
// goes to another server.
type browser struct {
	t   testing.TB
	ctx context.Context
	url string

	mu       sync.Mutex
	problems []string
	requests []string
}

// newBrowser starts Chromium for the server at url. It has opened no page yet.
func newBrowser(t testing.TB, url string) *browser {
	t.Helper()
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(program(t, "chromium", "chromium-browser", "google-chrome")), chromedp.WindowSize(1280, 900),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	// The test's own context ends before its clean-up, which closes the browser in good order.
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(ctx)
	b := &browser{t: t, ctx: ctx, url: url}
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		stop()
		stopAllocator()
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, complaint := range b.problems {
			t.Errorf("the browser: %s", complaint)
		}
	})
	must(t, chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *log.EventEntryAdded:
			// The log also reports what a content security policy has refused.
			if e.Entry.Level == "error" || e.Entry.Level == "warning" {
				b.problems = append(b.problems, e.Entry.Text+" at "+e.Entry.URL)
			}
		case *runtime.EventExceptionThrown:
			b.problems = append(b.problems, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
		case *runtime.EventConsoleAPICalled, *page.EventJavascriptDialogOpening:
			b.problems = append(b.problems, fmt.Sprintf("a script has caused %+v", e))
		case *network.EventRequestWillBeSent:
			// The browser draws some of its controls from data URLs.
			b.requests = append(b.requests, e.Request.URL)
			if !strings.HasPrefix(e.Request.URL, url+"/") && !strings.HasPrefix(e.Request.URL, "data:") {
				b.problems = append(b.problems, "a request has gone to "+e.Request.URL)
			}
		}
	}))
	return b
}

// requestsWith counts how often the text occurs in the URLs that the tab has requested.
func (b *browser) requestsWith(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(strings.Join(b.requests, "\n"), text)
}

// do performs actions that stay on the page.
func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, hangTimeout)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

// load performs actions that lead to another page, and waits until that page has loaded.
func (b *browser) load(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, hangTimeout)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, steps...)
	must(b.t, err)
}

// open goes to a path on the server.
func (b *browser) open(path string) {
	b.t.Helper()
	b.load(chromedp.Navigate(b.url + path))
}

// click waits for a link or a button, clicks it with the mouse, and waits for the next page.
func (b *browser) click(selector string) {
	b.t.Helper()
	b.shows(selector, "")
	b.load(chromedp.Click(chromedp.CSS(selector)))
}

// fill types the text into a field.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// signIn submits the sign-in form, which must be open.
func (b *browser) signIn(token string) {
	b.t.Helper()
	b.fill("[name=token]", token)
	b.click("main button")
}

// evaluate returns the value of a JavaScript expression, given as for fmt.Sprintf. If the value is a promise,
// evaluate waits for it.
func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, hangTimeout)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	must(b.t, err)
	return value
}

// waitUntil waits until a JavaScript expression is true, without loading the page again.
func (b *browser) waitUntil(format string, args ...any) {
	b.t.Helper()
	eventually(b.t, func() error {
		if evaluate[bool](b, "Boolean("+format+")", args...) {
			return nil
		}
		time.Sleep(25 * time.Millisecond)
		return fmt.Errorf("%s is false on %s", fmt.Sprintf(format, args...),
			evaluate[string](b, `location.href + ":\n" + document.body.innerText.slice(0, 4000)`))
	})
}

// expect fails the test unless a JavaScript expression is true at once.
func (b *browser) expect(format string, args ...any) {
	b.t.Helper()
	if !evaluate[bool](b, "Boolean("+format+")", args...) {
		b.t.Errorf("%s is false on %s", fmt.Sprintf(format, args...), evaluate[string](b, "location.href"))
	}
}

// shows waits for an element that matches the selector and has the text.
func (b *browser) shows(selector, text string) {
	b.t.Helper()
	b.waitUntil("[...document.querySelectorAll(%q)].some((e) => e.textContent.includes(%q))", selector, text)
}

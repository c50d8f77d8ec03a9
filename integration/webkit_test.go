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

// browser is a tab of Chromium on a server's page. Its test fails if anything reaches the console, or a request leaves the server.
type browser struct {
	t   testing.TB
	ctx context.Context
	url string

	mu         sync.Mutex
	complaints []string
	requests   []string
}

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
		for _, complaint := range b.complaints {
			t.Errorf("the browser: %s", complaint)
		}
	})
	must(t, chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *log.EventEntryAdded:
			// That includes what a content security policy has refused.
			if e.Entry.Level == "error" || e.Entry.Level == "warning" {
				b.complaints = append(b.complaints, e.Entry.Text+" at "+e.Entry.URL)
			}
		case *runtime.EventExceptionThrown:
			b.complaints = append(b.complaints, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
		case *runtime.EventConsoleAPICalled, *page.EventJavascriptDialogOpening:
			b.complaints = append(b.complaints, fmt.Sprintf("a script has caused %+v", e))
		case *network.EventRequestWillBeSent:
			// The browser draws some of its controls from data URLs.
			b.requests = append(b.requests, e.Request.URL)
			if !strings.HasPrefix(e.Request.URL, url+"/") && !strings.HasPrefix(e.Request.URL, "data:") {
				b.complaints = append(b.complaints, "a request has gone to "+e.Request.URL)
			}
		}
	}))
	return b
}

func (b *browser) requestsWith(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(strings.Join(b.requests, "\n"), text)
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

// load does what leads to another page, and waits for that.
func (b *browser) load(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, steps...)
	must(b.t, err)
}

func (b *browser) open(path string) {
	b.t.Helper()
	b.load(chromedp.Navigate(b.url + path))
}

// press clicks a link or a button with the mouse, once it is there.
func (b *browser) press(selector string) {
	b.t.Helper()
	b.shows(selector, "")
	b.load(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.fill("[name=token]", token)
	b.press("main button")
}

// evaluate waits for a promise.
func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
	must(b.t, err)
	return value
}

// until waits for an expression to be true, without loading the page again.
func (b *browser) until(format string, args ...any) {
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

func (b *browser) holds(format string, args ...any) {
	b.t.Helper()
	if !evaluate[bool](b, "Boolean("+format+")", args...) {
		b.t.Errorf("%s is false on %s", fmt.Sprintf(format, args...), evaluate[string](b, "location.href"))
	}
}

// shows waits for an element that has the text.
func (b *browser) shows(selector, text string) {
	b.t.Helper()
	b.until("[...document.querySelectorAll(%q)].some((e) => e.textContent.includes(%q))", selector, text)
}

package integration

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

// hostile would leave an element, and run a script, if it were taken for HTML. It is fit for the name of a branch, and of a file.
const hostile = `"'><hostile><svg><animate,onbegin=alert(1)>`

// webPipeline's test waits for files in the folder $GATE, and fails until one says otherwise.
const webPipeline = `name: shop
on: {schedule: [{name: rarely, cron: "0 0 29 2 *"}]}
params:
  release: {default: "1"}
defaults: {image: host}
env: {GATE: %[1]q, HOSTILE: %[2]q}
jobs:
  build:
    matrix: {KIND: [%[2]q]}
    env: {RELEASE: "${{ params.release }}"}
    run: mkdir dist; echo "<script>alert($RELEASE)</script>" > "dist/$HOSTILE.html"
    artifacts: dist
  test:
    needs: build
    reports: {junit: report.xml}
    steps:
      - name: %[2]q
        run: |
          await() { until [ -e "$GATE/$1" ]; do sleep 0.05; done; }
          printf '\033[31mred\033[0m %%s\n\033]8;;javascript:alert(1)\alink\033]8;;\a \377\n10%%%%' "$HOSTILE"
          await more
          printf '\rdone\n'; seq 5 5000
          await most
          seq 5001 5100
          await end
          echo "<testsuite><testcase name='%[3]s'><failure message='%[3]s'/></testcase></testsuite>" > report.xml
          test -e "$GATE/pass"
  deploy: {needs: [build, test], environment: production, run: cat dist/*}
  stage: {needs: [build], environment: staging, manual: true, run: cat dist/*}
  idle: {manual: true, run: sleep 600}
`

// webSite is a browser on a server with an agent, and a connected repository.
type webSite struct {
	*browser
	fleet *fleet
	gate  string
}

func newWebSite(t *testing.T) webSite {
	f := newFleet(t)
	gate := t.TempDir()
	f.startAgent(newMachine(t), "one", "--allow-host-jobs", "--capability", "gpu")
	f.write("ingot.yml", fmt.Sprintf(webPipeline, gate, hostile, html.EscapeString(hostile)))
	for _, args := range [][]string{{"init", "-b", hostile}, {"add", "."}, {"commit", "-m", "title " + hostile}} {
		git := exec.Command("git", args...)
		git.Dir = f.project
		git.Env = f.env
		launch(t, git).exits(0)
	}
	f.admin("repo", "connect", f.project, "--forge", "git", "--project", "shop")
	f.admin("environment", "set", "production", "--project", "shop", "--approver", "token:maintainer")
	f.admin("environment", "set", "staging", "--project", "shop")
	return webSite{newBrowser(t, f.url), f, gate}
}

func (s webSite) allow(names ...string) {
	for _, name := range names {
		must(s.t, os.WriteFile(filepath.Join(s.gate, name), nil, 0o644))
	}
}

func (s webSite) showsAsText(selectors ...string) {
	s.t.Helper()
	for _, selector := range selectors {
		s.shows(selector, hostile)
	}
	s.holds(`!document.querySelector("hostile, animate, main script, [href^=javascript]")`)
}

func (s webSite) run() string {
	return strings.Split(evaluate[string](s.browser, "location.pathname"), "/")[2]
}

// start fills in the form for a run.
func (s webSite) start(release string) string {
	s.t.Helper()
	s.open("/runs?project=shop")
	s.press("#start")
	s.showsAsText(".inset strong", ".ref", ".choices")
	s.holds(`document.querySelector("[name='param.release']").value = %q`, release)
	s.press("#confirm")
	return s.run()
}

func (s webSite) approve() {
	s.t.Helper()
	s.shows("#status", "Needs approval")
	s.fill("[name=comment]", hostile)
	s.press(".approval button")
	s.shows("#status", "Passed")
}

// send makes a request as a browser would, with the session of a token.
func (s webSite) send(token, path string, form url.Values, header ...string) (http.Response, string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+path,
		strings.NewReader(form.Encode()))
	must(s.t, err)
	if form != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if token != "" {
		signedIn, _ := s.send("", "/sign-in", url.Values{"token": {token}})
		request.AddCookie(signedIn.Cookies()[0])
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(s.t, err)
	return *response, string(body)
}

// TestWebPage takes one browser through a release. Each part builds on those before it.
func TestWebPage(t *testing.T) {
	t.Parallel()
	s := newWebSite(t)
	maintainer := s.fleet.admin("token", "create", "--project", "shop", "--name", "maintainer")

	s.open("/runs?project=shop")
	s.signIn(maintainer)
	s.shows("#runs", "No run yet")
	s.holds(`location.search === "?project=shop" && document.cookie === ""`)

	failed := s.start("1")
	s.showsAsText("h1", ".ref", ".box", ".timeline-rows a")
	s.press("#box-test a")
	followLog(s)
	s.shows("#status", "Failed")
	s.showsAsText("#tests strong", "#tests code", "summary")
	s.holds(`document.querySelector("main > section").id === "tests"`)
	s.until(`!document.querySelector("main").dataset.live`)
	findLines(s)

	s.allow("pass")
	s.press("#rerun button")
	s.shows("#status", "Needs approval")
	first := s.run()
	refuseStrangers(s, maintainer, failed, first)
	s.approve()
	s.press("#box-deploy a")
	s.shows("#admission", "Approved by token:maintainer")
	s.showsAsText("#admission .rows", "#admission .deliverables")
	s.shows(".lines", "<script>alert(1)</script>")
	downloadArtifact(s, maintainer, first)

	s.start("2")
	s.approve()
	rollBackAndPromote(s)
	cancelManualJob(s, first)
	fitPhone(s, failed)

	s.press(".account button")
	s.open("/runs")
	s.shows("h1", "Sign in")
}

const (
	lastLine = `Number(document.querySelector(".lines").lastChild.firstChild.textContent)`
	pane     = `document.querySelector(".window")`
)

func followLog(s webSite) {
	s.shows(".lines .c1", "red")
	s.shows(".lines", "link \uFFFD")
	s.shows(".lines", "10%")
	s.showsAsText(".lines")

	// Neither typing nor a hidden tab is disturbed.
	s.fill("[name=q]", "typed")
	s.holds(`Object.defineProperty(document, "hidden", {value: true, configurable: true}) && document.dispatchEvent(new Event("visibilitychange"))`)
	s.allow("more")
	asked := s.requestsWith("/job?")
	time.Sleep(1500 * time.Millisecond)
	if s.requestsWith("/job?") > asked {
		s.t.Error("a hidden tab goes on asking")
	}
	s.holds(`delete document.hidden && document.dispatchEvent(new Event("visibilitychange"))`)
	s.until(lastLine + " === 4999")
	s.holds(`document.activeElement.value === "typed" && document.querySelector(".lines").children.length <= 1600`)

	// A reader who has scrolled up and selected a line keeps both.
	s.holds(`(%s.scrollTop -= 200, getSelection().selectAllChildren(document.querySelector("[id^=L4980-] span")), true)`, pane)
	const where = `document.querySelector("[id^=L4980-]").getBoundingClientRect().top - ` +
		pane + `.getBoundingClientRect().top`
	before := evaluate[float64](s.browser, where)
	s.allow("most")
	s.shows("summary", "5,099 lines")
	s.holds(`%s === %v && getSelection().toString() === "4981"`, where, before)
	s.holds(`(getSelection().empty(), true)`)
	s.until(lastLine + " === 5099")
	s.holds(`%s === %v`, where, before)
	s.allow("end")
}

func findLines(s webSite) {
	s.holds(`(%s.focus(), true)`, pane)
	s.do(chromedp.KeyEvent("/"))
	s.holds(`document.activeElement.name === "q" && !(document.activeElement.value = "")`)
	s.load(chromedp.KeyEvent(hostile + "\r"))
	s.showsAsText("#found mark")
	s.press("#found a")
	s.shows(".marked", "1red")
	s.shows("[id^=L3-]", "3done")
	// Scrolling brings later lines, and lets go of earlier ones.
	s.until(`(%s.scrollTop = 1e9, %s > 2000)`, pane, lastLine)
	s.holds(`[...document.querySelector(".lines").children].every((line, i, all) => all.length <= 1600 && line.firstChild.textContent - i == all[0].firstChild.textContent)`)

	scripts := func(disabled bool) {
		_, err := chromedp.Call(s.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{
			Value: disabled,
		})
		must(s.t, err)
	}
	scripts(true)
	s.press(".jumps [data-from='1']")
	s.press(".more")
	s.shows(".lines > :first-child", "401402")
	scripts(false)
}

func refuseStrangers(s webSite, maintainer, failed, waiting string) {
	reader := s.fleet.admin("token", "create", "--role", "read-only")
	for _, path := range []string{
		"/runs/" + waiting + "/approve?name=deploy", "/runs/" + waiting + "/cancel", "/runs/" + failed + "/rerun",
		"/start?project=shop",
	} {
		for _, c := range []struct {
			token, want string
			header      []string
		}{
			{maintainer, "another site", []string{"Sec-Fetch-Site", "same-site"}},
			{maintainer, "another site", []string{"Origin", "https://other.example.com"}},
			{reader, "not allowed", nil},
		} {
			if response, body := s.send(c.token, path, url.Values{}, c.header...); response.StatusCode != http.StatusForbidden || !strings.Contains(body, c.want) {
				s.t.Errorf("%s with %v got %s:\n%s", path, c.header, response.Status, body)
			}
		}
	}
	for _, path := range []string{
		"/", api.RunPage(failed), api.RunPage(waiting), api.JobPage(waiting, "deploy"), "/environments",
	} {
		if response, body := s.send(reader, path, nil); response.StatusCode != http.StatusOK || strings.Count(body,
			`method="post"`) != 1 || strings.Contains(body, "…</a>") || strings.Contains(body, "/start") {
			s.t.Errorf("%s offers a reader more than to sign out:\n%s", path, body)
		}
	}

	// What is said of an uploaded tree is its sender's word.
	client := s.fleet.client(maintainer)
	submission, err := servertest.Prepare(s.t.Context(), client, "shop", "  a: {manual: true, run: x}\n", "content")
	must(s.t, err)
	submission.Source.Branch = hostile
	accepted, err := api.Submit.Call(s.t.Context(), client, submission)
	must(s.t, err)
	s.open(api.RunPage(accepted.Run))
	s.showsAsText(".ref")
	s.shows(".chip", "not verified")
	s.open(api.RunPage(waiting))
}

func downloadArtifact(s webSite, token, run string) {
	s.open(api.RunPage(run))
	s.press("[id^=box-build] a")
	s.showsAsText("h1", "#artifacts a")
	s.shows("#provenance", "Signature verified")
	response, body := s.send(token,
		evaluate[string](s.browser, `document.querySelector(".files a").getAttribute("href")`), nil)
	if h := response.Header; body != "<script>alert(1)</script>\n" ||
		!strings.HasPrefix(h.Get("Content-Disposition"), "attachment;") ||
		h.Get("Content-Type") != "application/octet-stream" ||
		!strings.HasPrefix(h.Get("Content-Security-Policy"), "sandbox;") {
		s.t.Errorf("the download is %q, with %v", body, h)
	}
}

func rollBackAndPromote(s webSite) {
	s.open("/environments")
	s.showsAsText(".tile")
	s.press(".tile a[href*=production]")
	s.showsAsText("#current", "#history")
	s.press("#roll-back")
	s.showsAsText(".deliverables")
	s.press("#confirm")
	s.approve()
	s.press("#box-deploy a")
	s.shows(".lines", "alert(1)")

	s.open("/environment?project=shop&name=staging")
	s.press(".promote")
	// A form that is sent twice starts one run.
	twice := evaluate[[]string](s.browser, `Promise.all([1, 2].map(async () =>
		(await fetch(location, {method: "POST", body: new URLSearchParams(new FormData(document.querySelector("main form")))})).url))`)
	s.press("#confirm")
	if want := s.url + api.RunPage(s.run()); twice[0] != want || twice[1] != want {
		s.t.Errorf("one form has led to %v and %s", twice, want)
	}
	s.shows("#status", "Passed")
	s.press("#box-stage a")
	s.shows(".lines", "alert(1)")
}

func cancelManualJob(s webSite, run string) {
	s.open(api.RunPage(run))
	s.press("#timeline-idle button")
	s.shows("#box-idle .running", "")
	s.press("#cancel")
	s.press("#confirm")
	s.shows("#status", "Canceled")
}

func fitPhone(s webSite, failed string) {
	s.do(chromedp.EmulateViewport(375, 700))
	for path, text := range map[string]string{
		"/": "Cache hit rate",
		"/runs?status=failed&ref=" + url.QueryEscape(hostile): "title " + hostile,
		"/runs?event=tag":           "No run matches",
		"/agents":                   "gpu",
		api.RunPage(failed):         "critical path",
		api.JobPage(failed, "test"): "1 of 1 test failed",
		"/environment?project=shop&name=production": "Current",
	} {
		s.open(path)
		s.shows("main", text)
		s.showsAsText()
		s.holds(`document.documentElement.scrollWidth <= 375`)
	}
}

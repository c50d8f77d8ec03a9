package findings

import (
	"errors"
	"io"
	"slices"

	"github.com/ingot-ci/ingot/internal/evidence/findings/jsonscan"
)

// Section numbers are those of the OASIS standard SARIF 2.1.0.

func (l *Levels) read(content io.Reader) error {
	text, head, err := decode(content)
	if err != nil {
		return err
	}
	if !startsWith(head, "{") {
		return errors.New("it is not SARIF, which is a JSON object")
	}
	s := jsonscan.New(text)
	version := ""
	runs := 0
	s.Object(func(key string) {
		switch {
		case key == "version" && s.Peek() == '"':
			version = s.Text()
			if version != "2.1.0" {
				s.Failf("its version is %.24q, and only SARIF 2.1.0 is read", version)
			}
		case key == "runs":
			s.Array(func(int) {
				runs++
				(&run{Scanner: s, levels: l}).read()
			})
		}
	})
	switch err := s.Close(); {
	case err != nil:
		return err
	case version == "":
		return errors.New(`it is not SARIF: it lacks "version": "2.1.0"`)
	case runs == 0:
		return errors.New(`"runs" is absent, null or empty, so no tool ran`)
	}
	return nil
}

func (l *Levels) add(level level, n int) {
	switch level {
	case levelError:
		l.Errors += n
	case levelWarning:
		l.Warnings += n
	case levelNote:
		l.Notes += n
	}
}

// run is the state of reading one run. Its members come in any order, so
// what depends on a rule waits in a catalog until the run ends.
type run struct {
	*jsonscan.Scanner
	levels         *Levels
	rules, notices catalog
	components     components
	invocations    int
	retained       int
}

const failedNotice = "the tool reports an error of its own, so its results may be incomplete"

func (r *run) read() {
	var hasTool, hasResults bool
	r.Object(func(key string) {
		switch key {
		case "tool":
			hasTool = r.tool()
		case "invocations":
			r.Array(r.invocation)
		case "results":
			hasResults = r.Array(func(int) { r.result() })
		case "externalPropertyFileReferences":
			r.Object(r.external)
		}
	})
	if !hasResults {
		r.Failf(`a run's "results" is absent or null, so its tool did not run`) // §3.14.23
	}
	if !hasTool {
		r.Failf("a run names no tool")
	}
	r.settle(&r.rules, r.levels)
	var notices Levels
	r.settle(&r.notices, &notices)
	if notices.Errors > 0 {
		r.Failf(failedNotice)
	}
}

// external refuses a run that has part of what decides the counts elsewhere (§3.15).
func (r *run) external(key string) {
	refuse := func(int) { r.Failf("a run keeps its %s in another file", key) }
	switch key {
	case "results", "invocations", "extensions":
		r.Array(refuse)
	case "driver":
		r.Object(func(string) { refuse(0) })
	}
}

func (r *run) invocation(index int) {
	r.invocations++
	r.Object(func(key string) {
		switch key {
		case "executionSuccessful":
			if r.False() {
				r.Failf("the tool failed: executionSuccessful is false")
			}
		case "ruleConfigurationOverrides":
			r.Array(func(int) { r.override(&r.rules, index) })
		case "notificationConfigurationOverrides":
			r.Array(func(int) { r.override(&r.notices, index) })
		case "toolExecutionNotifications", "toolConfigurationNotifications":
			r.Array(func(int) { r.notice(index) })
		}
	})
}

// notice reads a notification. One that is an error fails the run (§3.20.21).
func (r *run) notice(invocation int) {
	u := use{noReference, invocation}
	stated := levelUnset
	r.Object(func(key string) {
		switch key {
		case "level":
			stated = r.level()
		case "descriptor":
			r.reference(&u.reference)
		}
	})
	switch stated {
	case levelError:
		r.Failf(failedNotice)
	case levelUnset:
		r.postpone(&r.notices, u)
	}
}

var resultKinds = []string{"", "fail", "pass", "open", "informational", "notApplicable", "review"}

// result counts a result (§3.27.10). Suppressions are ignored: whether in the
// source or in a file beside it, they are the word of the code under test.
func (r *run) result() {
	u := use{noReference, -1}
	stated := levelUnset
	kind := ""
	gone := false
	found := r.Object(func(key string) {
		switch key {
		case "level":
			stated = r.level()
		case "kind":
			kind = r.Text()
			if !slices.Contains(resultKinds, kind) {
				r.Failf("%.24q is not a kind of result", kind)
			}
		case "ruleId":
			u.setID(r.Text())
		case "ruleIndex":
			u.setIndex(r.Index())
		case "rule":
			r.reference(&u.reference)
		case "provenance":
			r.Member("invocationIndex", func() { u.invocation = r.Index() })
		case "baselineState":
			gone = r.Text() == "absent" // Only an earlier run found it (§3.27.24).
		}
	})
	switch {
	case !found:
		r.Failf("a result is null")
	case gone:
	case stated != levelUnset:
		// Only "fail" may have a level, but a tool that states one is believed.
		r.levels.add(stated, 1)
	case kind == "" || kind == "fail":
		r.postpone(&r.rules, u)
	}
}

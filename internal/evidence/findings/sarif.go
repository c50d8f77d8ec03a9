package findings

import (
	"errors"
	"io"
	"slices"

	"github.com/ingot-ci/ingot/internal/evidence/findings/jsonscan"
)

// Section numbers refer to the OASIS standard SARIF 2.1.0.

// readSARIF adds the results in a SARIF log to levels.
func readSARIF(content io.Reader, levels *Levels) error {
	text, head, err := decodeText(content)
	if err != nil {
		return err
	}
	if !startsWith(head, "{") {
		return errors.New("it is not SARIF, which is a JSON object")
	}

	scanner := jsonscan.New(text)
	version := ""
	runs := 0
	scanner.Object(func(key string) {
		switch {
		case key == "version" && scanner.Peek() == '"':
			version = scanner.Text()
			if version != "2.1.0" {
				scanner.Failf("its version is %.24q, and only SARIF 2.1.0 is read", version)
			}
		case key == "runs":
			scanner.Array(func(int) {
				runs++
				run := sarifRun{Scanner: scanner, levels: levels}
				run.read()
			})
		}
	})

	if err := scanner.Close(); err != nil {
		return err
	}
	if version == "" {
		return errors.New(`it is not SARIF: it lacks "version": "2.1.0"`)
	}
	if runs == 0 {
		return errors.New(`"runs" is absent, null or empty, so no tool ran`)
	}
	return nil
}

func (l *Levels) add(level level, count int) {
	switch level {
	case levelError:
		l.Errors += count
	case levelWarning:
		l.Warnings += count
	case levelNote:
		l.Notes += count
	}
}

// sarifRun reads one run of an analysis tool. Its scanner keeps the first error.
//
// A result may leave its level to its rule, and the members of a run come in any order. So such a result waits in a
// catalog, and is counted when the run ends. Notifications, which are the tool's messages about itself, work alike.
type sarifRun struct {
	*jsonscan.Scanner
	levels        *Levels
	rules         catalog
	notifications catalog
	// components holds the tool's components by their GUIDs.
	components  map[string]component
	invocations int
	// retainedBytes estimates the memory that the catalogs and components take.
	retainedBytes int
}

const toolErrorMessage = "the tool reports an error of its own, so its results may be incomplete"

func (r *sarifRun) read() {
	var hasTool, hasResults bool
	r.Object(func(key string) {
		switch key {
		case "tool":
			hasTool = r.readTool()
		case "invocations":
			r.Array(r.readInvocation)
		case "results":
			hasResults = r.Array(func(int) { r.readResult() })
		case "externalPropertyFileReferences":
			r.Object(r.refuseExternalProperty)
		}
	})
	if !hasResults {
		r.Failf(`a run's "results" is absent or null, so its tool did not run`) // §3.14.23
	}
	if !hasTool {
		r.Failf("a run names no tool")
	}

	r.countPending(&r.rules, r.levels)
	var notificationLevels Levels
	r.countPending(&r.notifications, &notificationLevels)
	if notificationLevels.Errors > 0 {
		r.Failf(toolErrorMessage)
	}
}

// refuseExternalProperty fails if the run keeps a property that affects the counts in another file (§3.15).
func (r *sarifRun) refuseExternalProperty(property string) {
	refuse := func() { r.Failf("a run keeps its %s in another file", property) }
	switch property {
	case "results", "invocations", "extensions":
		r.Array(func(int) { refuse() })
	case "driver":
		r.Object(func(string) { refuse() })
	}
}

func (r *sarifRun) readInvocation(index int) {
	r.invocations++
	r.Object(func(key string) {
		switch key {
		case "executionSuccessful":
			if r.IsFalse() {
				r.Failf("the tool failed: executionSuccessful is false")
			}
		case "ruleConfigurationOverrides":
			r.Array(func(int) { r.readOverride(&r.rules, index) })
		case "notificationConfigurationOverrides":
			r.Array(func(int) { r.readOverride(&r.notifications, index) })
		case "toolExecutionNotifications", "toolConfigurationNotifications":
			r.Array(func(int) { r.readNotification(index) })
		}
	})
}

// readNotification reads a notification. A notification of the level error means that the run has failed (§3.20.21).
func (r *sarifRun) readNotification(invocation int) {
	usage := descriptorUsage{reference: noReference, invocation: invocation}
	statedLevel := levelUnset
	r.Object(func(key string) {
		switch key {
		case "level":
			statedLevel = r.readLevel()
		case "descriptor":
			r.readReference(&usage.reference)
		}
	})
	switch statedLevel {
	case levelError:
		r.Failf(toolErrorMessage)
	case levelUnset:
		r.addPending(&r.notifications, usage)
	}
}

var resultKinds = []string{"", "fail", "pass", "open", "informational", "notApplicable", "review"}

// readResult reads and counts a result (§3.27.10). It ignores suppressions: whether they are in the source or in a
// file beside it, the code under test controls them.
func (r *sarifRun) readResult() {
	usage := descriptorUsage{reference: noReference, invocation: -1}
	statedLevel := levelUnset
	kind := ""
	onlyInBaseline := false
	isObject := r.Object(func(key string) {
		switch key {
		case "level":
			statedLevel = r.readLevel()
		case "kind":
			kind = r.Text()
			if !slices.Contains(resultKinds, kind) {
				r.Failf("%.24q is not a kind of result", kind)
			}
		case "ruleId":
			usage.setID(r.Text())
		case "ruleIndex":
			usage.setIndex(r.Index())
		case "rule":
			r.readReference(&usage.reference)
		case "provenance":
			r.Member("invocationIndex", func() { usage.invocation = r.Index() })
		case "baselineState":
			onlyInBaseline = r.Text() == "absent"
		}
	})

	switch {
	case !isObject:
		r.Failf("a result is null")
	case onlyInBaseline:
		// Only an earlier run of the tool has found this result (§3.27.24).
	case statedLevel != levelUnset:
		// The standard gives a level only to the kind "fail", but a stated level counts for any kind.
		r.levels.add(statedLevel, 1)
	case kind == "" || kind == "fail":
		r.addPending(&r.rules, usage)
	}
}

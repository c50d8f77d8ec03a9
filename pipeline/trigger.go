package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/robfig/cron/v3"
)

// Triggers says which events start a run on a server. An event whose Trigger is nil starts none.
type Triggers struct {
	Push, Tag, PullRequest *Trigger
	Schedules              []Schedule
}

// Trigger narrows one kind of event. A list that is empty allows everything.
type Trigger struct {
	// Branches and Tags select the branch or tag of the event. For a pull request, Branches selects its target.
	Branches, Tags Names
	// Paths holds clean globs. At least one file that they select must have changed.
	Paths []string
	// CancelSuperseded is true if a newer run cancels an older one.
	CancelSuperseded bool
}

// Schedule starts runs of the default branch at the times that Cron gives.
type Schedule struct{ Name, Cron string }

// Names holds globs of branch or tag names. A glob that starts with "!" excludes names.
type Names []string

// Match reports whether the globs select a name. The last glob that matches decides. If none matches, the name is
// selected only if the list starts with an exclusion.
func (n Names) Match(name string) bool {
	for _, glob := range slices.Backward(n) {
		pattern, excludes := strings.CutPrefix(glob, "!")
		if MatchGlob(pattern, name) {
			return !excludes
		}
	}
	return len(n) > 0 && strings.HasPrefix(n[0], "!")
}

// Check returns an error if a glob is malformed, or too costly to match.
func (n Names) Check() error {
	for _, glob := range n {
		pattern := strings.TrimPrefix(glob, "!")
		if pattern == "" || !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("%q is not a valid glob", glob)
		}
		if hasTooManyAlternatives(glob) {
			return fmt.Errorf("%q has more than %d alternatives", shorten(glob), maxAlternatives)
		}
	}
	return nil
}

// allow is like Match, except that an empty list allows every name.
func (n Names) allow(name string) bool { return len(n) == 0 || n.Match(name) }

// For returns the Trigger under which an event starts a run, or nil. The event is push, tag or pull_request, and name
// is its branch or tag. The caller must still check the Trigger's Paths.
func (t Triggers) For(event, name string) *Trigger {
	switch event {
	case "push":
		// A push trigger that lists tags and no branches is for tags alone.
		isForTagsAlone := t.Push != nil && len(t.Push.Tags) > 0 && len(t.Push.Branches) == 0
		if t.Push != nil && !isForTagsAlone && t.Push.Branches.allow(name) {
			return t.Push
		}
	case "tag":
		if t.Tag != nil && t.Tag.Tags.allow(name) {
			return t.Tag
		}
		if t.Push != nil && t.Push.Tags.Match(name) {
			return t.Push
		}
	case "pull_request":
		if t.PullRequest != nil && t.PullRequest.Branches.allow(name) {
			return t.PullRequest
		}
	}
	return nil
}

// gitEvents are the events that have a Trigger. `on` may name them without any settings.
var gitEvents = []string{"push", "tag", "pull_request"}

// set stores the Trigger of one of gitEvents, and ignores any other event.
func (t *Triggers) set(event string, trigger *Trigger) {
	switch event {
	case "push":
		t.Push = trigger
	case "tag":
		t.Tag = trigger
	case "pull_request":
		t.PullRequest = trigger
	}
}

// eventKeys lists the keys of the top-level `on`.
var eventKeys = keyTable[Triggers]{what: "on", keys: []keyEntry[Triggers]{
	gitEventKey("push"),
	gitEventKey("tag", "branches"),
	gitEventKey("pull_request", "tags"),
	{
		name:   "schedule",
		schema: oneOrMore(schemaRef("schedule")),
		doc:    "Runs at fixed times.",
		decode: func(d *decoder, value *node, triggers *Triggers) {
			triggers.Schedules = d.decodeSchedules(value)
		},
	},
}}

// gitEventKey returns the entry for one of gitEvents. It warns of those triggerKeys that have no effect on the event.
func gitEventKey(event string, keysWithoutEffect ...string) keyEntry[Triggers] {
	return keyEntry[Triggers]{
		name:   event,
		schema: schemaRef("trigger"),
		doc:    "Runs for this event.",
		decode: func(d *decoder, value *node, triggers *Triggers) {
			trigger := &Trigger{}
			triggerKeys.decode(d, value, trigger)
			triggers.set(event, trigger)
			for _, key := range keysWithoutEffect {
				if ignored := value.get(key); ignored != nil {
					d.warn(ignored.pos, fmt.Sprintf("%s has no effect on the event %s", key, event), "remove it")
				}
			}
		},
	}
}

// triggerKeys lists the keys below one of gitEvents.
var triggerKeys = keyTable[Trigger]{what: "a trigger", keys: []keyEntry[Trigger]{
	{
		name:   "branches",
		schema: scalarListSchema,
		doc:    "Globs of branch names.",
		decode: func(d *decoder, value *node, trigger *Trigger) {
			trigger.Branches = d.decodeNameGlobs(value)
		},
	},
	{
		name:   "tags",
		schema: scalarListSchema,
		doc:    "Globs of tag names.",
		decode: func(d *decoder, value *node, trigger *Trigger) {
			trigger.Tags = d.decodeNameGlobs(value)
		},
	},
	{
		name:   "paths",
		schema: scalarListSchema,
		doc:    "Globs of the files of which one must have changed.",
		decode: func(d *decoder, value *node, trigger *Trigger) {
			for _, glob := range d.decodeGlobs(value, "paths") {
				trigger.Paths = append(trigger.Paths, glob.Value)
			}
		},
	},
	{
		name:   "cancel-superseded",
		schema: booleanSchema,
		doc:    "Whether a newer run cancels an older one.",
		decode: func(d *decoder, value *node, trigger *Trigger) {
			trigger.CancelSuperseded = d.decodeBool(value, "cancel-superseded")
		},
	},
}}

// scheduleKeys lists the keys of an item of `schedule`.
var scheduleKeys = keyTable[Schedule]{what: "a schedule", keys: []keyEntry[Schedule]{
	{
		name:   "name",
		schema: scalarSchema,
		doc:    "What event.schedule holds.",
		decode: func(d *decoder, value *node, schedule *Schedule) {
			schedule.Name, _ = d.decodeNonBlank(value, "a schedule's name")
		},
	},
	{
		name:   "cron",
		schema: scalarSchema,
		doc:    "Minute, hour, day, month and weekday.",
		decode: func(d *decoder, value *node, schedule *Schedule) {
			schedule.Cron = d.decodeCron(value)
		},
	},
}}

// decodeTriggers reads the top-level `on`. The value is nil if there is no such key, and then all gitEvents start runs.
func (d *decoder) decodeTriggers(value *node) Triggers {
	if value == nil {
		return Triggers{Push: &Trigger{}, Tag: &Trigger{}, PullRequest: &Trigger{}}
	}
	restore := d.restrict("on", loadPass)
	defer restore()

	var triggers Triggers
	if value.kind != mapNode {
		for _, item := range value.asList() {
			triggers.set(d.decodeChoice(item, "an event", gitEvents...), &Trigger{})
		}
		return triggers
	}

	// `push:` with nothing after it asks for the event, although a null removes a key anywhere else.
	for _, pair := range value.pairs {
		triggers.set(pair.key.text, &Trigger{})
	}
	eventKeys.decode(d, value, &triggers)
	return triggers
}

func (d *decoder) decodeNameGlobs(value *node) Names {
	var names Names
	for _, glob := range d.decodeNonBlankList(value, "a glob") {
		if err := (Names{glob.Value}).Check(); err != nil {
			d.fail(glob.Pos, err.Error(), "")
			continue
		}
		names = append(names, glob.Value)
	}
	return names
}

func (d *decoder) decodeSchedules(value *node) []Schedule {
	var schedules []Schedule
	for _, item := range value.asList() {
		var schedule Schedule
		scheduleKeys.decode(d, item, &schedule)
		if item.kind != mapNode {
			continue
		}

		name := item.get("name")
		hasSameName := func(other Schedule) bool { return other.Name == schedule.Name }
		switch {
		case name == nil || item.get("cron") == nil:
			d.fail(item.pos, "a schedule needs a name and a cron", `write {name: nightly, cron: "0 3 * * *"}`)
		case slices.ContainsFunc(schedules, hasSameName):
			d.fail(name.pos, fmt.Sprintf("two schedules are called %q", name.text), "")
		default:
			schedules = append(schedules, schedule)
		}
	}
	return schedules
}

func (d *decoder) decodeCron(value *node) string {
	text, ok := d.decodeNonBlank(value, "cron")
	if !ok {
		return ""
	}

	// The library would crash on a time zone with nothing after it.
	padded := text
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
		padded += " "
	}
	if _, err := cron.ParseStandard(padded); err != nil {
		d.fail(value.pos, "invalid cron: "+err.Error(), `write minute, hour, day, month and weekday, as in "0 3 * * *"`)
	}
	return text
}

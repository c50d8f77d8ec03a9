package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/robfig/cron/v3"
)

// Triggers says what starts a run on a server. An event whose Trigger is nil starts none.
type Triggers struct {
	Push, Tag, PullRequest *Trigger
	Schedules              []Schedule
}

// Trigger narrows one kind of event. A list that is empty allows all.
type Trigger struct {
	// Branches holds for a pull request those that it may be for.
	Branches, Tags Names
	// Paths holds clean globs, of whose files one must have changed.
	Paths            []string
	CancelSuperseded bool
}

// Schedule starts runs of the default branch.
type Schedule struct{ Name, Cron string }

// Names holds globs of branch or tag names.
type Names []string

// Match goes by the last glob that matches. A list that starts with an exclusion starts from all names.
func (n Names) Match(name string) bool {
	for _, glob := range slices.Backward(n) {
		if pattern, excludes := strings.CutPrefix(glob, "!"); MatchGlob(pattern, name) {
			return !excludes
		}
	}
	return len(n) > 0 && strings.HasPrefix(n[0], "!")
}

// Check fails for a glob that is malformed.
func (n Names) Check() error {
	for _, glob := range n {
		if pattern := strings.TrimPrefix(glob, "!"); pattern == "" || !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("%q is not a valid glob", glob)
		}
		if hasTooManyAlternatives(glob) {
			return fmt.Errorf("%q has more than %d alternatives", label(glob), maxAlternatives)
		}
	}
	return nil
}

func (n Names) allow(name string) bool { return len(n) == 0 || n.Match(name) }

// For returns the Trigger that takes an event of a branch or a tag, or nil. Its Paths are still to be checked.
func (t Triggers) For(event, name string) *Trigger {
	push := t.Push
	switch {
	case event == "push" && push != nil && push.Branches.allow(name) && (len(push.Branches) > 0 || len(push.Tags) == 0):
		return push
	case event == "tag" && t.Tag != nil && t.Tag.Tags.allow(name):
		return t.Tag
	case event == "tag" && push != nil && push.Tags.Match(name):
		return push
	case event == "pull_request" && t.PullRequest != nil && t.PullRequest.Branches.allow(name):
		return t.PullRequest
	}
	return nil
}

var simpleEvents = []string{"push", "tag", "pull_request"}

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

var triggersShape = shape[Triggers]{name: "on", fields: []field[Triggers]{
	triggerField("push", ""), triggerField("tag", "branches"), triggerField("pull_request", "tags"),
	{"schedule", oneOrMore(named("schedule")), "Runs at fixed times.", func(d *decoder, n *node, t *Triggers) {
		for _, item := range list(n) {
			var schedule Schedule
			scheduleShape.decode(d, item, &schedule)
			switch name := item.get("name"); {
			case item.kind != mapNode:
			case name == nil || item.get("cron") == nil:
				d.fail(item.pos, "a schedule needs a name and a cron", `write {name: nightly, cron: "0 3 * * *"}`)
			case slices.ContainsFunc(t.Schedules, func(other Schedule) bool { return other.Name == schedule.Name }):
				d.fail(name.pos, fmt.Sprintf("two schedules are called %q", name.text), "")
			default:
				t.Schedules = append(t.Schedules, schedule)
			}
		}
	}},
}}

func triggerField(event, meaningless string) field[Triggers] {
	return field[Triggers]{event, named("trigger"), "Runs for this event.", func(d *decoder, n *node, t *Triggers) {
		trigger := &Trigger{}
		triggerShape.decode(d, n, trigger)
		t.set(event, trigger)
		if n.get(meaningless) != nil {
			d.warn(n.get(meaningless).pos, fmt.Sprintf("%s has no effect on the event %s", meaningless, event),
				"remove it")
		}
	}}
}

var triggerShape = shape[Trigger]{name: "a trigger", fields: []field[Trigger]{
	{
		"branches", texts, "Globs of branch names.",
		func(d *decoder, n *node, t *Trigger) { t.Branches = d.nameGlobs(n) },
	},
	{"tags", texts, "Globs of tag names.", func(d *decoder, n *node, t *Trigger) { t.Tags = d.nameGlobs(n) }},
	{"paths", texts, "Globs of the files of which one must have changed.", func(d *decoder, n *node, t *Trigger) {
		for _, glob := range d.globs(n, "paths") {
			t.Paths = append(t.Paths, glob.Value)
		}
	}},
	{"cancel-superseded", boolean, "Whether a newer run cancels an older one.", func(d *decoder, n *node, t *Trigger) {
		t.CancelSuperseded = d.boolean(n, "cancel-superseded")
	}},
}}

func (d *decoder) nameGlobs(n *node) (names Names) {
	for _, glob := range d.words(n, "a glob") {
		if err := (Names{glob.Value}).Check(); err != nil {
			d.fail(glob.Pos, err.Error(), "")
			continue
		}
		names = append(names, glob.Value)
	}
	return names
}

var scheduleShape = shape[Schedule]{name: "a schedule", fields: []field[Schedule]{
	{
		"name", scalar, "What event.schedule holds.",
		func(d *decoder, n *node, s *Schedule) { s.Name, _ = d.word(n, "a schedule's name") },
	},
	{"cron", scalar, "Minute, hour, day, month and weekday.", func(d *decoder, n *node, s *Schedule) {
		text, ok := d.word(n, "cron")
		// The library would crash on a time zone with nothing after it.
		s.Cron = text
		if ok && strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
			text += " "
		}
		if _, err := cron.ParseStandard(text); ok && err != nil {
			d.fail(n.pos, "invalid cron: "+err.Error(), `write minute, hour, day, month and weekday, as in "0 3 * * *"`)
		}
	}},
}}

// triggers takes nil for a pipeline without `on`.
func (d *decoder) triggers(n *node) (t Triggers) {
	if n == nil {
		return Triggers{Push: &Trigger{}, Tag: &Trigger{}, PullRequest: &Trigger{}}
	}
	defer d.restrict("on", readsPipeline)()
	if n.kind != mapNode {
		for _, item := range list(n) {
			t.set(d.choice(item, "an event", simpleEvents...), &Trigger{})
		}
		return t
	}
	// `push:` with nothing after it asks for the event, where any other null removes a key.
	for _, p := range n.pairs {
		t.set(p.key.text, &Trigger{})
	}
	triggersShape.decode(d, n, &t)
	return t
}

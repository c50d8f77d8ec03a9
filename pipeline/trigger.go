package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/robfig/cron/v3"
)

// What starts a run is a server's business, so `on` is only checked here.
type checked = struct{}

var simpleEvents = []string{"push", "tag", "pull_request"}

var triggersShape = shape[checked]{name: "on", fields: []field[checked]{
	triggerField("push"), triggerField("tag"), triggerField("pull_request"),
	{"schedule", oneOrMore(named("schedule")), "Runs at fixed times.", func(d *decoder, n *node, _ *checked) {
		var names []string
		for _, item := range list(n) {
			scheduleShape.decode(d, item, &checked{})
			switch name := item.get("name"); {
			case item.kind != mapNode:
			case name == nil || item.get("cron") == nil:
				d.fail(item.pos, "a schedule needs a name and a cron", `write {name: nightly, cron: "0 3 * * *"}`)
			case slices.Contains(names, name.text):
				d.fail(name.pos, fmt.Sprintf("two schedules are called %q", name.text), "")
			default:
				names = append(names, name.text)
			}
		}
	}},
}}

func triggerField(event string) field[checked] {
	return field[checked]{event, named("trigger"), "Runs for this event.", func(d *decoder, n *node, c *checked) { triggerShape.decode(d, n, c) }}
}

var triggerShape = shape[checked]{name: "a trigger", fields: []field[checked]{
	{"branches", texts, "Globs of branch names.", checkNameGlobs},
	{"tags", texts, "Globs of tag names.", checkNameGlobs},
	{"paths", texts, "Globs of the files of which one must have changed.", func(d *decoder, n *node, _ *checked) { d.globs(n, "paths") }},
	{"cancel-superseded", boolean, "Whether a newer run cancels an older one.", func(d *decoder, n *node, _ *checked) { d.boolean(n, "cancel-superseded") }},
}}

func checkNameGlobs(d *decoder, n *node, _ *checked) {
	for _, glob := range d.words(n, "a glob") {
		if !doublestar.ValidatePattern(strings.TrimPrefix(glob.Value, "!")) {
			d.fail(glob.Pos, fmt.Sprintf("%q is not a valid glob", glob.Value), "")
		}
	}
}

var scheduleShape = shape[checked]{name: "a schedule", fields: []field[checked]{
	{"name", scalar, "What event.schedule holds.", func(d *decoder, n *node, _ *checked) { d.word(n, "a schedule's name") }},
	{"cron", scalar, "Minute, hour, day, month and weekday.", func(d *decoder, n *node, _ *checked) {
		text, ok := d.word(n, "cron")
		// The library would crash on a time zone with nothing after it.
		if ok && strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
			text += " "
		}
		if _, err := cron.ParseStandard(text); ok && err != nil {
			d.fail(n.pos, "invalid cron: "+err.Error(), `write minute, hour, day, month and weekday, as in "0 3 * * *"`)
		}
	}},
}}

func (d *decoder) checkTriggers(n *node) {
	defer d.restrict("on", readsPipeline)()
	if n.kind == mapNode {
		triggersShape.decode(d, n, &checked{})
		return
	}
	for _, item := range list(n) {
		d.choice(item, "an event", simpleEvents...)
	}
}

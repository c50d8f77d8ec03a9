package findings

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// maxRetained bounds the bytes that a run's rules, and the distinct
	// references to them, take until the run ends.
	maxRetained = 16 << 20
	// entrySize is what one of those is charged on top of its names.
	entrySize = 256
)

// level is ordered by severity.
type level int8

const (
	levelUnset level = iota
	levelNone
	levelNote
	levelWarning
	levelError
)

var levelNames = []string{"", "none", "note", "warning", "error"}

// component is the index of one of a tool's extensions, or one of these.
type component int

const (
	driver       component = -1
	anyComponent component = -2
)

// components holds a tool's components by GUID.
type components map[string]component

// descriptor describes a rule or a notification (§3.49).
type descriptor struct {
	id    string
	level level
}

// reference points to a descriptor (§3.52). An absent index is -1.
type reference struct {
	id, guid       string
	index          int
	componentGUID  string
	componentIndex int
}

var noReference = reference{index: -1, componentIndex: -1}

func (ref *reference) setID(id string)    { ref.id = cmp.Or(id, ref.id) }
func (ref *reference) setIndex(index int) { ref.index = max(index, ref.index) }

// use is a reference, and the invocation in which it is made.
type use struct {
	reference
	invocation int
}

// catalog holds either a run's rules or its notifications.
type catalog struct {
	descriptors map[address]*descriptor
	overrides   []override
	pending     map[use]int
	order       []use // Of pending, so that a file always gives the same error.
}

// address is one way to find a descriptor: only one of the last three is set.
type address struct {
	component component
	position  int // The index plus one.
	id, guid  string
}

type override struct {
	use
	level level
}

func (r *run) tool() (hasDriver bool) {
	r.components = components{}
	r.Object(func(key string) {
		switch key {
		case "driver":
			hasDriver = r.component(driver)
		case "extensions":
			r.Array(func(index int) { r.component(component(index)) })
		}
	})
	return hasDriver
}

func (r *run) component(c component) bool {
	return r.Object(func(key string) {
		switch key {
		case "guid":
			guid := r.guid()
			r.retain(guid)
			r.components[guid] = c
		case "rules":
			r.Array(func(index int) { r.descriptor(&r.rules, c, index) })
		case "notifications":
			r.Array(func(index int) { r.descriptor(&r.notices, c, index) })
		}
	})
}

func (r *run) descriptor(in *catalog, c component, index int) {
	d := &descriptor{level: levelWarning}
	guid := ""
	r.Object(func(key string) {
		switch key {
		case "id":
			d.id = r.Text()
		case "guid":
			guid = r.guid()
		case "defaultConfiguration":
			r.Member("level", func() { d.level = cmp.Or(r.level(), d.level) })
		}
	})
	r.retain(d.id, guid)
	if in.descriptors == nil {
		in.descriptors = map[address]*descriptor{}
	}
	for _, a := range []address{
		{c, index + 1, "", ""},
		{c, 0, d.id, ""},
		{c, 0, "", guid},
		{anyComponent, 0, d.id, ""},
	} {
		// Rules may share an id, which then means the most severe.
		if other := in.descriptors[a]; a != (address{component: a.component}) &&
			(other == nil || other.level < d.level) {
			in.descriptors[a] = d
		}
	}
}

func (r *run) override(in *catalog, invocation int) {
	o := override{use: use{noReference, invocation}}
	r.Object(func(key string) {
		switch key {
		case "descriptor":
			r.reference(&o.reference)
		case "configuration":
			r.Member("level", func() { o.level = r.level() })
		}
	})
	r.retain(o.id, o.guid, o.componentGUID)
	in.overrides = append(in.overrides, o)
}

func (r *run) reference(ref *reference) {
	r.Object(func(key string) {
		switch key {
		case "id":
			ref.setID(r.Text())
		case "index":
			ref.setIndex(r.Index())
		case "guid":
			ref.guid = r.guid()
		case "toolComponent":
			r.Object(func(key string) {
				switch key {
				case "index":
					ref.componentIndex = r.Index()
				case "guid":
					ref.componentGUID = r.guid()
				}
			})
		}
	})
}

func (r *run) guid() string { return strings.ToLower(r.Text()) }

func (r *run) level() level {
	name := r.Text()
	index := slices.Index(levelNames, name)
	if index < 0 {
		r.Failf("%.24q is not a level: those are error, warning, note and none", name)
	}
	return level(max(index, 0))
}

func (r *run) postpone(in *catalog, u use) {
	if in.pending == nil {
		in.pending = map[use]int{}
	}
	in.pending[u]++
	if in.pending[u] == 1 {
		r.retain(u.id, u.guid, u.componentGUID)
		in.order = append(in.order, u)
	}
}

func (r *run) retain(names ...string) {
	r.retained += entrySize
	for _, name := range names {
		r.retained += len(name)
	}
	if r.retained > maxRetained {
		r.Failf("a run's rules take more than %d MiB", maxRetained>>20)
	}
}

// settle counts what was postponed: by the invocation's override, else by the
// descriptor's default, else as a warning (§3.27.10).
func (r *run) settle(in *catalog, levels *Levels) {
	type setting struct {
		invocation int
		descriptor *descriptor
		id         string // Stands in for a descriptor that the tool left out.
	}
	settingOf := func(u use, d *descriptor) setting {
		if d != nil {
			return setting{u.invocation, d, ""}
		}
		return setting{u.invocation, nil, u.id}
	}
	overridden := map[setting]level{}
	for _, o := range in.overrides {
		if d := r.find(in, o.reference); d != nil || o.id != "" {
			key := settingOf(o.use, d)
			overridden[key] = max(overridden[key], o.level)
		}
	}
	for _, u := range in.order {
		count := in.pending[u]
		fallback := levelWarning
		d := r.find(in, u.reference)
		switch {
		case d != nil:
			fallback = d.level
		case u.index >= 0 || u.guid != "":
			r.Failf("a level is left to a rule that the run does not describe (id %.40q, index %d)", u.id, u.index)
		}
		if u.invocation >= r.invocations {
			r.Failf("a result names invocation %d, which the run lacks", u.invocation)
		}
		if u.invocation < 0 && r.invocations == 1 {
			u.invocation = 0 // §3.48.6
		}
		levels.add(cmp.Or(overridden[settingOf(u, d)], fallback), count)
	}
}

// find returns the descriptor that a reference means, or nil (§3.52.3). The
// standard looks up by index and GUID alone, but many tools give only an id.
func (r *run) find(in *catalog, ref reference) *descriptor {
	c := driver
	wider := anyComponent
	if ref.componentIndex >= 0 {
		c = component(ref.componentIndex)
		wider = component(ref.componentIndex)
	} else if named, found := r.components[ref.componentGUID]; found && ref.componentGUID != "" {
		c = named
		wider = named
	}
	// An id may add one component to its rule's (§3.52.4).
	parent := ref.id[:max(0, strings.LastIndexByte(ref.id, '/'))]
	indexed := in.descriptors[address{component: c, position: ref.index + 1}]
	// A bare index may be into an extension (§3.27.7), which the id gives away.
	if indexed != nil && (ref.id == "" || indexed.id == ref.id || indexed.id == parent) {
		return indexed
	}
	return cmp.Or(
		in.descriptors[address{component: c, guid: ref.guid}],
		in.descriptors[address{component: c, id: ref.id}],
		in.descriptors[address{component: c, id: parent}],
		in.descriptors[address{component: wider, id: ref.id}],
		in.descriptors[address{component: wider, id: parent}],
		indexed,
	)
}

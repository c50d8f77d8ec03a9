package findings

import (
	"cmp"
	"slices"
	"strings"
)

// This file finds the level of a SARIF result or notification that states none. Section numbers refer to the OASIS
// standard SARIF 2.1.0.

const (
	// maxRetained bounds the bytes that are kept until a run ends: its rules, and the distinct references to them.
	maxRetained = 16 << 20
	// entrySize is the estimated size of one rule or reference, without its strings.
	entrySize = 256
)

// level is the severity of a result. A higher level is more severe.
type level int8

const (
	levelUnset level = iota
	levelNone
	levelNote
	levelWarning
	levelError
)

// levelNames holds the name of each level, at the level's index.
var levelNames = []string{"", "none", "note", "warning", "error"}

// component identifies a part of a tool. It is the index of an extension, or one of the constants below.
type component int

const (
	// driver is the tool's main component.
	driver component = -1
	// anyComponent stands for all components in a lookup by ID.
	anyComponent component = -2
)

// descriptor describes a rule or a notification (§3.49).
type descriptor struct {
	id           string
	defaultLevel level
}

// reference points to a descriptor (§3.52). An absent index is -1.
type reference struct {
	id, guid       string
	index          int
	componentGUID  string
	componentIndex int
}

var noReference = reference{index: -1, componentIndex: -1}

// setID sets the ID unless the new one is absent. A result can give it in two places.
func (ref *reference) setID(id string) { ref.id = cmp.Or(id, ref.id) }

// setIndex sets the index. A result can give it in two places, and the higher one counts.
func (ref *reference) setIndex(index int) { ref.index = max(index, ref.index) }

// descriptorUsage is a reference, with the index of the invocation in which it is made, or -1.
type descriptorUsage struct {
	reference
	invocation int
}

// catalog holds either the rules or the notifications of a run, and all that refers to them.
type catalog struct {
	descriptors map[descriptorKey]*descriptor
	overrides   []override
	// pending counts the results or notifications whose level is not known yet.
	pending map[descriptorUsage]int
	// pendingOrder lists the keys of pending as they were found, so that a file always gives the same error.
	pendingOrder []descriptorUsage
}

// descriptorKey finds a descriptor within a component. Exactly one of position, id and guid is set.
type descriptorKey struct {
	component component
	// position is the descriptor's index plus one.
	position int
	id, guid string
}

// override changes the level of a descriptor for one invocation.
type override struct {
	descriptorUsage
	level level
}

func (r *sarifRun) readTool() (hasDriver bool) {
	r.components = map[string]component{}
	r.Object(func(key string) {
		switch key {
		case "driver":
			hasDriver = r.readComponent(driver)
		case "extensions":
			r.Array(func(index int) { r.readComponent(component(index)) })
		}
	})
	return hasDriver
}

// readComponent reads the driver or an extension, and reports whether it is present.
func (r *sarifRun) readComponent(owner component) bool {
	return r.Object(func(key string) {
		switch key {
		case "guid":
			guid := r.readGUID()
			r.countRetained(guid)
			r.components[guid] = owner
		case "rules":
			r.Array(func(index int) { r.readDescriptor(&r.rules, owner, index) })
		case "notifications":
			r.Array(func(index int) { r.readDescriptor(&r.notifications, owner, index) })
		}
	})
}

// readDescriptor reads a rule or a notification, and adds it to a catalog under each of its keys.
func (r *sarifRun) readDescriptor(catalog *catalog, owner component, index int) {
	added := &descriptor{defaultLevel: levelWarning}
	guid := ""
	r.Object(func(key string) {
		switch key {
		case "id":
			added.id = r.Text()
		case "guid":
			guid = r.readGUID()
		case "defaultConfiguration":
			r.Member("level", func() {
				if stated := r.readLevel(); stated != levelUnset {
					added.defaultLevel = stated
				}
			})
		}
	})
	r.countRetained(added.id, guid)

	catalog.add(descriptorKey{component: owner, position: index + 1}, added)
	if added.id != "" {
		catalog.add(descriptorKey{component: owner, id: added.id}, added)
		catalog.add(descriptorKey{component: anyComponent, id: added.id}, added)
	}
	if guid != "" {
		catalog.add(descriptorKey{component: owner, guid: guid}, added)
	}
}

// add files a descriptor under a key. Rules may share an ID, which then means the most severe of them.
func (c *catalog) add(key descriptorKey, added *descriptor) {
	if c.descriptors == nil {
		c.descriptors = map[descriptorKey]*descriptor{}
	}
	existing := c.descriptors[key]
	if existing == nil || existing.defaultLevel < added.defaultLevel {
		c.descriptors[key] = added
	}
}

func (r *sarifRun) readOverride(catalog *catalog, invocation int) {
	added := override{descriptorUsage: descriptorUsage{reference: noReference, invocation: invocation}}
	r.Object(func(key string) {
		switch key {
		case "descriptor":
			r.readReference(&added.reference)
		case "configuration":
			r.Member("level", func() { added.level = r.readLevel() })
		}
	})
	r.countRetained(added.id, added.guid, added.componentGUID)
	catalog.overrides = append(catalog.overrides, added)
}

func (r *sarifRun) readReference(ref *reference) {
	r.Object(func(key string) {
		switch key {
		case "id":
			ref.setID(r.Text())
		case "index":
			ref.setIndex(r.Index())
		case "guid":
			ref.guid = r.readGUID()
		case "toolComponent":
			r.Object(func(key string) {
				switch key {
				case "index":
					ref.componentIndex = r.Index()
				case "guid":
					ref.componentGUID = r.readGUID()
				}
			})
		}
	})
}

func (r *sarifRun) readGUID() string { return strings.ToLower(r.Text()) }

func (r *sarifRun) readLevel() level {
	name := r.Text()
	index := slices.Index(levelNames, name)
	if index < 0 {
		r.Failf("%.24q is not a level: those are error, warning, note and none", name)
		return levelUnset
	}
	return level(index)
}

// addPending records a result or a notification that is counted when the run ends.
func (r *sarifRun) addPending(catalog *catalog, usage descriptorUsage) {
	if catalog.pending == nil {
		catalog.pending = map[descriptorUsage]int{}
	}
	catalog.pending[usage]++
	if catalog.pending[usage] == 1 {
		r.countRetained(usage.id, usage.guid, usage.componentGUID)
		catalog.pendingOrder = append(catalog.pendingOrder, usage)
	}
}

// countRetained accounts for the memory of one entry with some strings, and fails the scan beyond maxRetained.
func (r *sarifRun) countRetained(names ...string) {
	r.retainedBytes += entrySize
	for _, name := range names {
		r.retainedBytes += len(name)
	}
	if r.retainedBytes > maxRetained {
		r.Failf("a run's rules take more than %d MiB", maxRetained>>20)
	}
}

// overrideKey identifies a rule or a notification within one invocation.
type overrideKey struct {
	invocation int
	descriptor *descriptor
	// id is set only if the tool gives no descriptor.
	id string
}

func newOverrideKey(usage descriptorUsage, found *descriptor) overrideKey {
	if found != nil {
		return overrideKey{invocation: usage.invocation, descriptor: found}
	}
	return overrideKey{invocation: usage.invocation, id: usage.id}
}

// countPending adds a catalog's pending entries to levels. An entry gets the level of its invocation's override, or
// else its descriptor's default level, or else the level warning (§3.27.10).
func (r *sarifRun) countPending(catalog *catalog, levels *Levels) {
	overridden := map[overrideKey]level{}
	for _, override := range catalog.overrides {
		found := r.findDescriptor(catalog, override.reference)
		if found != nil || override.id != "" {
			key := newOverrideKey(override.descriptorUsage, found)
			overridden[key] = max(overridden[key], override.level)
		}
	}

	for _, usage := range catalog.pendingOrder {
		count := catalog.pending[usage]
		defaultLevel := levelWarning
		found := r.findDescriptor(catalog, usage.reference)
		switch {
		case found != nil:
			defaultLevel = found.defaultLevel
		case usage.index >= 0 || usage.guid != "":
			r.Failf("a level is left to a rule that the run does not describe (id %.40q, index %d)",
				usage.id, usage.index)
		}
		if usage.invocation >= r.invocations {
			r.Failf("a result names invocation %d, which the run lacks", usage.invocation)
		}
		// A result that names no invocation belongs to the only one (§3.48.6).
		if usage.invocation < 0 && r.invocations == 1 {
			usage.invocation = 0
		}
		key := newOverrideKey(usage, found)
		levels.add(cmp.Or(overridden[key], defaultLevel), count)
	}
}

// findDescriptor returns the descriptor that a reference points to, or nil (§3.52.3). The standard looks it up only by
// index and GUID, but many tools give nothing but an ID.
func (r *sarifRun) findDescriptor(catalog *catalog, ref reference) *descriptor {
	// Without a component, a reference points into the driver. Its ID is then also sought in the extensions.
	owner := driver
	fallback := anyComponent
	if named, found := r.componentOf(ref); found {
		owner = named
		fallback = named
	}
	// A reference's ID may be the rule's ID with one more segment, such as "E/md5" for "E" (§3.52.4).
	parentID := ref.id[:max(0, strings.LastIndexByte(ref.id, '/'))]

	// An index without a component may point into an extension (§3.27.7). The IDs then do not match.
	byIndex := catalog.descriptors[descriptorKey{component: owner, position: ref.index + 1}]
	if byIndex != nil && (ref.id == "" || byIndex.id == ref.id || byIndex.id == parentID) {
		return byIndex
	}
	return cmp.Or(
		catalog.descriptors[descriptorKey{component: owner, guid: ref.guid}],
		catalog.descriptors[descriptorKey{component: owner, id: ref.id}],
		catalog.descriptors[descriptorKey{component: owner, id: parentID}],
		catalog.descriptors[descriptorKey{component: fallback, id: ref.id}],
		catalog.descriptors[descriptorKey{component: fallback, id: parentID}],
		byIndex,
	)
}

// componentOf returns the component that a reference names by its index or its GUID.
func (r *sarifRun) componentOf(ref reference) (named component, found bool) {
	if ref.componentIndex >= 0 {
		return component(ref.componentIndex), true
	}
	named, found = r.components[ref.componentGUID]
	return named, found && ref.componentGUID != ""
}

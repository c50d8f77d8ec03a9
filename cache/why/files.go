package why

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache/bundle"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// listedFiles is how many inputs, or artifacts of one need, are named.
const listedFiles = 100

func (c *comparison) inputs() {
	changes, known := c.changedInputs()
	if !known {
		c.say("inputs changed, and the list of the earlier ones was evicted")
	}
	for _, change := range changes[:min(len(changes), listedFiles)] {
		before := change.Before
		after := change.After
		remark := ""
		if before.Sum == after.Sum && before.Mode.IsRegular() && after.Mode.IsRegular() {
			remark = " (executable bit)"
		}
		c.say("input %s: %s%s", verb(before.Mode != 0, after.Mode != 0), shown(change.Path), remark)
	}
	c.sumUp(len(changes), "inputs differ")

	differs := func(part func(*job.Step) digest.Digest) bool {
		asBytes := func(step *job.Step) []byte { return []byte(part(step)) }
		return !slices.Equal(gather(c.earlier.Spec, asBytes), gather(c.now.Spec, asBytes))
	}
	switch {
	case differs(func(step *job.Step) digest.Digest { return step.History }):
		c.say("git history changed")
	// The index follows the inputs, so a change in those has explained it.
	case known && len(changes) == 0 && differs(func(step *job.Step) digest.Digest { return step.GitIndex }):
		c.say("git's status of the working tree changed")
	}
	if differs(func(step *job.Step) digest.Digest { return step.Folders }) {
		c.say("the folders that .dockerignore empties changed")
	}
}

func (c *comparison) sumUp(count int, what string) {
	if more := count - listedFiles; more > 0 {
		c.say("%d more %s", more, what)
		c.distance += more
	}
}

// changedInputs leaves out a file that has only moved to another step.
func (c *comparison) changedInputs() (changes []source.Change, known bool) {
	var before []digest.Digest
	var after []int
	for _, step := range c.earlier.Spec.Steps {
		if step.Source != "" {
			before = append(before, step.Source)
		}
	}
	for i, step := range c.now.Spec.Steps {
		if same := slices.Index(before, step.Source); same >= 0 {
			before = slices.Delete(before, same, same+1)
		} else if step.Source != "" {
			after = append(after, i)
		}
	}
	// The last sets are the large ones, so those are compared with each other.
	byPath := map[string]source.Change{}
	for back := 1; back <= max(len(before), len(after)); back++ {
		earlier := digest.Digest("")
		step := -1
		if back <= len(before) {
			earlier = before[len(before)-back]
		}
		if back <= len(after) {
			step = after[len(after)-back]
		}
		changes, known = c.now.Diff(earlier, step)
		if !known || max(len(before), len(after)) == 1 {
			return changes, known
		}
		for _, change := range changes {
			if other, found := byPath[change.Path]; found && change.Before.Mode == 0 {
				change.Before = other.Before
			} else if found {
				change.After = other.After
			}
			byPath[change.Path] = change
			if change.Before == change.After {
				delete(byPath, change.Path)
			}
		}
	}
	return slices.SortedFunc(maps.Values(byPath),
		func(a, b source.Change) int { return strings.Compare(a.Path, b.Path) }), true
}

func (c *comparison) artifacts() {
	for _, need := range keysOf(c.earlier.Artifacts, c.now.Artifacts) {
		before := c.earlier.Artifacts[need]
		after := c.now.Artifacts[need]
		if slices.Contains(c.now.Pending, need) ||
			before != nil && after != nil && before.Archive.Digest == after.Archive.Digest {
			continue
		}
		was, knownBefore := c.entries(before)
		is, knownAfter := c.entries(after)
		count := 0
		for _, name := range keysOf(was, is) {
			old, existed := was[name]
			current, exists := is[name]
			// A folder comes and goes with its files.
			if !knownBefore || !knownAfter || old.Mode == current.Mode && old.Digest == current.Digest ||
				!existed && current.Mode.IsDir() || !exists && old.Mode.IsDir() {
				continue
			}
			count++
			if count <= listedFiles {
				c.say("artifact of %s %s: %s", need, verb(existed, exists), shown(name))
			}
		}
		c.sumUp(count, "artifacts of "+need+" differ")
		if count == 0 {
			c.say("artifacts of %s changed", need)
		}
	}
}

func (c *comparison) entries(b *job.Bundle) (entries map[string]archive.Entry, known bool) {
	list, err := bundle.List(c.blobs, b)
	entries = make(map[string]archive.Entry, len(list))
	for _, entry := range list {
		entries[entry.Path] = entry
	}
	return entries, err == nil
}

// shown keeps a file's name on one line, and valid in JSON.
func shown(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

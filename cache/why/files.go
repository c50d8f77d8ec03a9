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

// maxListedFiles is how many inputs, and how many artifacts of one need, get a reason of their own.
const maxListedFiles = 100

// compareInputs adds reasons for the source files that differ, and for the other files that come from the source.
func (c *comparison) compareInputs() {
	changes, known := c.changedInputs()
	if !known {
		c.addReason("inputs changed, and the list of the earlier ones was evicted")
	}
	for _, change := range changes[:min(len(changes), maxListedFiles)] {
		c.addInputReason(change)
	}
	c.sumUpUnlisted(len(changes), "inputs differ")

	historyOf := func(step *job.Step) digest.Digest { return step.History }
	gitIndexOf := func(step *job.Step) digest.Digest { return step.GitIndex }
	foldersOf := func(step *job.Step) digest.Digest { return step.Folders }
	// A git index lists the job's inputs, so if those have changed, they explain the change in the index.
	hasSameInputs := known && len(changes) == 0
	if c.stepsDifferIn(historyOf) {
		c.addReason("git history changed")
	} else if hasSameInputs && c.stepsDifferIn(gitIndexOf) {
		c.addReason("git's status of the working tree changed")
	}
	if c.stepsDifferIn(foldersOf) {
		c.addReason("the folders that .dockerignore empties changed")
	}
}

func (c *comparison) addInputReason(change source.Change) {
	before := change.Before
	after := change.After
	remark := ""
	if before.Sum == after.Sum && before.Mode.IsRegular() && after.Mode.IsRegular() {
		remark = " (executable bit)"
	}
	verb := changeVerb(before.Mode != 0, after.Mode != 0)
	c.addReason("input %s: %s%s", verb, printable(change.Path), remark)
}

// stepsDifferIn reports whether one field of the steps has other values, whichever steps those belong to.
func (c *comparison) stepsDifferIn(field func(*job.Step) digest.Digest) bool {
	joinValues := func(spec *job.Spec) string {
		var values strings.Builder
		for i := range spec.Steps {
			values.WriteString(string(field(&spec.Steps[i])))
		}
		return values.String()
	}
	return joinValues(c.earlier.Spec) != joinValues(c.now.Spec)
}

// sumUpUnlisted adds one reason for the differing files beyond maxListedFiles.
func (c *comparison) sumUpUnlisted(count int, what string) {
	if unlisted := count - maxListedFiles; unlisted > 0 {
		c.addReason("%d more %s", unlisted, what)
		c.distance += unlisted
	}
}

// changedInputs returns the source files that differ, sorted by path. It leaves out a file that has only moved to
// another step. known is false if the listing of an earlier set of files is gone.
func (c *comparison) changedInputs() (changes []source.Change, known bool) {
	earlierSets, steps := c.unmatchedSets()
	// The last set of a job is usually the large one, so the sets are paired from the end, which keeps diffs small.
	slices.Reverse(earlierSets)
	slices.Reverse(steps)
	pairs := max(len(earlierSets), len(steps))

	byPath := map[string]source.Change{}
	for i := range pairs {
		var earlierSet digest.Digest
		if i < len(earlierSets) {
			earlierSet = earlierSets[i]
		}
		step := noStep
		if i < len(steps) {
			step = steps[i]
		}

		changes, known = c.now.Diff(earlierSet, step)
		if !known || pairs == 1 {
			return changes, known
		}
		for _, change := range changes {
			mergeChange(byPath, change)
		}
	}

	comparePaths := func(a, b source.Change) int { return strings.Compare(a.Path, b.Path) }
	return slices.SortedFunc(maps.Values(byPath), comparePaths), true
}

// unmatchedSets returns the sets of source files that only the earlier job had, and the indexes of the present steps
// whose sets the earlier job lacked.
func (c *comparison) unmatchedSets() (earlierSets []digest.Digest, steps []int) {
	for _, step := range c.earlier.Spec.Steps {
		if step.Source != "" {
			earlierSets = append(earlierSets, step.Source)
		}
	}
	for i, step := range c.now.Spec.Steps {
		if step.Source == "" {
			continue
		}
		match := slices.Index(earlierSets, step.Source)
		if match < 0 {
			steps = append(steps, i)
			continue
		}
		earlierSets = slices.Delete(earlierSets, match, match+1)
	}
	return earlierSets, steps
}

// mergeChange adds a change from the diff of one pair of sets. A file that has moved to another step shows as removed
// in one diff and as added in another. The two become one change, or none if the file is the same.
func mergeChange(byPath map[string]source.Change, change source.Change) {
	if other, found := byPath[change.Path]; found {
		isAddition := change.Before.Mode == 0
		if isAddition {
			change.Before = other.Before
		} else {
			change.After = other.After
		}
	}
	if change.Before == change.After {
		delete(byPath, change.Path)
		return
	}
	byPath[change.Path] = change
}

// compareArtifacts adds reasons for each need whose artifacts differ.
func (c *comparison) compareArtifacts() {
	for _, need := range allKeys(c.earlier.Artifacts, c.now.Artifacts) {
		before := c.earlier.Artifacts[need]
		after := c.now.Artifacts[need]
		isSame := before != nil && after != nil && before.Archive.Digest == after.Archive.Digest
		if isSame || slices.Contains(c.now.Pending, need) {
			continue
		}

		count := c.addArtifactReasons(need, before, after)
		c.sumUpUnlisted(count, "artifacts of "+need+" differ")
		if count == 0 {
			c.addReason("artifacts of %s changed", need)
		}
	}
}

// addArtifactReasons adds reasons for the files that differ between two bundles of a need, and returns how many files
// differ. It returns 0 if a listing is gone.
func (c *comparison) addArtifactReasons(need string, before, after *job.Bundle) int {
	entriesBefore, knownBefore := c.entriesOf(before)
	entriesAfter, knownAfter := c.entriesOf(after)
	if !knownBefore || !knownAfter {
		return 0
	}

	count := 0
	for _, path := range allKeys(entriesBefore, entriesAfter) {
		old, existed := entriesBefore[path]
		current, exists := entriesAfter[path]
		isSame := old.Mode == current.Mode && old.Digest == current.Digest
		// A folder comes and goes with its files, which have reasons of their own.
		isFolderAddedOrRemoved := (!existed && current.Mode.IsDir()) || (!exists && old.Mode.IsDir())
		if isSame || isFolderAddedOrRemoved {
			continue
		}
		count++
		if count <= maxListedFiles {
			c.addReason("artifact of %s %s: %s", need, changeVerb(existed, exists), printable(path))
		}
	}
	return count
}

// entriesOf returns the entries of a bundle by path. A nil bundle has none. known is false if the listing is gone.
func (c *comparison) entriesOf(b *job.Bundle) (entries map[string]archive.Entry, known bool) {
	list, err := bundle.List(c.blobs, b)
	if err != nil {
		return nil, false
	}
	entries = make(map[string]archive.Entry, len(list))
	for _, entry := range list {
		entries[entry.Path] = entry
	}
	return entries, true
}

// printable quotes a file's name if it would not stay on one line, or would not be valid in JSON.
func printable(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

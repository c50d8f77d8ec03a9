package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// maxProblems bounds the work spent on a file that is wrong throughout.
const maxProblems = 100

// Problem is a mistake in a pipeline, or a warning about one.
type Problem struct {
	Pos     Position
	Message string
	// Fix says what to do about it. It may be empty.
	Fix     string
	Warning bool
}

func (p Problem) String() string {
	if p.Warning {
		return fmt.Sprintf("%s: warning: %s", p.Pos, p.Message)
	}
	return fmt.Sprintf("%s: %s", p.Pos, p.Message)
}

// Problems is all that is wrong with a pipeline.
type Problems []Problem

// Errors counts the problems that are not warnings.
func (ps Problems) Errors() int {
	count := 0
	for _, p := range ps {
		if !p.Warning {
			count++
		}
	}
	return count
}

// Sorted returns the problems in file order, each of them once. A value that
// several jobs inherit is checked with each, and so is found several times.
func (ps Problems) Sorted() Problems {
	sorted := slices.Clone(ps)
	slices.SortStableFunc(sorted, func(a, b Problem) int {
		return cmp.Or(
			cmp.Compare(a.Pos.File, b.Pos.File),
			cmp.Compare(a.Pos.Line, b.Pos.Line),
			cmp.Compare(a.Pos.Column, b.Pos.Column),
			cmp.Compare(a.identity(), b.identity()),
		)
	})
	return slices.CompactFunc(sorted, func(a, b Problem) bool { return a.identity() == b.identity() })
}

func (p Problem) identity() string {
	identity := p.String()
	for use := p.Pos.UsedAt; use != nil; use = use.UsedAt {
		identity += " " + use.String()
	}
	return identity
}

// collector gathers problems so that one pass reports them all.
type collector struct {
	problems Problems
	seen     map[string]bool
	// misshapen is true after a mistake that the JSON Schema finds too.
	misshapen        bool
	errors, warnings int
	// failures also counts the errors that repeat an earlier one.
	failures int
}

func (c *collector) fail(pos Position, message, fix string) {
	c.failures++
	c.add(&c.errors, Problem{Pos: pos, Message: message, Fix: fix})
}

func (c *collector) failShape(pos Position, message, fix string) {
	c.misshapen = true
	c.fail(pos, message, fix)
}

func (c *collector) warn(pos Position, message, fix string) {
	c.add(&c.warnings, Problem{Pos: pos, Message: message, Fix: fix, Warning: true})
}

func (c *collector) add(count *int, p Problem) {
	if *count > maxProblems || c.seen[p.identity()] {
		return
	}
	if c.seen == nil {
		c.seen = map[string]bool{}
	}
	c.seen[p.identity()] = true
	*count++
	if *count > maxProblems {
		p.Message = fmt.Sprintf("more problems follow; only the first %d are shown", maxProblems)
		p.Fix = ""
	}
	c.problems = append(c.problems, p)
}

func (c *collector) full() bool {
	return c.errors > maxProblems
}

// suggest names the choice that was probably meant, or else lists a few.
func suggest(typed string, choices []string) string {
	const maxListed = 30
	lower := strings.ToLower(typed)
	best := ""
	bestDistance := max(2, len(typed)/3) + 1
	for _, choice := range choices {
		if gap := len(choice) - len(typed); gap >= bestDistance || -gap >= bestDistance {
			continue
		}
		if d := levenshtein.Distance(lower, strings.ToLower(choice), nil); d < bestDistance && d < len(choice) {
			best = choice
			bestDistance = d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("did you mean %q?", best)
	case len(choices) == 0 || len(choices) > maxListed:
		return ""
	}
	return "choose from " + strings.Join(choices, ", ")
}

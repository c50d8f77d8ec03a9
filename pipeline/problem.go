package pipeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"
)

// maxProblems bounds the errors, and also the warnings, that one pass reports. That bounds the work on a file that is
// wrong throughout.
const maxProblems = 100

// Problem is a mistake in a pipeline, or a warning about something that is probably one.
type Problem struct {
	Pos     Position
	Message string
	// Fix says what to do about the problem. It may be empty.
	Fix string
	// Warning is true for a problem that does not keep the pipeline from running.
	Warning bool
}

// String returns the position and the message, without the fix.
func (p Problem) String() string {
	if p.Warning {
		return fmt.Sprintf("%s: warning: %s", p.Pos, p.Message)
	}
	return fmt.Sprintf("%s: %s", p.Pos, p.Message)
}

// identity is equal for two problems that would look alike to the user.
func (p Problem) identity() string {
	identity := p.String()
	for use := p.Pos.UsedAt; use != nil; use = use.UsedAt {
		identity += " " + use.String()
	}
	return identity
}

// Problems lists the errors and warnings of a pipeline.
type Problems []Problem

// Errors counts the problems that are not warnings.
func (ps Problems) Errors() int {
	count := 0
	for _, problem := range ps {
		if !problem.Warning {
			count++
		}
	}
	return count
}

// Sorted returns the problems in the order of their positions, each of them once. A value that several jobs inherit is
// checked with each job, so its problem may have been found several times.
func (ps Problems) Sorted() Problems {
	sorted := slices.Clone(ps)
	slices.SortStableFunc(sorted, compareProblems)
	return slices.CompactFunc(sorted, func(a, b Problem) bool { return a.identity() == b.identity() })
}

func compareProblems(a, b Problem) int {
	byFile := strings.Compare(a.Pos.File, b.Pos.File)
	byPosition := cmp.Or(byFile, a.Pos.Line-b.Pos.Line, a.Pos.Column-b.Pos.Column)
	if byPosition != 0 {
		return byPosition
	}
	return strings.Compare(a.identity(), b.identity())
}

// collector gathers the problems of one pass, so that the pass can report them all.
type collector struct {
	problems Problems
	// seen holds the identity of each problem in problems.
	seen map[string]bool
	// errors and warnings count the two kinds in problems.
	errors, warnings int
	// failures counts every error, including one that repeats an earlier error and so is not listed. Code compares it
	// before and after a piece of work, to learn whether that work has failed.
	failures int
	// violatesSchema is true after a mistake that the JSON Schema must refuse too. Tests check that it does.
	violatesSchema bool
}

// fail records an error. The fix may be empty.
func (c *collector) fail(pos Position, message, fix string) {
	c.failures++
	c.add(&c.errors, Problem{Pos: pos, Message: message, Fix: fix})
}

// failSchema is like fail, for a mistake that the JSON Schema finds too.
func (c *collector) failSchema(pos Position, message, fix string) {
	c.violatesSchema = true
	c.fail(pos, message, fix)
}

// warn records a warning. The fix may be empty.
func (c *collector) warn(pos Position, message, fix string) {
	c.add(&c.warnings, Problem{Pos: pos, Message: message, Fix: fix, Warning: true})
}

// add lists a problem that is new, and raises the count of its kind. The first problem beyond maxProblems becomes a
// note that there are more, and later ones are dropped.
func (c *collector) add(count *int, problem Problem) {
	if *count > maxProblems {
		return
	}
	identity := problem.identity()
	if c.seen[identity] {
		return
	}
	if c.seen == nil {
		c.seen = map[string]bool{}
	}
	c.seen[identity] = true

	*count++
	if *count > maxProblems {
		problem.Message = fmt.Sprintf("more problems follow; only the first %d are shown", maxProblems)
		problem.Fix = ""
	}
	c.problems = append(c.problems, problem)
}

// tooManyErrors reports whether further errors would be dropped, so that costly checks can be left out.
func (c *collector) tooManyErrors() bool {
	return c.errors > maxProblems
}

// suggest returns the advice on a word that is none of the choices. It names the choice that was probably meant, or
// else lists the choices if they are few.
func suggest(typed string, choices []string) string {
	const maxListed = 30
	if closest := closestChoice(typed, choices); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	if len(choices) == 0 || len(choices) > maxListed {
		return ""
	}
	return "choose from " + strings.Join(choices, ", ")
}

// closestChoice returns the first choice with the fewest edits from the typed word, or "" if none is close. Close
// means two edits, or a third of a long word.
func closestChoice(typed string, choices []string) string {
	lower := strings.ToLower(typed)
	closest := ""
	maxDistance := max(2, len(typed)/3)
	for _, choice := range choices {
		// The difference in length is a cheap lower bound of the distance.
		if max(len(choice)-len(typed), len(typed)-len(choice)) > maxDistance {
			continue
		}
		distance := levenshtein.Distance(lower, strings.ToLower(choice), nil)
		// A choice that needs as many edits as it has letters has nothing in common with the word.
		if distance <= maxDistance && distance < len(choice) {
			closest = choice
			maxDistance = distance - 1
		}
	}
	return closest
}

// shorten cuts text down to one short line without control characters, which is safe to show.
func shorten(text string) string {
	const maxLength = 60
	line, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	words := strings.FieldsFunc(line, func(char rune) bool { return char == ' ' || unicode.IsControl(char) })
	chars := []rune(strings.Join(words, " "))
	switch {
	case len(chars) > maxLength:
		return string(chars[:maxLength-1]) + "…"
	case rest != "":
		return string(chars) + " …"
	default:
		return string(chars)
	}
}

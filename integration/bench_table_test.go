package integration

import (
	"fmt"
	"strconv"
	"strings"
)

// figure is what a benchmark measures. Less is better.
type figure interface {
	~float64
	fmt.Stringer
}

type (
	seconds   float64
	megabytes float64
)

func (s seconds) String() string {
	if s < 1 {
		return rounded(float64(s)*1000) + " ms"
	}
	return rounded(float64(s)) + " s"
}

func (m megabytes) String() string { return rounded(float64(m)) + " MB" }

// rounded formats a number with three digits, or with more if it has more before the point.
func rounded(x float64) string {
	switch {
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}

// thousands formats a number with commas between its groups of digits.
func thousands(count int) string {
	if count < 1000 {
		return strconv.Itoa(count)
	}
	return fmt.Sprintf("%s,%03d", thousands(count/1000), count%1000)
}

// row is a line of the table of results. scripts/bench gathers the rows, and adds the heading.
type row struct {
	work, ingot, other, ratio, target string
	met                               bool
}

// plainRow returns a row with Ingot's figure, and no comparison or target.
func plainRow[F figure](work string, ingot F) row { return row{work: work, ingot: ingot.String()} }

// print writes the row in Markdown.
func (r row) print() {
	result := ""
	if r.target != "" {
		result = map[bool]string{true: "met", false: "**missed**"}[r.met]
	}
	fmt.Printf("| %s |\n", strings.Join([]string{r.work, r.ingot, r.other, r.ratio, r.target, result}, " | "))
}

// underLimit returns a row whose target is a figure below the limit.
func underLimit[F figure](work string, ingot, limit F) row {
	result := plainRow(work, ingot)
	result.target = "under " + strings.Replace(limit.String(), ".0 ", " ", 1)
	result.met = ingot < limit
	return result
}

// comparison is a row that can be given a target for its ratio.
type comparison struct {
	row
	times float64
}

// compare returns a comparison of Ingot's figure with the figure of something else, which name describes.
func compare[F figure](work string, ingot F, name string, other F) comparison {
	c := comparison{plainRow(work, ingot), float64(ingot / other)}
	c.other = name + ": " + other.String()
	c.ratio = rounded(c.times) + "×"
	return c
}

// atMost sets the target that Ingot's figure is at most so many times the other.
func (c comparison) atMost(times float64) row {
	c.target = fmt.Sprintf("at most %g×", times)
	c.met = c.times <= times
	return c.row
}

// fasterBy sets the target that Ingot is at least so many times as fast.
func (c comparison) fasterBy(times float64) row {
	c.ratio = rounded(1/c.times) + "× as fast"
	c.target = fmt.Sprintf("%g× as fast", times)
	c.met = 1/c.times >= times
	return c.row
}

// skippedRow returns the row of a comparison that this machine cannot make.
func skippedRow[F figure](work string, ingot F, name string, why error) row {
	result := plainRow(work, ingot)
	result.other = fmt.Sprintf("%s: skipped, as %v", name, why)
	return result
}

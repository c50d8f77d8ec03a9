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

// rounded keeps three digits, and all that are before the point.
func rounded(x float64) string {
	switch {
	case x >= 100:
		return fmt.Sprintf("%.0f", x)
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.2f", x)
}

func thousands(count int) string {
	if count < 1000 {
		return strconv.Itoa(count)
	}
	return fmt.Sprintf("%s,%03d", thousands(count/1000), count%1000)
}

// row is a line of the table, which scripts/bench gathers and gives a head.
type row struct {
	work, ingot, other, ratio, target string
	met                               bool
}

func alone[F figure](work string, ingot F) row { return row{work: work, ingot: ingot.String()} }

func (r row) print() {
	result := ""
	if r.target != "" {
		result = map[bool]string{true: "met", false: "**missed**"}[r.met]
	}
	fmt.Printf("| %s |\n", strings.Join([]string{r.work, r.ingot, r.other, r.ratio, r.target, result}, " | "))
}

func under[F figure](work string, ingot, limit F) row {
	r := alone(work, ingot)
	r.target = "under " + strings.Replace(limit.String(), ".0 ", " ", 1)
	r.met = ingot < limit
	return r
}

// comparison is a row that can be given a target for its ratio.
type comparison struct {
	row
	times float64
}

func compare[F figure](work string, ingot F, name string, other F) comparison {
	c := comparison{alone(work, ingot), float64(ingot / other)}
	c.other, c.ratio = name+": "+other.String(), rounded(c.times)+"×"
	return c
}

func (c comparison) atMost(times float64) row {
	c.target = fmt.Sprintf("at most %g×", times)
	c.met = c.times <= times
	return c.row
}

func (c comparison) fasterBy(times float64) row {
	c.ratio = rounded(1/c.times) + "× as fast"
	c.target = fmt.Sprintf("%g× as fast", times)
	c.met = 1/c.times >= times
	return c.row
}

// skipped is the row of a comparison that this machine cannot make.
func skipped[F figure](work string, ingot F, name string, why error) row {
	r := alone(work, ingot)
	r.other = fmt.Sprintf("%s: skipped, as %v", name, why)
	return r
}

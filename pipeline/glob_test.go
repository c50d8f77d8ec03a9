package pipeline

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bmatcuk/doublestar/v4"
)

func TestDoubleStarInsideANameMatchesAnyText(t *testing.T) {
	// Each pair is a piece of a glob, and the regular expression that it means. No two pieces together form a longer
	// run of stars, or a ** that is a whole segment.
	meanings := [][2]string{
		{"a", "a"}, {"b", "b"}, {"/a", "/a"}, {"b/", "b/"}, {"?", "[^/]"}, {"[ab]", "[ab]"}, {"*a", "[^/]*a"},
		{"a**b", "a.*b"}, {"/**a", "/.*a"}, {"b**/", "b.*/"}, {"{a,b/{a,b}}", "(a|b/(a|b))"}, {"a{**,b}b", "a(.*|b)b"},
	}
	random := rand.New(rand.NewPCG(1, 1))
	matches := 0
	for range 2000 {
		glob := "**a"
		expression := "^.*a"
		for range random.IntN(3) {
			meaning := meanings[random.IntN(len(meanings))]
			glob += meaning[0]
			expression += meaning[1]
		}
		want := regexp.MustCompile(expression + "b$")
		for range 30 {
			name := "a"
			for range random.IntN(7) {
				name += []string{"a", "b", "/a", "/b"}[random.IntN(4)]
			}
			got := MatchGlob(glob+"b", name)
			if got != want.MatchString(name) {
				t.Fatalf("%sb on %s gives %t", glob, name, got)
			}
			if got {
				matches++
			}
		}
	}
	if matches == 0 {
		t.Error("nothing ever matched")
	}
}

func TestDoubleStarInTriggersAndIncludes(t *testing.T) {
	files := fstest.MapFS{
		"a.ci.yml":          {Data: []byte("jobs: {a: {}}")},
		"web/deep/b.ci.yml": {Data: []byte("jobs: {b: {}}")},
		"web/other.yml":     {Data: []byte("jobs: {c: {}}")},
	}
	const text = `
include: "**.ci.yml"
defaults: {image: a, run: b}
on: {push: {branches: ["release**", "!**-draft"]}}`
	plan, problems := Load(Source{Name: "ingot.yml", Data: []byte(text), Files: files})
	if len(problems) > 0 {
		t.Fatal(describe(problems))
	}
	var names []string
	for _, job := range plan.Jobs {
		names = append(names, job.Name)
	}
	if !slices.Equal(names, []string{"a", "b"}) {
		t.Errorf("the includes give the jobs %q", names)
	}
	for branch, want := range map[string]bool{
		"release":         true,
		"release/1/x":     true,
		"release/1-draft": false,
		"x":               false,
	} {
		if got := plan.On.For("push", branch) != nil; got != want {
			t.Errorf("a push to %s starts a run: %t", branch, got)
		}
	}
}

func TestGlobsThatMultiplyOutAreRefused(t *testing.T) {
	for _, glob := range []string{strings.Repeat("a**", 30), "**a" + strings.Repeat("{a}", 1000)} {
		_, problem := cleanGlob(glob, "inputs")
		if problem == nil || (Names{glob}).Check() == nil {
			t.Errorf("%.20s is accepted", glob)
		}
	}
}

func FuzzGlob(f *testing.F) {
	f.Add(`{src,lib}/**_test.[ch]`)
	f.Add(`a\**{**/b,[,}]}***`)
	f.Fuzz(func(t *testing.T, text string) {
		glob, problem := cleanGlob(text, "inputs")
		if problem != nil {
			return
		}
		count := 0
		anyPattern(strings.TrimPrefix(glob, "!"), func(pattern string) bool {
			count++
			if !doublestar.ValidatePattern(pattern) || count > maxAlternatives {
				t.Fatalf("pattern %d of %q is %q", count, glob, pattern)
			}
			return false
		})
	})
}

package glob

import (
	"math/rand/v2"
	"path"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, test := range []struct{ globs, selected, left string }{
		{"src", "src src/a src/deep/.b", "src2 other/src"},
		{"*.go", "a.go .hidden.go", "src/a.go"},
		{"**/*.go", "a.go src/deep/a.go", "a.got"},
		{"**.js", "a.js .js src/deep/a.js", "a.jsx src/a.ts"},
		{". !**.md", "a docs/a", "a.md docs/deep/a.md"},
		{"src/**_test.{go,c}", "src/a_test.go src/a/b/c_test.c", "a_test.go src/a.go"},
		{"app**/main", "app/main apps/a/b/main", "appmain lib/main"},
		{`a\**b [*]*`, "a*xb *x", "a*x/b ax/b"},
		{". !docs docs/keep", "a docs/keep/x", "docs docs/a"},
		{"!docs .", "docs/a", ""},
		{"{a,b/c}/*", "a/x b/c/x/y", "a b/x"},
		{"app/[id]", "app/[id]/page app/i", "app/x"},
	} {
		list := Compile(strings.Fields(test.globs))
		for want, names := range map[bool]string{true: test.selected, false: test.left} {
			for _, name := range strings.Fields(names) {
				if list.Match(name) != want {
					t.Errorf("%q on %s: want %t", test.globs, name, want)
				}
			}
		}
	}
}

func TestReachesNeverHidesAMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	join := func(parts ...string) string {
		picked := make([]string, 1+random.IntN(4))
		for i := range picked {
			picked[i] = parts[random.IntN(len(parts))]
		}
		return path.Join(picked...)
	}
	pruned := 0
	for range 20000 {
		globs := make([]string, 1+random.IntN(3))
		for i := range globs {
			negation := []string{"", "", "!"}[random.IntN(3)]
			globs[i] = negation + join("a", "b", "*", "**", "a**", "**b", "?", "[ab]", "{a,b/a}")
		}
		list := Compile(globs)
		name := join("a", "b", "c")
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			if list.Reaches(folder) {
				continue
			}
			pruned++
			if list.Match(name) {
				t.Fatalf("%q selects %s, but does not reach %s", globs, name, folder)
			}
		}
	}
	if pruned == 0 {
		t.Error("no folder was ever left out")
	}
}

package forge

import (
	"strings"
	"testing"

	"github.com/google/go-github/v93/github"
)

func TestGiteaPatterns(t *testing.T) {
	for pattern, names := range map[string]struct{ matched, others string }{
		"v*":           {"v v1 v1/x", "V1 av1"},
		"v**.?":        {"v.1 v/a./", "v.12 vx1"},
		"v[0-9]":       {"v1", "va v12"},
		"v[!0-9]":      {"va", "v1"},
		"{a,b{c,d}}-*": {"a-1 bd-", "b-1 xa-1"},
		"a,b}]|(c)+":   {"a,b}]|(c)+", "a c"},
		`a\*`:          {"a*", "ab"},
		`/v\d/`:        {"v1 av1b", "vd"},
		"/":            {"/", "a"},
	} {
		compiled, err := compileGiteaPattern(pattern)
		if err != nil {
			t.Fatalf("%s: %v", pattern, err)
		}
		for want, list := range map[bool]string{true: names.matched, false: names.others} {
			for name := range strings.FieldsSeq(list) {
				if compiled.MatchString(name) != want {
					t.Errorf("%s on %s is not %v", pattern, name, want)
				}
			}
		}
	}
	for _, pattern := range []string{`v\d`, `v\`, "v[", "v[]", "v[!]", "v[^a]", "v[[:digit:]]", "{a,b", "/(/"} {
		if _, err := compileGiteaPattern(pattern); err == nil {
			t.Errorf("%s is accepted", pattern)
		}
	}
}

// covers reports whether a ruleset with one pattern to include and one to exclude covers a ref.
func covers(include, exclude, ref string) bool {
	return coversRef(&github.RepositoryRulesetRefConditionParameters{
		Include: []string{include},
		Exclude: []string{exclude},
	}, ref)
}

func TestGitHubPatterns(t *testing.T) {
	for pattern, names := range map[string]struct{ matched, others string }{
		"v*":       {"v v1", "v1/x V1"},
		"a/**":     {"a/b", "a a/b/c"},
		"a/**/*":   {"a/b a/b/c/d", "a ab/c"},
		"a**/**/*": {"a/b ab/c/d", "ab"},
		"v[!a-z]?": {"v12", "va2 v/2 v1/"},
		"{a,b}":    {"{a,b}", "a"},
	} {
		for want, list := range map[bool]string{true: names.matched, false: names.others} {
			for name := range strings.FieldsSeq(list) {
				if covers(tagPrefix+pattern, "", tagPrefix+name) != want ||
					covers("~ALL", tagPrefix+pattern, tagPrefix+name) == want {
					t.Errorf("%s on %s is not %v", pattern, name, want)
				}
			}
		}
	}
	for _, unclear := range []string{"v[^a]", `\v1`, "v["} {
		if covers(tagPrefix+unclear, "", tagPrefix+"v1") || covers("~ALL", tagPrefix+unclear, tagPrefix+"x") {
			t.Errorf("%s protects a tag", unclear)
		}
	}
}

func TestGitHubAPI(t *testing.T) {
	for origin, want := range map[string]string{
		"https://GitHub.com":             "https://api.github.com/",
		"https://team.ghe.com":           "https://api.team.ghe.com/",
		"https://github.com.example.com": "https://github.com.example.com/api/v3/",
	} {
		repo, err := (Address{Kind: GitHub, URL: origin + "/team/shop"}).locate()
		if err != nil || githubAPI(repo) != want {
			t.Errorf("%s: %v, %v", origin, repo, err)
		}
	}
}

// FuzzPatterns checks that a pattern without wildcards matches itself, and nothing longer.
func FuzzPatterns(f *testing.F) {
	for _, seed := range []string{"v1.0+(a)|$", "{a,[!b]}*", `/\d/`, "**/a/**"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		compiled, err := compileGiteaPattern(pattern)
		itself := covers(tagPrefix+pattern, "", tagPrefix+pattern)
		longer := covers(tagPrefix+pattern, "", tagPrefix+pattern+"x")
		if !isValidRef(tagPrefix+pattern) ||
			strings.Contains(pattern, "{") || strings.ToValidUTF8(pattern, "") != pattern {
			return
		}
		if err != nil || !compiled.MatchString(pattern) || compiled.MatchString(pattern+"x") || !itself || longer {
			t.Fatalf("%v, %v, %v, %v", compiled, err, itself, longer)
		}
	})
}

func FuzzAddress(f *testing.F) {
	f.Add("https://example.com/git/team/web/shop.git", "https://example.com/git/")
	f.Add("http://[::1]:3000/team/shop", "")
	f.Fuzz(func(t *testing.T, url, base string) {
		repo, err := Address{Kind: GitLab, URL: url, Base: base}.locate()
		if err != nil {
			return
		}
		hasUnsafePath := strings.ContainsAny(repo.path(), "%?# ") || strings.Contains("/"+repo.path()+"/", "/../")
		if repo.base.User != nil || repo.owner == "" || repo.name == "" || hasUnsafePath {
			t.Fatalf("%+v", repo)
		}
	})
}

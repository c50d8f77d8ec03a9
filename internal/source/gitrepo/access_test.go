package gitrepo

import (
	"encoding/pem"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"strings"
	"testing"
)

func TestMirrorCheck(t *testing.T) {
	for _, text := range []string{
		"https://git.example/a/b.git", "http://[::1]:3000/a%20b/", "ssh://git@git.example:22/a", "git@git.example:a/b",
		"/srv/a",
	} {
		if err := (Mirror{URL: text}).Check(); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range []string{
		"", "a/b", "ext::sh", "-a:b", "git://git.example/a", "ssh://-oProxyCommand=a/b",
		"https://git.example/a?" + hostPassword,
		"https://" + hostPassword + "@git.example/a", "ssh://git:" + hostPassword + "@git.example/a",
		"git:" + hostPassword + "@git.example:a",
	} {
		err := Mirror{URL: text}.Check()
		wantMistake(t, err, "")
		if err != nil && hasPassword(err.Error()) {
			t.Errorf("%v has the password", err)
		}
	}
	wantMistake(t, Mirror{URL: "/srv/a", Reads: []string{"../b"}}.Check(), "https://")
}

// This only asks for decisions, and calls no host.
func TestMirrorDecidesHowToRead(t *testing.T) {
	const refused, anonymous, identified = "refused", "anonymous", "identified"
	m := Mirror{
		URL:      "https://git.example/team/app.git",
		Password: hostPassword,
		Reads: []string{
			"https://git.example/libs/", "http://old.example/a.git", "git@git.example:libs", "/srv/libs",
		},
	}
	for text, want := range map[string][2]string{
		"../app":                                  {identified, identified},
		"https://GIT.example:443/team/app/":       {identified, identified},
		"./below":                                 {anonymous, anonymous},
		"../../libs/a":                            {identified, anonymous},
		"../../libs/../team/b":                    {anonymous, anonymous},
		"http://old.example/a":                    {identified, anonymous},
		"https://git.example/libs-private/a":      {anonymous, anonymous},
		"https://git.example:8443/libs/a":         {anonymous, refused},
		"https://git.example.other.example/libs":  {anonymous, refused},
		"https://git.example@other.example/libs":  {anonymous, refused},
		"http://git.example/libs/a":               {refused, refused},
		"https://git.example/libs/../team/b":      {refused, refused},
		"https://git.example/libs/%2e%2E/team/b":  {refused, refused},
		"https://git.example/libs/%252e%252e/b":   {refused, refused},
		"https://git.example/libs/..%2fteam/b":    {refused, refused},
		"https://git.example/libs/..;/team/b":     {refused, refused},
		`https://git.example/libs/..\team/b`:      {refused, refused},
		"https://other.example#@git.example/libs": {refused, refused},
		"https://a:b@git.example/libs/a":          {refused, refused},
		"git@git.example:libs/a":                  {identified, refused},
		"root@git.example:libs/a":                 {refused, refused},
		"git@git.example:team/app.git":            {refused, refused},
		"git://git.example/libs/a":                {refused, refused},
		"file:///srv/libs/a":                      {identified, refused},
		"file:///srv/libs/%2e%2e/b":               {refused, refused},
		"/srv/libs/../b":                          {refused, refused},
		"ext::sh":                                 {refused, refused},
	} {
		var got [2]string
		for i := range got {
			m.Stranger = i == 1
			switch s, err := m.other(must(m.own()).location, text); {
			case err != nil:
				wantMistake(t, err, "`ingot admin repo connect --read URL`")
				got[i] = refused
			case s.password != "" || !s.isHTTP():
				got[i] = identified
			default:
				got[i] = anonymous
			}
		}
		if got != want {
			t.Errorf("%s: got %v for a member and a stranger, want %v", text, got, want)
		}
	}
}

func TestMirrorSendsThePasswordOnlyWhereAllowed(t *testing.T) {
	h := newHost(t)
	elsewhere := newHost(t)
	ctx := t.Context()
	lib := h.repo("libs/ci")
	commit := lib.commit("ci.yml", "jobs:", "other", "")
	lib.git("tag", "--annotate", "--message=release", "v1")
	lib.commit("ci.yml", "later")
	member := h.mirror("app")
	member.Reads = []string{h.url + "/libs"}
	files, got, err := member.Include(ctx, "../libs/ci", "v1", "")
	check(err)
	equal(t, got, commit)
	equal(t, contents(files), map[string]string{"ci.yml": "jobs:"})
	equal(t, h.gotCredentials(), "libs/ci")

	// Neither the account's credentials nor the copy from above may help these.
	home := folder{t, os.Getenv("HOME")}
	home.write(".netrc", "default login ingot password "+hostPassword+"\n", "askpass", "#!/bin/sh\necho "+hostPassword)
	check(os.Chmod(home.path("askpass"), 0o700))
	t.Setenv("GIT_ASKPASS", home.path("askpass"))
	home.git("config", "--global", "credential.helper", "!printf 'username=ingot\\npassword="+hostPassword+"\\n' #")
	stranger := member
	unlisted := member
	stranger.Stranger = true
	unlisted.Reads = nil
	for _, m := range []Mirror{stranger, unlisted} {
		_, _, err = m.Include(ctx, "../libs/ci", "v1", commit)
		wantMistake(t, err, "--read URL")
	}
	equal(t, h.gotCredentials(), "")

	h.redirect("libs/moved", elsewhere.url+"/libs/ci")
	h.redirect("libs/sideways", h.url+"/private")
	for _, name := range []string{"../libs/moved", "../libs/sideways"} {
		_, _, err = member.Include(ctx, name, "", "")
		wantMistake(t, err, "has moved")
	}
	equal(t, h.gotCredentials(), "libs/moved libs/moved.git libs/sideways libs/sideways.git")
	equal(t, elsewhere.gotCredentials(), "")

	commit = h.repo("libs/plain.git").commit()
	h.redirect("libs/plain", h.url+"/libs/plain.git")
	_, got, err = member.Include(ctx, "../libs/plain", "", "")
	check(err)
	equal(t, got, commit)
}

func TestMirrorReadsAnotherHostAnonymously(t *testing.T) {
	h := newHost(t)
	elsewhere := newHost(t)
	secure := httptest.NewTLSServer(elsewhere.handler)
	defer secure.Close()
	h.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	t.Setenv("GIT_SSL_CAINFO", h.path("ca.pem"))
	commit := elsewhere.repo("public/ci").commit("ci.yml", "jobs:")
	m := h.mirror("app")
	elsewhere.redirect("renamed", secure.URL+"/public/ci")
	elsewhere.redirect("downgraded", elsewhere.url+"/public/ci")

	_, got, err := m.Include(t.Context(), secure.URL+"/renamed", "main", "")
	check(err)
	equal(t, got, commit)
	_, _, err = m.Include(t.Context(), secure.URL+"/downgraded", "main", "")
	if err == nil {
		t.Error("a redirect to plain HTTP was followed")
	}
	m.Stranger = true
	_, _, err = m.Include(t.Context(), secure.URL+"/renamed", "", commit)
	wantMistake(t, err, "--read URL")
	equal(t, elsewhere.gotCredentials(), "")
}

func FuzzLocation(f *testing.F) {
	for _, text := range []string{
		"../libs/a", "https://git.example/libs/%2e%2e/a", "git@git.example:a", "file:///a", "https://a@[::1]:443/b/",
	} {
		f.Add(text)
	}
	base := must(parseLocation("https://git.example/app"))
	libs := must(parseLocation("https://git.example/libs"))
	f.Fuzz(func(t *testing.T, text string) {
		l, err := base.resolve(text)
		if err != nil || !libs.covers(l) || libs.is(l) {
			return
		}
		parsed, err := url.Parse(l.String())
		if err != nil || parsed.Scheme != "https" ||
			parsed.Host != "git.example" || !strings.HasPrefix(path.Clean(parsed.Path), "/libs/") {
			t.Errorf("%q, as %s, passes for being below %s: %v", text, l, libs, err)
		}
	})
}

package gitmirror

import (
	"encoding/pem"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/source/gittest"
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
		gittest.WantMistake(t, err, "")
		if err != nil && hasPassword(err.Error()) {
			t.Errorf("%v has the password", err)
		}
	}
	gittest.WantMistake(t, Mirror{URL: "/srv/a", Reads: []string{"../b"}}.Check(), "https://")
}

// This test only asks for decisions, and calls no host.
func TestMirrorDecidesHowToRead(t *testing.T) {
	const refused, anonymous, identified = "refused", "anonymous", "identified"
	mirror := Mirror{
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
			mirror.FromFork = i == 1
			dependency, err := mirror.dependencyClone(gittest.Must(mirror.projectClone()).remote.location, text)
			switch {
			case err != nil:
				gittest.WantMistake(t, err, "`ingot admin repo connect --read URL`")
				got[i] = refused
			case dependency.remote.password != "" || !dependency.remote.isHTTP():
				got[i] = identified
			default:
				got[i] = anonymous
			}
		}
		if got != want {
			t.Errorf("%s: got %v for a member and for a fork, want %v", text, got, want)
		}
	}
}

func TestMirrorSendsThePasswordOnlyWhereAllowed(t *testing.T) {
	forge := newHost(t)
	elsewhere := newHost(t)
	ctx := t.Context()
	lib := forge.repo("libs/ci")
	commit := lib.Commit("ci.yml", "jobs:", "other", "")
	lib.Git("tag", "--annotate", "--message=release", "v1")
	lib.Commit("ci.yml", "later")
	member := forge.mirror("app")
	member.Reads = []string{forge.url + "/libs"}
	files, got, err := member.Include(ctx, "../libs/ci", "v1", "")
	gittest.Check(err)
	gittest.Equal(t, got, commit)
	gittest.Equal(t, gittest.Contents(files), map[string]string{"ci.yml": "jobs:"})
	gittest.Equal(t, forge.gotCredentials(), "libs/ci")

	// Neither the account's credentials nor the clone that the password has filled may help the next two mirrors.
	home := gittest.Folder{T: t, Dir: os.Getenv("HOME")}
	home.Write(".netrc", "default login ingot password "+hostPassword+"\n", "askpass", "#!/bin/sh\necho "+hostPassword)
	gittest.Check(os.Chmod(home.Path("askpass"), 0o700))
	t.Setenv("GIT_ASKPASS", home.Path("askpass"))
	home.Git("config", "--global", "credential.helper", "!printf 'username=ingot\\npassword="+hostPassword+"\\n' #")
	fork := member
	unlisted := member
	fork.FromFork = true
	unlisted.Reads = nil
	for _, mirror := range []Mirror{fork, unlisted} {
		_, _, err = mirror.Include(ctx, "../libs/ci", "v1", commit)
		gittest.WantMistake(t, err, "--read URL")
	}
	gittest.Equal(t, forge.gotCredentials(), "")

	forge.redirect("libs/moved", elsewhere.url+"/libs/ci")
	forge.redirect("libs/sideways", forge.url+"/private")
	for _, name := range []string{"../libs/moved", "../libs/sideways"} {
		_, _, err = member.Include(ctx, name, "", "")
		gittest.WantMistake(t, err, "has moved")
	}
	gittest.Equal(t, forge.gotCredentials(), "libs/moved libs/moved.git libs/sideways libs/sideways.git")
	gittest.Equal(t, elsewhere.gotCredentials(), "")

	commit = forge.repo("libs/plain.git").Commit()
	forge.redirect("libs/plain", forge.url+"/libs/plain.git")
	_, got, err = member.Include(ctx, "../libs/plain", "", "")
	gittest.Check(err)
	gittest.Equal(t, got, commit)
}

func TestMirrorReadsAnotherHostAnonymously(t *testing.T) {
	forge := newHost(t)
	elsewhere := newHost(t)
	secure := httptest.NewTLSServer(elsewhere.handler)
	defer secure.Close()
	forge.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	t.Setenv("GIT_SSL_CAINFO", forge.Path("ca.pem"))
	commit := elsewhere.repo("public/ci").Commit("ci.yml", "jobs:")
	mirror := forge.mirror("app")
	elsewhere.redirect("renamed", secure.URL+"/public/ci")
	elsewhere.redirect("downgraded", elsewhere.url+"/public/ci")

	_, got, err := mirror.Include(t.Context(), secure.URL+"/renamed", "main", "")
	gittest.Check(err)
	gittest.Equal(t, got, commit)
	_, _, err = mirror.Include(t.Context(), secure.URL+"/downgraded", "main", "")
	if err == nil {
		t.Error("a redirect to plain HTTP was followed")
	}
	mirror.FromFork = true
	_, _, err = mirror.Include(t.Context(), secure.URL+"/renamed", "", commit)
	gittest.WantMistake(t, err, "--read URL")
	gittest.Equal(t, elsewhere.gotCredentials(), "")
}

func FuzzLocation(f *testing.F) {
	for _, text := range []string{
		"../libs/a", "https://git.example/libs/%2e%2e/a", "git@git.example:a", "file:///a", "https://a@[::1]:443/b/",
	} {
		f.Add(text)
	}
	base := gittest.Must(parseLocation("https://git.example/app"))
	libs := gittest.Must(parseLocation("https://git.example/libs"))
	f.Fuzz(func(t *testing.T, text string) {
		target, err := base.resolve(text)
		if err != nil || !libs.covers(target) || libs.sameRepository(target) {
			return
		}
		parsed, err := url.Parse(target.String())
		if err != nil || parsed.Scheme != "https" ||
			parsed.Host != "git.example" || !strings.HasPrefix(path.Clean(parsed.Path), "/libs/") {
			t.Errorf("%q, as %s, passes for being below %s: %v", text, target, libs, err)
		}
	})
}

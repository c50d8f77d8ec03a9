package job

import (
	"testing"
	"time"
)

func TestHostGlobs(t *testing.T) {
	for _, c := range []struct {
		glob HostGlob
		host Host
		want bool
	}{
		{"dl.test", "dl.test", true},
		{"dl.test", "dl.test.evil.test", false},
		{"*.dl.test", "eu.mirror.dl.test", true},
		{"*.dl.test", "dl.test", false},
		{"*.dl.test", "otherdl.test", false},
		{"10.0.*", "10.0.3.4", true},
		{"**", UnknownHost, false},
		{AnyHost, UnknownHost, true},
	} {
		if got := c.glob.Matches(c.host); got != c.want {
			t.Errorf("%q matches %q: got %t", c.glob, c.host, got)
		}
	}
}

func TestOutsideSaysWhatWouldAllowIt(t *testing.T) {
	downloads := Downloads{Hosts: []HostGlob{"*.dl.test"}, SiteHosts: []HostGlob{"mirror.test"}}
	spec := Spec{Steps: []Step{{Name: "fetch", Downloads: downloads}, {Name: "send", Downloads: downloads}}}
	outsideOf := func(first, second []Host) *Outside {
		return spec.Outside(&Result{Steps: []StepResult{{Reached: first}, {Reached: second}}})
	}
	if got := outsideOf([]Host{"a.dl.test"}, []Host{"mirror.test"}); got != nil {
		t.Errorf("downloads alone give %+v", got)
	}
	got := outsideOf([]Host{"a.dl.test"}, []Host{"hook.test"})
	if got.Cause() != `step "send" connected to hook.test` || got.Allow != `downloads: ["*.dl.test", hook.test]` {
		t.Errorf("got %+v", got)
	}
	got = outsideOf([]Host{UnknownHost}, []Host{"hook.test"})
	if got.Cause() != `step "fetch" and 1 more connected to hook.test, a host that Ingot cannot name` ||
		got.Allow != "reuse: 24h" {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyADownloadHasItsAge(t *testing.T) {
	download := StepResult{Reached: []Host{"dl.test"}}
	for _, c := range []struct {
		step    Step
		earlier StepResult
		want    time.Duration
	}{
		{Step{Downloads: Downloads{MaxAge: DownloadAge}}, StepResult{}, 0},
		{Step{Downloads: Downloads{MaxAge: DownloadAge}}, download, DownloadAge},
		{Step{Downloads: Downloads{MaxAge: DownloadAge}, MaxAge: time.Hour}, download, time.Hour},
		{Step{Downloads: Downloads{MaxAge: DownloadAge}, MaxAge: 7 * DownloadAge}, download, DownloadAge},
		{Step{MaxAge: 7 * DownloadAge}, download, 7 * DownloadAge},
	} {
		if got := c.step.AgeLimit(c.earlier); got != c.want {
			t.Errorf("%+v after %+v: got %s, want %s", c.step, c.earlier, got, c.want)
		}
	}
}

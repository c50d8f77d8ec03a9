package main

import "testing"

func TestSlug(t *testing.T) {
	if got, want := slug("Hello, World!"), "hello-world"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

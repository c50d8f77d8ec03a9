package cache

import (
	"context"
	"testing"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

func TestForksHaveConcurrencyGroupsOfTheirOwn(t *testing.T) {
	store, err := cas.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	namespaces := []Namespace{
		{Project: "shop", Scope: Trusted},
		{Project: "shop", Scope: Fork, Fork: NewForkID("one")},
		{Project: "shop", Scope: Fork, Fork: NewForkID("two")},
	}
	arrivals := make([]Arrival, len(namespaces))
	for i, namespace := range namespaces {
		arrivals[i], err = New(store, namespace).Arrive(t.Context(), namespace.ScopeName())
		if err != nil {
			t.Fatal(err)
		}
	}
	// The newest takes the group first, and none lets go of it. A run that has to wait gives up.
	for i := len(namespaces) - 1; i >= 0; i-- {
		ctx, giveUp := context.WithCancel(t.Context())
		claim := cas.Claim{Waiting: func(cas.Holder) { giveUp() }}
		release, newer, err := New(store, namespaces[i]).
			HoldGroup(ctx, "site", func() Arrival { return arrivals[i] }, claim)
		giveUp()
		if err != nil || newer != "" {
			t.Fatalf("%v has no turn: %v, or has been overtaken by %q", namespaces[i], err, newer)
		}
		t.Cleanup(release)
	}
}

func TestNoForkHasTheNameThatAllOnceShared(t *testing.T) {
	const common = `"fork" "shop" ["key"]`
	for _, fork := range []ForkID{"", NewForkID("one")} {
		if name := (Namespace{Project: "shop", Scope: Fork, Fork: fork}).Name("key"); name == common {
			t.Errorf("the fork %q has the name %s", fork, name)
		}
	}
	if name := (Namespace{Project: "shop", Scope: Branch}).Name("key"); name != `"branch" "shop" ["key"]` {
		t.Errorf("what a branch has stored is lost, as its name is now %s", name)
	}
}

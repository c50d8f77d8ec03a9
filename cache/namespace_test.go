package cache

import "testing"

// An earlier release kept all forks of a project in one namespace, in which any of them may have left a forged result.
func TestNoForkHasTheNameThatAllOnceShared(t *testing.T) {
	const common = `"fork" "shop" ["key"]`
	for _, fork := range []ForkID{"", NewForkID("one")} {
		namespace := Namespace{Project: "shop", Scope: Fork, Fork: fork}
		if name := namespace.Name("key"); name == common {
			t.Errorf("the fork %q has the name %s", fork, name)
		}
	}

	branch := Namespace{Project: "shop", Scope: Branch}
	if name := branch.Name("key"); name != `"branch" "shop" ["key"]` {
		t.Errorf("what a branch has stored is lost, as its name has changed to %s", name)
	}
}

func TestNoNamespaceFindsTheResultsOrStepsOfAnother(t *testing.T) {
	namespaces := []Namespace{
		trustedShop,
		{Project: "shop", Scope: Branch},
		{Project: "shop", Scope: Local},
		{Project: "bank", Scope: Trusted},
		forkOfShop("one"),
		forkOfShop("two"),
	}
	store := newStore(t)
	for _, writer := range namespaces {
		spec := newSpec()
		spec.Steps[0].Run = writer.Name("script")
		stepKey := spec.StepKey(0, "")
		must(t, New(store, writer).Save(spec, passedResult(spec)))
		must(t, New(store, writer).SaveStep("host", stepKey, passedStep()))

		for _, reader := range namespaces {
			result, _ := New(store, reader).Lookup(spec)
			_, hasStep := New(store, reader).LookupStep("host", stepKey, &spec.Steps[0])
			want := reader == writer
			if (result != nil) != want || hasStep != want {
				t.Errorf("of %v, %v finds the result: %t, and the step: %t", writer, reader, result != nil, hasStep)
			}
		}
	}
}

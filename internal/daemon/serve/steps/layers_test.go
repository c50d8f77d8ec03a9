package steps

import (
	"testing"
	"time"

	"github.com/moby/buildkit/executor"

	"github.com/ingot-ci/ingot/translate/stepcall"
)

func TestLayersAreForgottenOnceBuildKitHasLostThem(t *testing.T) {
	layers := newBuildLayers()
	built := time.Now().Add(-time.Second)
	for _, name := range []string{"kept", "evicted", "rebuilt", "dropped", "discarded"} {
		layers.record(&executor.Meta{Args: []string{name}, ExtraHosts: []executor.HostIP{{Host: name}}})
	}
	layers.drop("DROPPED")
	layers.drop("discarded")
	// Each dropped generation has an entry for its command and one for its mark.
	layers.forget(nil, time.Now())
	if len(layers.made) != 3 || len(layers.dropped) != 4 {
		t.Errorf("of layers that may not be listed yet, it knows only %v and %v", layers.made, layers.dropped)
	}

	const prefix = stepcall.DescriptionPrefix
	later := built.AddDate(0, 1, 0)
	layers.forget(map[string]time.Time{
		prefix + "kept":    built,
		prefix + "dropped": built,
		prefix + "rebuilt": later,
	}, later)
	if len(layers.made) != 1 || len(layers.dropped) != 1 {
		t.Errorf("it still knows %v and %v", layers.made, layers.dropped)
	}
	layers.drop("kept")
	if !layers.isDropped(prefix+"kept", built) || !layers.isDropped(prefix+"dropped", built) {
		t.Error("it has forgotten a layer that BuildKit still has")
	}
}

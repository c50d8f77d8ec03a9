package cachemount

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

func TestWhenAStepLeavesACacheIntact(t *testing.T) {
	hashed := "ab/" + strings.Repeat("ab", 32) + "-a"
	bookkeepingFiles := []string{
		hashed,
		"_logs/debug.log",
		"cache/download/example.com/m/@v/list",
		"archive-v0/id/module.py",
		"v6/npm-left-pad-1.3.0-" + strings.Repeat("ab", 20) + "-integrity/node_modules/left-pad/index.js",
	}
	for name, test := range map[string]struct {
		before, written []string
		removed         string
		isKilled        bool
		want            bool
	}{
		"no write":               {before: []string{"sub/app"}, want: true},
		"a new file":             {before: []string{"sub/app"}, written: []string{"sub/new"}, want: true},
		"bookkeeping":            {before: bookkeepingFiles, written: bookkeepingFiles, want: true},
		"a replaced file":        {before: []string{"sub/app"}, written: []string{"sub/app"}},
		"a removed file":         {before: []string{"sub/app", "other"}, removed: "sub/app"},
		"the first file":         {written: []string{"app"}},
		"a step that is cut off": {before: []string{"sub/app"}, isKilled: true},
	} {
		t.Run(name, func(t *testing.T) {
			v := newTestVolume(t)
			data := v.path(stepcall.VolumeData)
			write := func(names []string, content string) {
				for _, name := range names {
					v.check(os.MkdirAll(filepath.Dir(filepath.Join(data, name)), 0o755))
					v.check(os.WriteFile(filepath.Join(data, name), []byte(content), 0o644))
				}
			}
			write(test.before, "old")

			use := v.beginStep(v.step(daemon.WatchRequest{Execution: "step", WatchCaches: true}))
			write(test.written, "newer")
			if test.removed != "" {
				v.check(os.Remove(filepath.Join(data, test.removed)))
			}
			exit := &daemon.Exit{OutOfMemory: test.isKilled}
			use.End(t.Context(), exit, nil)
			if got := len(exit.Intact) > 0; got != test.want {
				t.Errorf("got %t", got)
			}
		})
	}
}

package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

const (
	// tolerance is how far two clocks may differ.
	tolerance = time.Minute
	// firstYear is that of the first release.
	firstYear = 2026
	setClock  = "set the clock, as with `sudo timedatectl set-ntp true`"
)

func clock(_ context.Context, h home.Home) []Finding { return clockAt(time.Now(), h) }

func clockAt(now time.Time, h home.Home) []Finding {
	text := now.UTC().Format(time.DateTime) + " UTC"
	if now.Year() < firstYear || now.Year() > firstYear+30 {
		return conclude("clock", "", minor,
			fault.WithFix(fmt.Errorf("it is not %s; certificates and tokens will be refused", text), setClock))
	}
	var problem error
	if ahead := latestUse(h).Sub(now); ahead > tolerance {
		problem = fault.WithFix(fmt.Errorf("files in %s are dated up to %s ahead, and are not evicted until then",
			h.Store(), ahead.Round(time.Minute)),
			setClock+"; if it is right, run `find . -newermt now -exec touch {} +` in that folder")
	}
	return conclude("clock", text, minor, problem)
}

// latestUse looks at enough of the store to notice a clock that went back, and not at all of a large one.
func latestUse(h home.Home) (latest time.Time) {
	left := 20_000
	_ = filepath.WalkDir(h.Store(), func(_ string, entry fs.DirEntry, err error) error {
		left--
		if err != nil || left < 0 {
			return fs.SkipAll
		}
		if info, err := entry.Info(); err == nil && info.ModTime().After(latest) {
			latest = info.ModTime()
		}
		return nil
	})
	return latest
}

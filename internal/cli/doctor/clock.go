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
	// maxClockSkew is how far two clocks may differ.
	maxClockSkew = time.Minute
	// A clock is surely wrong before firstYear, the year of Ingot's first release, and after lastYear.
	firstYear = 2026
	lastYear  = firstYear + 30

	fixClock = "set the clock, as with `sudo timedatectl set-ntp true`"
)

// checkClock checks that the time is plausible, and not earlier than the dates of the files in the store.
func checkClock(_ context.Context, h home.Home) []Finding { return checkClockAt(time.Now(), h) }

func checkClockAt(now time.Time, h home.Home) []Finding {
	text := now.UTC().Format(time.DateTime) + " UTC"
	if now.Year() < firstYear || now.Year() > lastYear {
		problem := fmt.Errorf("it is not %s; certificates and tokens will be refused", text)
		return findingsOf("clock", "", minor, fault.WithFix(problem, fixClock))
	}

	if ahead := latestUse(h).Sub(now); ahead > maxClockSkew {
		const format = "files in %s are dated up to %s ahead, and are not evicted until then"
		const fix = fixClock + "; if it is right, run `find . -newermt now -exec touch {} +` in that folder"
		problem := fmt.Errorf(format, h.Store(), ahead.Round(time.Minute))
		return findingsOf("clock", "", minor, fault.WithFix(problem, fix))
	}
	return findingsOf("clock", text, minor)
}

// latestUse returns the latest date among the files of the store. Of a large store it reads only a part, which is
// enough to notice a clock that went back.
func latestUse(h home.Home) time.Time {
	const maxEntries = 20_000
	var latest time.Time
	visited := 0
	_ = filepath.WalkDir(h.Store(), func(_ string, entry fs.DirEntry, err error) error {
		visited++
		if err != nil || visited > maxEntries {
			return fs.SkipAll
		}
		if info, err := entry.Info(); err == nil && info.ModTime().After(latest) {
			latest = info.ModTime()
		}
		return nil
	})
	return latest
}

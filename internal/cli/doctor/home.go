package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/internal/system"
)

// checkHome checks that the store can be written.
func checkHome(_ context.Context, h home.Home) []Finding {
	return findingsOf("home", h.Dir, fatal, tryWriting(h))
}

func tryWriting(h home.Home) error {
	store, err := cas.Open(h.Store())
	if err != nil {
		return err
	}
	probe, err := store.Temp()
	if err != nil {
		return fault.WithFix(err, "set INGOT_HOME to a folder that you can write")
	}
	return probe.Close()
}

// checkSettings checks that the settings can be read, and that the mirrors in them are valid.
func checkSettings(_ context.Context, h home.Home) []Finding {
	config, err := h.Config()
	if err != nil {
		return findingsOf("settings", "", fatal, err)
	}
	_, err = images.New(images.Options{Mirrors: config.Mirrors})

	budget := humanize.Bytes(uint64(config.DiskBudget))
	detail := fmt.Sprintf("%d jobs at a time, a disk budget of %s (%s)", config.Parallel, budget, h.ConfigFile)
	return findingsOf("settings", detail, fatal, err)
}

const fixFullDisk = "run `ingot cache prune --all`, or set INGOT_HOME to a folder on a larger disk"

// checkDisk checks the free space and the filesystem of the home's disk.
func checkDisk(_ context.Context, h home.Home) []Finding {
	const (
		warnBelow = 2 * humanize.GByte
		failBelow = 16 * humanize.MByte
	)
	free, err := system.FreeSpace(h.Dir)
	finding := Finding{Subject: "disk", Detail: humanize.Bytes(uint64(free)) + " free", Problem: err}
	if err == nil && free < warnBelow {
		finding.Problem = fault.WithFix(errors.New("only "+finding.Detail), fixFullDisk)
		finding.Minor = free >= failBelow
	}
	return append([]Finding{finding}, checkFilesystem(h.Dir)...)
}

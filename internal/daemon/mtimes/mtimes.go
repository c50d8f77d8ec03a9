// Package mtimes keeps tools that trust mtimes, such as make and cargo, correct when their output lives in a cache
// mount.
//
// Source files all arrive with one old mtime, and the files of a reused step have the time of its execution. Either
// kind would appear older than an output that was made from different content. So each cache mount has a ledger of the
// files that its steps had in their workspaces, and a file whose content differs from the ledger's is moved forward in
// time. All other files stay as they are, so the tool's work stays incremental.
package mtimes

import (
	"context"
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Mount locates a cache mount on the daemon's disk.
type Mount struct {
	// Data is the folder that steps see.
	Data string
	// Ledger is the file of the mount's ledger.
	Ledger string
}

// Step identifies a step from run to run, and says how it builds.
type Step struct {
	Name string
	// Recipe is a hash that changes with the step's image, script and variables.
	Recipe string
	// Command is the step's script, if that may run other scripts from the workspace. Their content counts as part of
	// the recipe.
	Command string
	// Variables is a hash that changes with the variables of any step of the job. It distinguishes jobs that would
	// build different things from the same files.
	Variables string
}

// bit returns the set that holds only this step.
func (s Step) bit() stepSet {
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, s.Name)
	return 1 << (hash.Sum64() % 64)
}

// Use is one step's use of its cache mounts, from Begin to End.
type Use struct {
	mounts []Mount
	began  instant
	// files holds the workspace as the step found it.
	files workspaceFiles
}

// Begin sets the mtimes in a workspace for a step that is about to run with the mounts. Nothing else may be using the
// workspace or the mounts' ledgers during the call.
func Begin(ctx context.Context, workspace string, step Step, mounts []Mount) (*Use, error) {
	began := time.Now().UnixNano()
	ledgers := make([]*ledger, len(mounts))
	var reading sync.WaitGroup
	for i, mount := range mounts {
		reading.Go(func() { ledgers[i] = readLedger(mount, began) })
	}
	files, err := listFiles(ctx, workspace)
	reading.Wait()
	if err != nil {
		return nil, err
	}
	if err := fillInSums(ctx, workspace, files, ledgers); err != nil {
		return nil, err
	}

	step.Recipe = recipeWithScripts(workspace, files, ledgers, step)
	for i, ledger := range ledgers {
		ledger.beginStep(files, step, began)
		if err := ledger.write(mounts[i]); err != nil {
			return nil, err
		}
	}
	if err := raiseMtimes(workspace, files); err != nil {
		return nil, err
	}
	return &Use{mounts: mounts, began: began, files: files}, nil
}

// raiseMtimes moves each file that is older than its floor forward to that floor.
func raiseMtimes(workspace string, files workspaceFiles) error {
	// An overlay copies each file to its upper layer and waits for the disk. Many files can wait together.
	const concurrency = 32
	var group errgroup.Group
	group.SetLimit(concurrency)
	for name, file := range files {
		if file.stat.Mtime >= file.floor {
			continue
		}
		file.stat.Mtime = file.floor
		group.Go(func() error {
			floor := unix.NsecToTimespec(file.floor)
			times := []unix.Timespec{floor, floor}
			if err := unix.UtimesNanoAt(unix.AT_FDCWD, workspace+name, times, unix.AT_SYMLINK_NOFOLLOW); err != nil {
				return &fs.PathError{Op: "set mtime", Path: name, Err: err}
			}
			return nil
		})
	}
	return group.Wait()
}

// End records in each ledger which files the step has written to the workspace. Nothing else may be using the
// ledgers during the call.
func (u *Use) End(ctx context.Context, workspace string) error {
	files, err := listFiles(ctx, workspace)
	if err != nil {
		return err
	}
	written := map[string]stat{}
	for name, after := range files {
		before := u.files[name]
		if before == nil || before.stat.Mtime != after.stat.Mtime || before.stat.Size != after.stat.Size {
			written[name] = after.stat
		}
	}

	var errs []error
	for _, mount := range u.mounts {
		// Other steps may have changed the ledger since Begin.
		ledger := readLedger(mount, time.Now().UnixNano())
		ledger.endStep(written, u.began)
		errs = append(errs, ledger.write(mount))
	}
	return errors.Join(errs...)
}

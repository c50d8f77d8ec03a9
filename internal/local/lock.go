package local

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local/revision"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
)

// LockOptions says how Lock brings a project's lock up to date.
type LockOptions struct {
	Params, Vars map[string]string
	// Check changes nothing, and fails unless the lock lists exactly what the pipeline uses.
	Check bool
	// Update resolves pins again: the pins in Names, or all pins if Names is empty.
	Update bool
	// Names holds images and git URLs.
	Names []string
	// Platform is the platform for jobs that do not set one. It defaults to the lock's, and then this machine's.
	Platform string
	// ShowProblems is called once the pipeline has been checked, also if it has no problems.
	ShowProblems func(*Loaded)
}

// LockResult is what Lock has done.
type LockResult struct {
	Lock *images.Lock
	// Written is false if the lock was up to date.
	Written bool
	// Changes has a line for each pin that was added, moved or dropped.
	Changes []string
}

// Lock pins the images and git includes that a project's pipeline uses, and drops the pins that it does not use.
func Lock(ctx context.Context, p project.Project, options LockOptions) (LockResult, error) {
	loadOptions := LoadOptions{Params: options.Params, Locked: options.Check, updates: options.updatesInclude}
	l, err := Load(ctx, p, loadOptions)
	if err != nil {
		return LockResult{}, err
	}
	used, usedErr := l.usedImages(ctx, options.Vars)
	if options.Check {
		l.requirePins(used)
	}
	options.ShowProblems(l)
	if err := cmp.Or(l.Err(), usedErr); err != nil {
		return LockResult{}, err
	}

	next, err := l.nextLock(options, used)
	if err != nil {
		return LockResult{}, err
	}
	if !options.Check {
		if err := resolvePins(ctx, next, used, options.updatesAll()); err != nil {
			return LockResult{}, err
		}
	}

	changes := slices.Concat(pinChanges(l.Lock.Images, next.Images), pinChanges(l.Lock.Includes, next.Includes))
	if len(changes) == 0 && (options.Check || next.Platform == l.Lock.Platform) {
		return LockResult{Lock: next}, nil
	}
	if options.Check {
		// Missing pins were reported above, so any change that remains is the removal of an unused pin.
		unused := strings.TrimPrefix(changes[0], droppedPrefix)
		err := fmt.Errorf("%s pins %s, which the pipeline does not use", l.LockName(), unused)
		return LockResult{}, fault.Mistake(err, lockFix)
	}

	if err := l.WriteLock(next); err != nil {
		return LockResult{}, fault.WithFix(err, "make the folder writable, and see that its disk has room")
	}
	return LockResult{Lock: next, Written: true, Changes: changes}, nil
}

func (o LockOptions) updatesAll() bool { return o.Update && len(o.Names) == 0 }

func (o LockOptions) updatesInclude(include images.Include) bool {
	isNamed := slices.ContainsFunc(o.Names, func(name string) bool { return namesInclude(name, include) })
	return o.updatesAll() || (o.Update && isNamed)
}

// namesInclude reports whether a name means an include, with or without its ref.
func namesInclude(name string, include images.Include) bool {
	return name == include.URL || name == include.String()
}

// usedImages returns the images of all jobs, whatever their conditions.
func (l *Loaded) usedImages(ctx context.Context, vars map[string]string) (imageUses, error) {
	current, err := revision.Open(ctx, l.Root, revision.Options{}, func(string) {})
	if err != nil {
		return nil, err
	}
	run, err := current.Context(ctx, nil)
	if err != nil {
		return nil, err
	}
	run.Vars = vars
	run.Unconditional = true
	// The problems are dropped, as a value that is wrong in this context belongs to a job that would not run in it.
	plan, _, _ := l.Parsed.Bind(run)

	tree, err := source.List(ctx, source.Options{Root: l.Root})
	if err != nil {
		return nil, err
	}
	used, problems := preflight.TaggedImages(ctx, plan.Jobs(), tree)
	l.Problems = append(l.Problems, problems...)
	return used, nil
}

// nextLock returns the lock for what the pipeline uses. An image that is new, or named for an update, has no
// digest yet.
func (l *Loaded) nextLock(options LockOptions, used imageUses) (*images.Lock, error) {
	platform, err := images.ParsePlatform(cmp.Or(options.Platform, l.Lock.Platform, images.HostPlatform()))
	if err != nil {
		return nil, fault.Usage(err)
	}
	next := &images.Lock{Platform: platform, Images: map[images.Ref]digest.Digest{}, Includes: l.Includes}
	// A run with other parameters may use a pin that these parameters do not.
	if l.Parsed.OpenEnded() {
		maps.Copy(next.Images, l.Lock.Images)
	}
	for ref := range used {
		next.Images[ref] = l.Lock.Images[ref]
	}

	includes := sortedKeys(l.Includes)
	for _, name := range options.Names {
		ref, err := images.ParseRef(name)
		if _, isUsed := next.Images[ref]; err == nil && isUsed {
			next.Images[ref] = ""
			continue
		}
		if !slices.ContainsFunc(includes, func(include images.Include) bool { return namesInclude(name, include) }) {
			return nil, fault.Mistake(fmt.Errorf("the pipeline does not use %s", name),
				fmt.Sprintf("choose from %v and %v", sortedKeys(next.Images), includes))
		}
	}
	return next, nil
}

// resolvePins looks up the digests that a lock lacks, or all of its digests.
func resolvePins(ctx context.Context, lock *images.Lock, used imageUses, all bool) error {
	state, err := OpenState()
	if err != nil {
		return err
	}
	defer state.Close()
	store, err := state.Images(false)
	if err != nil {
		return err
	}

	for _, ref := range sortedKeys(lock.Images) {
		if lock.Images[ref] != "" && !all {
			continue
		}
		found, err := store.Resolve(ctx, ref)
		if err != nil {
			if pos, isUsed := used[ref]; isUsed {
				return fmt.Errorf("%s: %w", pos, err)
			}
			return err
		}
		lock.Images[ref] = found.Digest
	}
	return nil
}

// pinName is an image's reference or a git include.
type pinName interface {
	comparable
	fmt.Stringer
}

func sortedKeys[K pinName, V any](pins map[K]V) []K {
	return slices.SortedFunc(maps.Keys(pins), func(a, b K) int { return cmp.Compare(a.String(), b.String()) })
}

const droppedPrefix = "dropped "

// pinChanges returns a line for each pin that differs between two locks.
func pinChanges[K pinName, V ~string](old, next map[K]V) []string {
	var changes []string
	for _, name := range sortedKeys(next) {
		if next[name] != old[name] {
			changes = append(changes, fmt.Sprintf("pinned %s to %s", name, next[name]))
		}
	}
	for _, name := range sortedKeys(old) {
		if next[name] == "" {
			changes = append(changes, droppedPrefix+name.String())
		}
	}
	return changes
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) lockCommand() *cli.Command {
	return &cli.Command{
		Name:        "lock",
		Usage:       "Pin the pipeline's images and git includes in ingot.lock",
		ArgsUsage:   "[REF...]",
		Description: "It adds what is missing and drops what is unused. Other pins stay.\n\nExample: ingot lock --update golang:1.26",
		Flags: []cli.Flag{
			&cli.BoolFlag{
				Name:  "update",
				Usage: "move the pins of the named images or git URLs, or of all, to what they are now",
			},
			&cli.BoolFlag{
				Name:  "check",
				Usage: "change nothing, and exit with 2 unless the lock lists exactly what the pipeline uses",
			},
			&cli.StringFlag{Name: "platform", Usage: "make `OS/ARCH` the platform of jobs that name none"},
			paramFlag(), varFlag(),
		},
		Action: a.lock,
	}
}

func (a *app) lock(ctx context.Context, cmd *cli.Command) error {
	if cmd.Bool("check") && (cmd.Bool("update") || cmd.IsSet("platform")) {
		return usageError(cmd, errors.New("--check changes nothing, so it takes neither --update nor --platform"))
	}
	if cmd.Args().Present() && !cmd.Bool("update") {
		return usageError(cmd, errors.New("images are named only with --update"))
	}
	l, err := loadHere(ctx, cmd, loading{locked: cmd.Bool("check"), moves: func(include images.Include) bool {
		return cmd.Bool("update") && (!cmd.Args().Present() ||
			slices.ContainsFunc(cmd.Args().Slice(), func(name string) bool { return means(name, include) }))
	}})
	if err != nil {
		return err
	}
	used, err := usedImages(ctx, cmd, l)
	if cmd.Bool("check") {
		l.requirePins(used)
	}
	if err := cmp.Or(a.reportProblems(l), err); err != nil {
		return err
	}
	next, err := nextLock(ctx, cmd, l, used)
	if err != nil {
		return err
	}

	changes := slices.Concat(pinChanges(l.lock.Images, next.Images), pinChanges(l.lock.Includes, next.Includes))
	switch {
	case len(changes) == 0 && (next.Platform == l.lock.Platform || cmd.Bool("check")):
		_, err = fmt.Fprintf(a.stdout, "%s is up to date: %s\n", l.LockName(),
			report.Count(len(next.Images)+len(next.Includes), "pin"))
		return err
	case cmd.Bool("check"):
		return fault.Mistake(fmt.Errorf("%s pins %s, which the pipeline does not use", l.LockName(),
			strings.TrimPrefix(changes[0], "dropped ")), "run `ingot lock`, and commit the file")
	}
	if err := l.WriteLock(next); err != nil {
		return fault.WithFix(err, "make the folder writable, and see that its disk has room")
	}
	_, err = fmt.Fprintln(a.stdout,
		strings.Join(append(changes, fmt.Sprintf("wrote %s for %s", l.LockName(), next.Platform)), "\n"))
	return err
}

func means(name string, include images.Include) bool {
	return name == include.URL || name == include.String()
}

// usedImages returns the references of all jobs, whatever their conditions.
func usedImages(ctx context.Context, cmd *cli.Command, l *loaded) (map[images.Ref]pipeline.Position, error) {
	rev, err := openRevision(ctx, cmd, l.Root, func(string) {})
	if err != nil {
		return nil, err
	}
	run, err := rev.describeRun(ctx, cmd, nil)
	if err != nil {
		return nil, err
	}
	// A value that is wrong in this context belongs to a job that would not run in it.
	run.Unconditional = true
	jobs, _, _ := l.plan.Bind(run)
	tree, err := source.List(ctx, source.Options{Root: l.Root})
	if err != nil {
		return nil, err
	}
	used, problems := preflight.TaggedImages(ctx, jobs, tree)
	l.problems = append(l.problems, problems...)
	return used, nil
}

type pinned interface {
	comparable
	fmt.Stringer
}

func sortedKeys[K pinned, V any](pins map[K]V) []K {
	return slices.SortedFunc(maps.Keys(pins), func(a, b K) int { return cmp.Compare(a.String(), b.String()) })
}

func pinChanges[K pinned, V ~string](old, next map[K]V) []string {
	var changes []string
	for _, key := range sortedKeys(next) {
		if next[key] != old[key] {
			changes = append(changes, fmt.Sprintf("pinned %s to %s", key, next[key]))
		}
	}
	for _, key := range sortedKeys(old) {
		if next[key] == "" {
			changes = append(changes, "dropped "+key.String())
		}
	}
	return changes
}

// nextLock returns the lock for what the pipeline uses.
func nextLock(
	ctx context.Context,
	cmd *cli.Command,
	l *loaded,
	used map[images.Ref]pipeline.Position,
) (*images.Lock, error) {
	platform, err := images.ParsePlatform(cmp.Or(cmd.String("platform"), l.lock.Platform, images.HostPlatform()))
	if err != nil {
		return nil, usageError(cmd, err)
	}
	next := &images.Lock{Platform: platform, Images: map[images.Ref]digest.Digest{}, Includes: l.includes}
	// A run with other parameters may use a pin that this one does not.
	if l.plan.OpenEnded {
		maps.Copy(next.Images, l.lock.Images)
	}
	for ref := range used {
		next.Images[ref] = l.lock.Images[ref]
	}
	for _, name := range cmd.Args().Slice() {
		ref, err := images.ParseRef(name)
		if _, isUsed := next.Images[ref]; err == nil && isUsed {
			next.Images[ref] = ""
		} else if !slices.ContainsFunc(sortedKeys(l.includes),
			func(include images.Include) bool { return means(name, include) }) {
			return nil, fault.Mistake(fmt.Errorf("the pipeline does not use %s", name),
				fmt.Sprintf("choose from %v and %v", sortedKeys(next.Images), sortedKeys(l.includes)))
		}
	}
	if cmd.Bool("check") {
		return next, nil
	}

	s, err := openState()
	if err != nil {
		return nil, err
	}
	defer s.close()
	store, err := s.images(false)
	if err != nil {
		return nil, err
	}
	for _, ref := range sortedKeys(next.Images) {
		if next.Images[ref] == "" || cmd.Bool("update") && !cmd.Args().Present() {
			found, err := store.Resolve(ctx, ref)
			if pos, isUsed := used[ref]; err != nil && isUsed {
				return nil, fmt.Errorf("%s: %w", pos, err)
			} else if err != nil {
				return nil, err
			}
			next.Images[ref] = found.Digest
		}
	}
	return next, nil
}

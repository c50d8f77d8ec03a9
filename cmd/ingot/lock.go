package main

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

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/report"
	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) lockCommand() *cli.Command {
	return &cli.Command{
		Name:        "lock",
		Usage:       "Pin the pipeline's images to digests in ingot.lock",
		ArgsUsage:   "[REF...]",
		Description: "It adds the images that are missing and drops those that are unused. Other pins stay.\n\nExample: ingot lock --update golang:1.26",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "update", Usage: "move the pins of the named images, or of all, to their current digests"},
			&cli.BoolFlag{Name: "check", Usage: "change nothing, and exit with 2 unless the lock lists exactly the pipeline's images"},
			&cli.StringFlag{Name: "platform", Usage: "make `OS/ARCH` the platform of jobs that name none"},
		},
		Action: a.lock,
	}
}

func (a *app) lock(ctx context.Context, cmd *cli.Command) error {
	if cmd.Bool("check") && (cmd.Bool("update") || cmd.IsSet("platform")) {
		return usageError(cmd, errors.New("--check changes nothing, so it takes no other flag"))
	}
	if cmd.Args().Present() && !cmd.Bool("update") {
		return usageError(cmd, errors.New("images are named only with --update"))
	}
	l, err := loadProject(cmd)
	if err != nil {
		return err
	}
	if cmd.Bool("check") && l.lockErr == nil {
		l.problems = append(l.problems, l.Unpinned(l.plan.Jobs, l.lock)...)
	}
	if err := a.reportProblems(l); err != nil {
		return err
	}
	used := project.Tagged(l.plan.Jobs)
	unused := slices.DeleteFunc(sortedRefs(l.lock.Images), func(ref images.Ref) bool { return used[ref] != pipeline.Position{} })
	if cmd.Bool("check") && len(unused) > 0 {
		return fault.Mistake(fmt.Errorf("%s pins %s, which the pipeline does not use", l.LockName(), unused[0]), "run `ingot lock`, and commit the file")
	}

	next := l.lock
	if !cmd.Bool("check") {
		if next, err = resolveLock(ctx, cmd, l.lock, used); err != nil {
			return err
		}
	}
	if next.Platform == l.lock.Platform && maps.Equal(next.Images, l.lock.Images) {
		_, err = fmt.Fprintf(a.stdout, "%s is up to date: %s\n", l.LockName(), report.Count(len(next.Images), "image"))
		return err
	}
	if err := l.WriteLock(next); err != nil {
		return fault.WithFix(err, "make the folder writable, and see that its disk has room")
	}
	var changes strings.Builder
	for _, ref := range sortedRefs(next.Images) {
		if next.Images[ref] != l.lock.Images[ref] {
			fmt.Fprintf(&changes, "pinned %s to %s\n", ref, next.Images[ref])
		}
	}
	for _, ref := range unused {
		fmt.Fprintf(&changes, "dropped %s\n", ref)
	}
	_, err = fmt.Fprintf(a.stdout, "%swrote %s for %s\n", changes.String(), l.LockName(), next.Platform)
	return err
}

func sortedRefs[V any](byRef map[images.Ref]V) []images.Ref {
	return slices.SortedFunc(maps.Keys(byRef), func(a, b images.Ref) int { return cmp.Compare(a.String(), b.String()) })
}

// resolveLock returns the lock for the images that are used.
func resolveLock(ctx context.Context, cmd *cli.Command, old *images.Lock, used map[images.Ref]pipeline.Position) (*images.Lock, error) {
	platform, err := images.ParsePlatform(cmp.Or(cmd.String("platform"), old.Platform, images.HostPlatform()))
	if err != nil {
		return nil, usageError(cmd, err)
	}
	moved := map[images.Ref]bool{}
	for _, name := range cmd.Args().Slice() {
		ref, err := images.ParseRef(name)
		if _, isUsed := used[ref]; err != nil || !isUsed {
			return nil, fault.Mistake(fmt.Errorf("the pipeline does not use the image %s", name), fmt.Sprintf("choose from %v", sortedRefs(used)))
		}
		moved[ref] = true
	}
	moveAll := cmd.Bool("update") && len(moved) == 0

	s, err := openState()
	if err != nil {
		return nil, err
	}
	defer s.close()
	store, err := s.images(false)
	if err != nil {
		return nil, err
	}
	next := &images.Lock{Platform: platform, Images: map[images.Ref]digest.Digest{}}
	for _, ref := range sortedRefs(used) {
		if next.Images[ref] = old.Images[ref]; next.Images[ref] == "" || moved[ref] || moveAll {
			found, err := store.Resolve(ctx, ref)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", used[ref], err)
			}
			next.Images[ref] = found.Digest
		}
	}
	return next, nil
}

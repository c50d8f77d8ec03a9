package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// errUnknown says that the changes cannot be listed in full.
var errUnknown = errors.New("the changes are not known")

// Compare lists what Repo.Changed would between a commit and base, which is an
// id or refs/heads/NAME, or else their merge base. It returns the commit
// that it used, or "" if the changes are not known, so that all must count as changed.
func (m Mirror) Compare(
	ctx context.Context,
	base, commit string,
	fromMergeBase bool,
) (used string, changed []string, err error) {
	s, err := m.own()
	if err != nil {
		return "", nil, err
	}
	if err := s.use(ctx, commit, func() error { return nil }); err != nil {
		return "", nil, err
	}
	used, err = s.base(ctx, base)
	if err == nil && fromMergeBase {
		tip := used
		err = s.useBoth(ctx, tip, commit, func() (err error) {
			used, err = s.repo().MergeBase(ctx, tip, commit)
			return err
		})
		if fault.IsMistake(err) {
			err = errUnknown
		}
	}
	if err == nil {
		changed, err = m.changed(ctx, s, change{from: used, to: commit}, 0, &tally{})
	}
	switch {
	case ctx.Err() != nil:
		return "", nil, context.Cause(ctx)
	case errors.Is(err, errUnknown) || errors.Is(err, ErrGone):
		return "", nil, nil
	case err != nil:
		return "", nil, err
	}
	return used, changed, nil
}

func (s store) base(ctx context.Context, base string) (id string, err error) {
	switch {
	case strings.Trim(base, "0") == "":
		// A forge gives zeros for what came before a new branch.
		return "", errUnknown
	case isID(base):
		return base, nil
	}
	if err := checkRef(ctx, base); err != nil {
		return "", err
	}
	err = s.heal(ctx, func() error {
		return s.write(ctx, func() error {
			fetched, err := s.fetchRef(ctx, base, "")
			id = fetched.Commit
			return err
		})
	})
	return id, err
}

// useBoth is use for two commits, of which one may be "".
func (s store) useBoth(ctx context.Context, first, second string, read func() error) error {
	first, second = cmp.Or(first, second), cmp.Or(second, first)
	return s.use(ctx, first, func() error {
		if err := s.need(ctx, second); err != nil {
			return err
		}
		return read()
	})
}

// changed lists the paths that differ, each submodule followed by those in it.
func (m Mirror) changed(ctx context.Context, s store, c change, depth int, total *tally) (paths []string, err error) {
	var changes map[string]change
	err = s.useBoth(ctx, c.from, c.to, func() (err error) {
		changes, err = s.diff(ctx, c)
		return err
	})
	total.files += len(changes)
	if fault.IsMistake(err) || total.files > fileLimit {
		return nil, errUnknown
	} else if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		paths = append(paths, name)
		if !changes[name].nested {
			continue
		}
		// Whatever is wrong with a submodule of the commit, Export reports it. One of the base may be long gone.
		sub, err := m.submoduleOf(ctx, s, c, name, changes[name])
		if err != nil || total.addSubmodule(depth+1) != nil {
			return nil, errUnknown
		}
		inside, err := m.changed(ctx, sub, changes[name], depth+1, total)
		if err != nil {
			return nil, errUnknown
		}
		for _, file := range inside {
			paths = append(paths, name+"/"+file)
		}
	}
	return paths, nil
}

func (s store) diff(ctx context.Context, c change) (map[string]change, error) {
	sides := []string{c.from, c.to}
	for i, commit := range sides {
		var err error
		if commit == "" {
			sides[i], err = s.repo().side(ctx, "")
		} else {
			err = s.walk(ctx, commit, &tally{}, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	out, err := s.repo().rawDiff(ctx, sides[0], sides[1])
	return parseChanges(out), err
}

// submoduleOf returns the store of a changed submodule, by its newest URL.
func (m Mirror) submoduleOf(ctx context.Context, s store, parents change, name string, c change) (store, error) {
	parent := parents.to
	if c.to == "" {
		parent = parents.from
	}
	urls, err := s.submoduleURLs(ctx, parent)
	if err != nil {
		return store{}, err
	}
	return m.other(s.location, urls[name])
}

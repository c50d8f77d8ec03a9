package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// driver is what differs between the makes of forge. Its arguments have been checked.
type driver interface {
	GitUser() string
	commitPages() string
	needs() permissions
	// reach fails unless the token can see the repository.
	reach(ctx context.Context) error
	findHooks(ctx context.Context, url string) ([]int64, error)
	// putHook may change the hook old, unless that is 0. It returns the one that is now in use.
	putHook(ctx context.Context, old int64, url, secret string) (int64, error)
	deleteHook(ctx context.Context, id int64) error
	// These two return errGone for a ref that is missing.
	isBranchProtected(ctx context.Context, name string) (bool, error)
	isTagProtected(ctx context.Context, name string) (bool, error)
	report(ctx context.Context, status Status) error
}

// permissions says what a token needs for each task, in the forge's words.
type permissions struct{ hooks, protection, statuses string }

// errGone is for a ref that the forge does not find.
var errGone = errors.New("no such ref")

func goneIfNotFound(err error) error {
	if answered(err, http.StatusNotFound, "") {
		return errGone
	}
	return err
}

// callLimit is for all the requests of a call together.
const callLimit = 30 * time.Second

type repository struct {
	driver
	location
	token string
}

// Open checks the address, and sends no request. Without a token, only GitUser and CommitLink are of use.
func Open(address Address, token string) (Forge, error) {
	open, known := map[Kind]func(location, string) (driver, error){
		GitHub: openGitHub,
		GitLab: openGitLab,
		Gitea:  openGitea,
	}[address.Kind]
	if !known {
		return nil, unknownKind(address.Kind)
	}
	at, err := address.locate()
	if err != nil {
		return nil, err
	}
	if err := checkToken(token); err != nil {
		return nil, err
	}
	driver, err := open(at, token)
	if err != nil {
		return nil, err
	}
	return &repository{driver, at, token}, nil
}

func (r *repository) CommitLink(commit string) string {
	return r.base.String() + "/" + r.path() + r.commitPages() + url.PathEscape(commit)
}

func (r *repository) SetHook(ctx context.Context, url, secret string) error {
	if !isLink(url) || secret == "" {
		return fmt.Errorf("%w a webhook without an HTTP address and a secret", ErrRefused)
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	var kept int64
	found, err := r.findHooks(ctx, url)
	if err == nil {
		if len(found) > 0 {
			kept = found[0]
		}
		kept, err = r.putHook(ctx, kept, url, secret)
	}
	if err == nil {
		err = r.deleteHooks(ctx, found, kept)
	}
	return r.explain(err, "set the webhook", r.needs().hooks, secret)
}

func (r *repository) RemoveHook(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	found, err := r.findHooks(ctx, url)
	if err == nil {
		err = r.deleteHooks(ctx, found, 0)
	}
	return r.explain(err, "remove the webhook", r.needs().hooks)
}

func (r *repository) deleteHooks(ctx context.Context, ids []int64, except int64) error {
	for _, id := range ids {
		if id == except {
			continue
		}
		if err := r.deleteHook(ctx, id); err != nil && !answered(err, http.StatusNotFound, "") {
			return err
		}
	}
	return nil
}

func (r *repository) IsProtected(ctx context.Context, ref string) (bool, error) {
	if !isBranchOrTag(ref) || !isRef(ref) {
		return false, fmt.Errorf("%w %q, which is neither a branch nor a tag", ErrRefused, oneLine(ref, 100))
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	ask := r.isBranchProtected
	if strings.HasPrefix(ref, tags) {
		ask = r.isTagProtected
	}
	protected, err := ask(ctx, shortName(ref))
	if errors.Is(err, errGone) {
		// Forges give the same answer for a repository that they hide from the token.
		protected = false
		err = r.reach(ctx)
	}
	return protected && err == nil, r.explain(err, "read the protection of "+ref, r.needs().protection)
}

func shortName(ref string) string {
	if name, ok := strings.CutPrefix(ref, branches); ok {
		return name
	}
	return strings.TrimPrefix(ref, tags)
}

func (r *repository) Report(ctx context.Context, status Status) error {
	if _, known := commonStates[status.State]; !known || !objectID.MatchString(status.Commit) || status.Context == "" {
		return fmt.Errorf("%w a status without a known state, a commit's whole id and a context", ErrRefused)
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	status.Context = fitContext(status.Context)
	if !isLink(status.Link) {
		status.Link = ""
	}
	return r.explain(r.report(ctx, status), "set a commit's status", r.needs().statuses)
}

// commonStates is for GitHub and Gitea. Gitea's "warning" would let a merge through, and only its latest releases know "skipped".
var commonStates = map[State]string{
	Pending:  "pending",
	Running:  "pending",
	Passed:   "success",
	Skipped:  "success",
	Failed:   "failure",
	Canceled: "failure",
	Broken:   "error",
}

// callError has a text without secrets, though a forge or a proxy may quote the request.
type callError struct {
	text  string
	cause error
}

func (c *callError) Error() string { return c.text }
func (c *callError) Unwrap() error { return c.cause }

func (r *repository) explain(err error, task, permission string, secrets ...string) error {
	if err == nil {
		return nil
	} else if limited, ok := errors.AsType[*Limited](err); ok {
		return limited
	}
	text := err.Error()
	advice := ""
	if answer, ok := errors.AsType[*answerError](err); ok {
		text = answer.Error()
		err = nil
		if answer.isFinal() {
			text = ErrRefused.Error() + ": " + text
			err = ErrRefused
		}
		switch {
		case answer.status == http.StatusUnauthorized:
			advice = "; the token is wrong or has expired: make one with " + permission
		case answer.status == http.StatusForbidden:
			advice = "; the token needs " + permission
		case answer.status/100 == 3:
			advice = "; connect the repository by its new address"
		case answer.isFinal():
			advice = "; check the repository's address, and that the token has " + permission
		}
	}
	for _, secret := range append(secrets, r.token) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return &callError{fmt.Sprintf("cannot %s in %s: %s%s", task, r.path(), oneLine(text, 400), advice), err}
}

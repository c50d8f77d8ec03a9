package forge

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// ErrSignature marks a delivery that does not prove to come from the forge.
var ErrSignature = errors.New("the webhook's signature is missing or wrong")

// ParseHook returns the event of a delivery, or nil if it starts and ends nothing.
// It reads the body only once the signature holds.
func ParseHook(kind Kind, header http.Header, body []byte, secret string) (*Event, error) {
	var genuine bool
	var parse func(http.Header, []byte) (*Event, error)
	switch kind {
	case GitHub:
		signature, ok := strings.CutPrefix(header.Get("X-Hub-Signature-256"), "sha256=")
		genuine = ok && isSigned(body, secret, signature)
		parse = parseGitHub
	case Gitea:
		genuine = isSigned(body, secret, giteaHeader(header, "Signature"))
		parse = parseGitea
	case GitLab:
		// Comparing digests hides the secret's length too.
		given := sha256.Sum256([]byte(header.Get("X-Gitlab-Token")))
		wanted := sha256.Sum256([]byte(secret))
		genuine = hmac.Equal(given[:], wanted[:])
		parse = parseGitLab
	default:
		return nil, unknownKind(kind)
	}
	if !genuine || secret == "" {
		return nil, ErrSignature
	}
	event, err := parse(header, body)
	if err != nil {
		return nil, fmt.Errorf("the webhook's body is not what %s sends: %w", kind, err)
	}
	return event, nil
}

func giteaHeader(header http.Header, name string) string {
	return cmp.Or(header.Get("X-Forgejo-"+name), header.Get("X-Gitea-"+name))
}

func isSigned(body []byte, secret, signature string) bool {
	given, err := hex.DecodeString(signature)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return err == nil && hmac.Equal(given, mac.Sum(nil))
}

// pushEvent takes an id of zeros for none.
func pushEvent(ref, before, after, sender string) (*Event, error) {
	switch {
	case !strings.HasPrefix(ref, "refs/") || !objectID.MatchString(before) || !objectID.MatchString(after):
		return nil, errors.New("a push needs a ref and the ids before and after it")
	case !isBranchOrTag(ref):
		return nil, nil
	case isZero(after):
		return checked(Event{Ref: ref, Gone: true, Sender: sender})
	case isZero(before):
		before = ""
	}
	return checked(Event{Ref: ref, Commit: after, Before: before, Sender: sender})
}

func isZero(id string) bool { return strings.Trim(id, "0") == "" }

// pullEvent drops the head of a closed one, which may be unknown by then.
func pullEvent(refFormat string, pull PullRequest, closed bool, head, sender string) (*Event, error) {
	if closed {
		head = ""
	} else if !objectID.MatchString(head) || isZero(head) {
		return nil, errors.New("a pull request needs the id of its head")
	}
	if pull.Number <= 0 || !isRef(branches+pull.Base) {
		return nil, errors.New("a pull request needs a number and a base branch")
	}
	pull.Title = oneLine(pull.Title, 256)
	if !isLink(pull.Link) {
		pull.Link = ""
	}
	return checked(Event{
		Ref:    fmt.Sprintf(refFormat, pull.Number),
		Gone:   closed,
		Commit: head,
		Sender: sender,
		Pull:   &pull,
	})
}

func checked(event Event) (*Event, error) {
	if !isRef(event.Ref) {
		return nil, fmt.Errorf("git allows no ref %q", oneLine(event.Ref, 100))
	}
	event.Sender = oneLine(event.Sender, 256)
	return &event, nil
}

// isSameRepository is false for ids that are missing, as that of a deleted fork is.
func isSameRepository(head, base int64) bool { return head > 0 && head == base }

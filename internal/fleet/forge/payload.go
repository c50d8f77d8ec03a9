package forge

import (
	"encoding/json"
	"errors"
	"net/http"
)

const commonPullRef = "refs/pull/%d/head"

// commonPayload has what is read of GitHub's payloads, and of Gitea's, which are modelled on them.
// The header that names the type is not signed, so each type is also told by fields that no other has.
type commonPayload struct {
	Ref    string `json:"ref"`
	Before string `json:"before"`
	After  string `json:"after"`

	// Gitea's creations and deletions differ only in the last two.
	RefType    string `json:"ref_type"`
	PusherType string `json:"pusher_type"`
	SHA        string `json:"sha"`

	Action string `json:"action"`
	Pull   struct {
		Number int     `json:"number"`
		Title  string  `json:"title"`
		Link   string  `json:"html_url"`
		Head   pullEnd `json:"head"`
		Base   pullEnd `json:"base"`
		// Flow is Forgejo's, and 0 for a pull request from a branch.
		Flow int `json:"flow"`
	} `json:"pull_request"`

	Sender struct {
		Login string `json:"login"`
	} `json:"sender"`
}

type pullEnd struct {
	Label      string `json:"label"`
	Ref        string `json:"ref"`
	SHA        string `json:"sha"`
	Repository struct {
		ID int64 `json:"id"`
	} `json:"repo"`
}

func parseGitHub(header http.Header, body []byte) (*Event, error) {
	kind := header.Get("X-GitHub-Event")
	if kind != "push" && kind != "pull_request" {
		return nil, nil
	}
	var p commonPayload
	if err := json.Unmarshal(body, &p); err != nil {
		return nil, err
	} else if kind == "push" {
		return pushEvent(p.Ref, p.Before, p.After, p.Sender.Login)
	}
	return p.pullEvent(true)
}

func parseGitea(header http.Header, body []byte) (*Event, error) {
	kind := giteaHeader(header, "Event")
	if kind != "push" && kind != "delete" && kind != "pull_request" {
		return nil, nil
	}
	var p commonPayload
	if err := json.Unmarshal(body, &p); err != nil {
		return nil, err
	}
	switch kind {
	case "push":
		// Every deletion comes as "delete", and that of a tag as a push too.
		if event, err := pushEvent(p.Ref, p.Before, p.After, p.Sender.Login); event == nil || !event.Gone {
			return event, err
		}
		return nil, nil
	case "delete":
		prefix, known := map[string]string{"branch": branches, "tag": tags}[p.RefType]
		if !known || p.PusherType == "" || p.SHA != "" {
			return nil, errors.New("it tells of no deletion")
		}
		return checked(Event{Ref: prefix + p.Ref, Gone: true, Sender: p.Sender.Login})
	}
	// Whoever can read may open one by pushing to refs/for/BRANCH. Its head then names this very repository, but no branch.
	head := p.Pull.Head
	return p.pullEvent(p.Pull.Flow == 0 && head.Label != "" && head.Label == head.Ref)
}

func (p *commonPayload) pullEvent(fromBranch bool) (*Event, error) {
	switch p.Action {
	case "opened", "reopened", "synchronize", "synchronized", "closed":
	default:
		return nil, nil
	}
	own := fromBranch && isSameRepository(p.Pull.Head.Repository.ID, p.Pull.Base.Repository.ID)
	pull := PullRequest{
		Number: p.Pull.Number,
		Title:  p.Pull.Title,
		Link:   p.Pull.Link,
		Base:   p.Pull.Base.Ref,
		Fork:   !own,
	}
	return pullEvent(commonPullRef, pull, p.Action == "closed", p.Pull.Head.SHA, p.Sender.Login)
}

type gitlabPush struct {
	Ref    string `json:"ref"`
	Before string `json:"before"`
	After  string `json:"after"`
	Sender string `json:"user_username"`
}

type gitlabMergeRequest struct {
	User struct {
		Name string `json:"username"`
	} `json:"user"`
	Request struct {
		Number int    `json:"iid"`
		Action string `json:"action"`
		State  string `json:"state"`
		Title  string `json:"title"`
		Link   string `json:"url"`
		Base   string `json:"target_branch"`
		Source int64  `json:"source_project_id"`
		Target int64  `json:"target_project_id"`
		// OldHead is there only if an update has brought commits.
		OldHead string `json:"oldrev"`
		Head    struct {
			ID string `json:"id"`
		} `json:"last_commit"`
	} `json:"object_attributes"`
}

// parseGitLab needs no header, as the body names its type.
func parseGitLab(_ http.Header, body []byte) (*Event, error) {
	var envelope struct {
		Kind string `json:"object_kind"`
	}
	if err := json.Unmarshal(body, &envelope); err != nil {
		return nil, err
	}
	switch envelope.Kind {
	case "push", "tag_push":
		var p gitlabPush
		if err := json.Unmarshal(body, &p); err != nil {
			return nil, err
		}
		return pushEvent(p.Ref, p.Before, p.After, p.Sender)
	case "merge_request":
		var p gitlabMergeRequest
		if err := json.Unmarshal(body, &p); err != nil {
			return nil, err
		}
		r := p.Request
		closed := r.Action == "close" || r.Action == "merge"
		pushed := r.Action == "update" && r.OldHead != "" && r.State != "closed" && r.State != "merged"
		if closed || pushed || r.Action == "open" || r.Action == "reopen" {
			pull := PullRequest{
				Number: r.Number,
				Title:  r.Title,
				Link:   r.Link,
				Base:   r.Base,
				Fork:   !isSameRepository(r.Source, r.Target),
			}
			return pullEvent(gitlabPullRef, pull, closed, r.Head.ID, p.User.Name)
		}
	}
	return nil, nil
}

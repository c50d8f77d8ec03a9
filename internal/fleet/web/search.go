package web

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// found is a line that a search has found, split around the match.
type found struct {
	Step, Link           string
	Number               int64
	Before, Match, After string
}

func (log *logView) search(v *visit) error {
	ref := v.job()
	text := strings.ToValidUTF8(v.query.Get("q"), "\uFFFD")
	matches, err := api.SearchLog.Call(v.ctx, v.client, api.Search{
		JobRef:   ref,
		Text:     text,
		LogPlace: api.LogPlace{Part: v.query.Get("in"), After: v.number("after")},
	})
	if err != nil {
		return err
	}
	sought, err := regexp.Compile("(?i)" + regexp.QuoteMeta(text))
	if err != nil {
		return err
	}
	names := map[string]string{}
	for _, s := range log.Steps {
		names[s.ID] = s.Name
	}
	for _, match := range matches.Matches {
		shown := plain(strings.ReplaceAll(match.Text, "\r", " "))
		f := found{
			Step:   names[match.Part],
			Link:   window{JobRef: ref, Part: match.Part}.Link("line", match.Number),
			Number: match.Number,
			Before: shown,
		}
		if at := sought.FindStringIndex(shown); at != nil {
			f.Before = shown[:at[0]]
			f.Match = shown[at[0]:at[1]]
			f.After = shown[at[1]:]
		}
		log.Found = append(log.Found, f)
	}
	if next := matches.Next; next != nil {
		log.Further = below(ref.Run, "job", "name", ref.Job, "q", text, "in", next.Part, "after",
			strconv.FormatInt(next.After, 10)) + "#log"
	}
	return nil
}

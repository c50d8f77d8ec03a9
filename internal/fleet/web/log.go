package web

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

// The bounds of one window, which are those of what a browser has to lay out at once. The script knows them too.
const (
	windowLines = 400
	// windowWeight is in bytes of text, of which a span counts as spanWeight.
	windowWeight, spanWeight = 128 << 10, 32
	// leadIn is how many lines before a window are read for the colour that they leave set.
	leadIn = 10
	// openParts is how many steps are unfolded at first.
	openParts = 4
)

type line struct {
	Number, Cut int64
	Spans       []span
}

func (l line) weight() (weight int) {
	for _, s := range l.Spans {
		weight += len(s.Text) + spanWeight
	}
	return weight
}

// window is some lines of one part of a log.
type window struct {
	frame
	api.JobRef
	Part  string
	Lines []line
	Total int64
	// Marked is the line that a link has led to. AtEnd is true where the reader starts at the bottom.
	Marked int64
	AtEnd  bool
}

// Link is the job's page with another window of the part open, which where and number select.
func (w window) Link(where string, number int64) string {
	anchor := "#step-" + w.Part
	if where == "line" {
		anchor = fmt.Sprintf("#L%d-%s", number, w.Part)
	}
	return below(w.Run, "job", "name", w.Job, "part", w.Part, where, strconv.FormatInt(number, 10)) + anchor
}

// Before and After are the numbers of the lines next to the window, or 0 where there is none.
func (w window) Before() int64 {
	if len(w.Lines) == 0 {
		return 0
	}
	return w.Lines[0].Number - 1
}

func (w window) After() int64 {
	if len(w.Lines) == 0 || w.Lines[len(w.Lines)-1].Number >= w.Total {
		return 0
	}
	return w.Lines[len(w.Lines)-1].Number + 1
}

// place selects a window: from a line, up to one, around one, or with none of them the last.
type place struct{ from, to, around int64 }

func (v *visit) place() place { return place{v.number("from"), v.number("to"), v.number("line")} }

func readWindow(v *visit, part string, at place) (window, error) {
	w := window{JobRef: v.job(), Part: part, Marked: at.around, AtEnd: at.from == 0 && at.around == 0}
	first := at.from
	request := api.LogWindow{JobRef: w.JobRef, Part: part, Count: windowLines}
	if at.around > 0 {
		first = max(1, at.around-leadIn)
	} else if at.to > 0 && at.from == 0 {
		// No more than the API gives at once, however long the lines, so that the last is among them.
		first = max(1, at.to+1-windowLines/2)
		request.Count = int(at.to + 1 - first)
	}
	if first > 0 {
		request.From = max(1, first-leadIn)
		request.Count += int(first - request.From)
	}
	read, err := api.ReadLog.Call(v.ctx, v.client, request)
	w.Total, w.Lines = read.Total, paint(read.Lines, first, w.AtEnd)
	return w, err
}

// paint colours the lines from first on. Of more than a window can weigh, it keeps the last or the first.
func paint(all []api.Line, first int64, keepLast bool) (lines []line) {
	var p pen
	weight := 0
	for _, read := range all {
		l := line{read.Number, read.Cut, p.read(read.Text)}
		if l.Number < first {
			continue
		} else if weight += l.weight(); weight > windowWeight && !keepLast {
			break
		}
		for lines = append(lines, l); weight > windowWeight; lines = lines[1:] {
			weight -= lines[0].weight()
		}
	}
	return lines
}

func linesFragment(v *visit) error {
	w, err := readWindow(v, v.query.Get("part"), v.place())
	if err != nil {
		return err
	}
	return v.show("lines", w)
}

// step is a part of a log. Its Window has lines only if it is Open.
type step struct {
	api.LogPart
	Open   bool
	Window window
}

type logView struct {
	Steps   []step
	Ended   bool
	Retried bool
	Found   []found
	// Further is the address of the next matches, or empty.
	Further string
}

func readLog(v *visit) (log logView, err error) {
	outline, err := api.GetLog.Call(v.ctx, v.client, api.WatchRequest{JobRef: v.job()})
	if err != nil {
		return log, err
	}
	log.Ended = outline.Ended
	asked := v.query.Get("part")
	open := unfolded(outline.Parts, asked)
	for _, part := range outline.Parts {
		s := step{part, slices.Contains(open, part.ID), window{
			JobRef: v.job(),
			Part:   part.ID,
			Total:  part.Lines,
			AtEnd:  true,
		}}
		// The script keeps the lines of a page that is open.
		if s.Open && part.Lines > 0 && !part.Expired && !v.isUpdate() {
			var at place
			if part.ID == asked {
				at = v.place()
			}
			s.Window, err = readWindow(v, part.ID, at)
			if err != nil {
				return log, err
			}
		}
		log.Steps = append(log.Steps, s)
		log.Retried = log.Retried || part.Attempt > 1
	}
	if v.query.Get("q") != "" && !v.isUpdate() {
		err = log.search(v)
	}
	return log, err
}

// unfolded picks the part that was asked for, or else the latest that run or have failed, or else the last that has printed anything.
func unfolded(parts []api.LogPart, asked string) (ids []string) {
	if slices.ContainsFunc(parts, func(part api.LogPart) bool { return part.ID == asked }) {
		return []string{asked}
	}
	var last []string
	for _, part := range parts {
		switch {
		case part.Status == api.Running && !part.Service, part.Status == job.Failed, part.Status == job.Lost:
			ids = append(ids, part.ID)
		case part.Lines > 0 && !part.Service:
			last = []string{part.ID}
		}
	}
	if ids == nil {
		return last
	}
	return ids[max(0, len(ids)-openParts):]
}

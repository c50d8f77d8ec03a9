package progress

import (
	"bufio"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/job"
)

const plainBufferSize = 64 << 10

// plain writes a line for each event, and each line of a log behind its job's name.
type plain struct {
	*pausableWriter
	// out writes to buffer, which is flushed to the pausableWriter after each event.
	out       screen.Screen
	buffer    *bufio.Writer
	nameWidth int
	running   map[string]*plainJob
}

type plainJob struct {
	stepNames []string
	log       *LineWriter
}

// Plain returns the display for a pipe.
func Plain(out screen.Screen, jobNames []string) Display {
	return newPlain(out, screen.NameWidth(jobNames))
}

func newPlain(out screen.Screen, nameWidth int) *plain {
	p := &plain{
		pausableWriter: &pausableWriter{target: out},
		out:            out,
		nameWidth:      nameWidth,
		running:        map[string]*plainJob{},
	}
	p.buffer = bufio.NewWriterSize(p.pausableWriter, plainBufferSize)
	p.out.Writer = p.buffer
	return p
}

func (p *plain) Handle(event job.Event) {
	switch e := event.(type) {
	case job.Notice:
		p.out.Printf("%s\n", p.out.FormatNotice(e))
	case job.Sharing:
		p.printSharing(e)
	case job.Pulling:
		p.printPulling(e)
	case job.Started:
		prefix := screen.Pad(e.Job, p.nameWidth) + " | "
		p.running[e.Job] = &plainJob{stepNames: e.Steps, log: NewLineWriter(p.buffer, prefix)}
	case job.Waiting:
		if e.Slow {
			p.printLine(e.Job, ":", screen.Printable(e.Reason))
		}
	case job.StepStarted:
		p.printStepStart(e)
	case job.Output:
		_, _ = p.running[e.Job].log.Write(e.Data)
	case job.StepEnded:
		_ = p.running[e.Job].log.Flush()
		if e.Result.Status == job.Skipped {
			p.printLine(e.Job, ">", e.Result.Name+" (skipped)")
		}
	case job.Ended:
		delete(p.running, e.Outcome.Name)
		p.printLine(e.Outcome.Name, ":", report.Verdict(e.Outcome))
	}
	_ = p.buffer.Flush()
}

// printSharing prints the start of a transfer to or from the shared cache.
func (p *plain) printSharing(sharing job.Sharing) {
	if sharing.Done != 0 {
		return
	}
	verb := "downloading"
	if sharing.Upload {
		verb = "uploading"
	}
	p.out.Printf("%s %s (%s)\n", verb, screen.Printable(sharing.What), human.Size(sharing.Total))
}

// printPulling prints the start and the end of an image's pull.
func (p *plain) printPulling(pulling job.Pulling) {
	switch pulling.Done {
	case 0:
		p.out.Printf("pulling %s (%s)\n", pulling.Image, human.Size(pulling.Total))
	case pulling.Total:
		p.out.Printf("pulled %s\n", pulling.Image)
	}
}

func (p *plain) printStepStart(started job.StepStarted) {
	j := p.running[started.Job]
	// A step whose machine was lost has sent no StepEnded, so its last line may still be open.
	_ = j.log.Flush()

	name := j.stepNames[started.Step]
	if started.Cached {
		name += " (cached)"
	}
	p.printLine(started.Job, ">", p.out.Paint(screen.Bold, name))
}

func (p *plain) printLine(jobName, separator, text string) {
	p.out.Printf("%s %s %s\n", screen.Pad(jobName, p.nameWidth), separator, text)
}

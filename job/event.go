package job

// Event is something that happened in a run. Secrets are masked before they get into an event. Later releases add
// kinds of event, so ignore the kinds that you do not know.
type Event interface {
	event()
}

// Started says that a job's needs have ended, and that the job is not skipped by a condition. A job that is skipped
// has only an Ended event.
type Started struct {
	Job string
	// Steps holds the names of the job's steps.
	Steps []string
}

// Waiting says what a job is busy with while none of its steps runs.
type Waiting struct {
	Job    string
	Reason string
	// Slow is true if the wait is worth a line in a log. Otherwise only a live display shows it.
	Slow bool
}

// Pulling says how many bytes of an image have been downloaded.
type Pulling struct {
	Image       string
	Done, Total int64
}

// Sharing says how many bytes of a result, a step or a cache mount have been uploaded to the shared cache, or
// downloaded from it.
type Sharing struct {
	What        string
	Upload      bool
	Done, Total int64
}

// StepStarted says that a step is running, or that its stored log follows.
type StepStarted struct {
	Job    string
	Step   int
	Cached bool
}

// Output is part of a step's log. Data is valid only during the call that passes it.
type Output struct {
	Job  string
	Step int
	Data []byte
}

// StepEnded follows the last Output of a step. A step that is skipped has no other event. When a job is retried,
// its steps start again from the first.
type StepEnded struct {
	Job    string
	Step   int
	Result StepResult
}

// Ended is the last event of a job.
type Ended struct {
	Outcome Outcome
}

// Notice is a message about the whole run.
type Notice struct {
	Message string
	Warning bool
}

func (Started) event()     {}
func (Waiting) event()     {}
func (Pulling) event()     {}
func (Sharing) event()     {}
func (StepStarted) event() {}
func (Output) event()      {}
func (StepEnded) event()   {}
func (Ended) event()       {}
func (Notice) event()      {}

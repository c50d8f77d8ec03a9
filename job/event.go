package job

// Event is something that happened in a run. Secrets are masked before they
// enter one. Later releases add kinds of event, so ignore those you do not know.
type Event interface {
	event()
}

// Started says that a job has its turn. A job that is skipped only ends.
type Started struct {
	Job string
	// Steps holds the names of the job's steps.
	Steps []string
}

// Waiting says what a job is busy with while none of its steps runs.
type Waiting struct {
	Job    string
	Reason string
	// Slow is true where the wait is worth a line in a log.
	Slow bool
}

// Pulling tells how many bytes of an image have arrived.
type Pulling struct {
	Image       string
	Done, Total int64
}

// Sharing tells how much of something has gone to the shared cache, or come from it.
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

// StepEnded follows the last Output of a step. A step that is skipped only ends.
// When a job is retried, its steps start again from the first.
type StepEnded struct {
	Job    string
	Step   int
	Result StepResult
}

// Ended is the last event of a job.
type Ended struct {
	Outcome Outcome
}

// Notice is a remark on the whole run.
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

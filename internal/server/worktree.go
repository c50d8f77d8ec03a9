package server

// How a run's source stands to its commit is the client's word. A run of a commit has neither edits nor a subfolder.

func (h sentHistory) Uncommitted() []string { return h.Plan.Uncommitted }

func (h sentHistory) InSubfolder() bool { return h.Plan.Source.Path != "" }

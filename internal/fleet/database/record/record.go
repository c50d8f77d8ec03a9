// Package record defines what a server's database stores and returns. It has no SQL.
//
// A type with JSON tags is stored as a JSON document, and its JSON must stay as it is for old databases and backups to
// open: a field may be added, but none may change. The messages of the API are separate types, so that either side can
// change alone. Package server/convert converts between the two.
package record

import "github.com/ingot-ci/ingot/job"

// The statuses that runs and deployments have besides those of a job that has ended.
const (
	// Running is the status of a run that has not ended, and of a deployment that has been let through.
	Running job.Status = "running"
	// Waiting is the status of a deployment that has not been let through yet.
	Waiting job.Status = "waiting"
	// Refused is the status of a deployment that its environment's branches, tags or policy do not allow.
	Refused job.Status = "refused"
	// Rejected is the status of a deployment that an approver has turned down.
	Rejected job.Status = "rejected"
)

// Package rundb has the stores of runs and what they lead to: the queue of jobs, the leases on runs and jobs,
// concurrency groups, events, statistics, and deployments with their environments.
//
// Package database hands the stores out, and defines their tables and the errors ErrNotFound and ErrFenced.
package rundb

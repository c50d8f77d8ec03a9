package engine

import (
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// downloadsOf says which connections of a step the pipeline, or the settings, call downloads.
func (r *run) downloadsOf(j *pipeline.Job, step *pipeline.Step) job.Downloads {
	switch {
	case step.Reuse.Vouched:
		return job.Downloads{Hosts: []job.HostGlob{job.AnyHost}}
	// Own inputs are how a pipeline keeps the step that installs its dependencies.
	case step.Inputs != nil:
		return job.Downloads{Hosts: []job.HostGlob{job.AnyHost}, MaxAge: job.DownloadAge}
	}
	downloads := job.Downloads{SiteHosts: r.Config.Downloads, MaxAge: job.DownloadAge}
	for _, glob := range j.Downloads {
		downloads.Hosts = append(downloads.Hosts, job.HostGlob(glob))
	}
	return downloads
}

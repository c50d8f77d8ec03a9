package preflight

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/inspect"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/pipeline"
)

// CheckHost returns what the jobs ask for that a run on this machine, without a server, cannot give them.
// What the other chosen hosts lack shows only when a job has to execute.
func CheckHost(jobs []*pipeline.Job, config home.Config, chosen []home.Host, sshAgent string) pipeline.Problems {
	capabilities := capabilitiesOf(config, chosen)

	var problems pipeline.Problems
	// refuse does nothing for a nil position, which means that the job does not ask for the feature.
	refuse := func(pos *pipeline.Position, message, fix string) {
		if pos != nil {
			problems = append(problems, pipeline.Problem{Pos: *pos, Message: message, Fix: fix})
		}
	}
	for _, j := range jobs {
		if j.Skip != "" {
			continue
		}
		if !config.AllowPrivileged {
			for _, pos := range privilegeRequests(j) {
				refuse(pos, "a privileged container can take over this machine, which has not consented",
					"if you trust this pipeline, pass --allow-privileged, or set allow-privileged in config.yml")
			}
		}
		if sshAgent == "" {
			refuse(j.SSH, "there is no SSH agent to forward",
				"start one with `eval $(ssh-agent)`, which sets SSH_AUTH_SOCK")
		}
		refuse(j.IDTokens, "id-tokens come from a server, and this run has none", "")
		for _, image := range inspect.Images(j) {
			if image.Host {
				refuse(&image.Pos, inspect.HostJobRefusal, "run the pipeline with --server")
			}
		}
		if hosts.OnlyLocal(chosen) {
			problems = append(problems, missingCapabilities(j, capabilities)...)
		}
	}
	return problems
}

// capabilitiesOf returns, sorted, the capabilities of this machine and of the chosen hosts.
func capabilitiesOf(config home.Config, chosen []home.Host) []string {
	capabilities := slices.Concat([]string{runtime.GOOS, runtime.GOARCH}, config.Capabilities)
	for _, host := range chosen {
		capabilities = append(capabilities, host.Capabilities...)
	}
	slices.Sort(capabilities)
	return slices.Compact(capabilities)
}

// privilegeRequests returns where the job and each of its services ask for `privileged`, or nil where they do not.
func privilegeRequests(j *pipeline.Job) []*pipeline.Position {
	positions := []*pipeline.Position{j.Privileged}
	for _, service := range j.Services {
		positions = append(positions, service.Privileged)
	}
	return positions
}

// missingCapabilities leaves out devices, as only a running daemon can list them.
func missingCapabilities(j *pipeline.Job, capabilities []string) pipeline.Problems {
	var problems pipeline.Problems
	for _, wanted := range j.RunsOn {
		if slices.Contains(capabilities, wanted.Value) || hosts.IsDevice(wanted.Value) {
			continue
		}
		available := strings.Join(capabilities, ", ")
		problems = append(problems, pipeline.Problem{
			Pos:     wanted.Pos,
			Message: fmt.Sprintf("this machine lacks the capability %q; it has %s", wanted.Value, available),
			Fix:     "if it does have it, list it under capabilities in config.yml, or in INGOT_CAPABILITIES",
		})
	}
	return problems
}

package translate

import (
	_ "embed"
	"maps"
	"slices"

	"github.com/moby/buildkit/client/llb"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// wrapper is the shell script that is PID 1 of every step. Its text is part of each step's LLB, so any edit, even of
// a comment, makes BuildKit miss all cached steps. That is why it is explained here.
//
// Its arguments are the execution, the step's script, and the step's shell if it names one. In order, it:
//
//   - joins the two output streams, so that they keep their order.
//   - picks the shell, and passes the script as an argument if the shell's last option is -c, or else in a file.
//   - starts two background processes, which wait for the time-out and for the execution's name in the cancel pipe.
//     Either then sends TERM to all processes and, five seconds later, KILL, and the wrapper exits with 124.
//     Cancelling BuildKit's solve instead would run no trap, and would lose the step's filesystem.
//   - runs the script in the foreground, since a shell starts background commands with SIGINT ignored.
//   - shows the shell's message about a signal that ended the script, unless the wrapper sent the signal. The
//     shell prints that message on its own stderr, which a pair of braces redirects to /dev/shm/.end. Without the `:`
//     in those braces, ash would apply the redirection only to the script's subshell.
//   - looks for background processes that the script has left running, if the daemon has created /dev/ingot/leftovers.
//     In /proc/PID/stat, such a process is no zombie and has the parent 1, and it is not one of the wrapper's own two.
//     If there is one, the wrapper stops all processes, and writes "left" and a listing of their open files to that
//     file. The daemon then removes from the cache mounts the files that they were still writing.
//
//go:embed wrapper.sh
var wrapper string

const (
	// cpuPeriod is the period, in microseconds, over which a CPU quota is counted. It is the kernel's default.
	cpuPeriod = 100_000
	// sshSocket is where a step finds the user's SSH agent.
	sshSocket = "/run/ingot/ssh-agent"
)

// runOptions describes the process that runs a step's script.
func runOptions(spec *job.Spec, step *job.Step, settings Settings) []llb.RunOption {
	script := wrapper
	var options []llb.RunOption
	if settings.Stock == nil {
		options = embeddedOptions(&spec.Sandbox, settings)
	} else {
		script = prologue + wrapper
		options = stockOptions(&spec.Sandbox, settings)
	}

	call := stepcall.Call{Execution: settings.Execution, Unrepeatable: settings.Unrepeatable}
	options = append(options,
		llb.Args(call.Args(script, slices.Concat([]string{step.Run}, step.Shell))),
		llb.Dir(step.Workdir),
		llb.User(step.User),
		llb.WithCustomName(spec.Name+": "+step.Name),
	)
	for _, name := range slices.Sorted(maps.Keys(step.Env)) {
		options = append(options, llb.AddEnv(name, step.Env[name]))
	}
	return slices.Concat(options, secretOptions(step), sandboxOptions(&spec.Sandbox))
}

// embeddedOptions returns what a step needs only on Ingot's own daemon. The network is not among them, as the daemon
// gives each job its own.
func embeddedOptions(sandbox *job.Sandbox, settings Settings) []llb.RunOption {
	options := []llb.RunOption{
		llb.AddSecret(stepcall.TimeoutVariable, llb.SecretID(stepcall.TimeoutSecret), llb.SecretAsEnv(true)),
	}
	for _, cache := range sandbox.Caches {
		// BuildKit would lock a cache mount only for one step. The job holds a lock of its own for all its steps.
		volume := llb.AsPersistentCacheDir(settings.Volumes[cache.Name], llb.CacheMountShared)
		options = append(options, llb.AddMount(cache.Path, llb.Scratch(), volume))
	}
	return options
}

// secretOptions names a step's secrets. BuildKit asks the client for their values when it executes the step.
func secretOptions(step *job.Step) []llb.RunOption {
	// The id of any user but root is not known here, so such a user's file is readable by all. Only this step sees it.
	fileMode := 0o444
	if isRoot(step.User) {
		fileMode = 0o400
	}

	var options []llb.RunOption
	for _, secret := range step.Secrets {
		id := llb.SecretID(secret.Name)
		if secret.Env != "" {
			options = append(options, llb.AddSecret(secret.Env, id, llb.SecretAsEnv(true)))
		}
		if secret.File != "" {
			options = append(options, llb.AddSecret(secret.File, id, llb.SecretFileOpt(0, 0, fileMode)))
		}
	}
	return options
}

// sandboxOptions returns the parts of a job's sandbox that are alike on every daemon.
func sandboxOptions(sandbox *job.Sandbox) []llb.RunOption {
	var options []llb.RunOption
	for _, device := range sandbox.Devices {
		options = append(options, llb.AddCDIDevice(llb.CDIDeviceName(device)))
	}
	if sandbox.Privileged {
		options = append(options, llb.Security(llb.SecurityModeInsecure))
	}
	if sandbox.SSH {
		options = append(options,
			llb.AddSSHSocket(llb.SSHSocketOpt(sshSocket, 0, 0, 0o666)),
			llb.AddEnv("SSH_AUTH_SOCK", sshSocket),
		)
	}
	if limits := resourceLimits(sandbox); limits != (llb.LinuxResources{}) {
		options = append(options, llb.WithLinuxResources(limits))
	}
	return options
}

// resourceLimits returns a job's limits on memory and CPU. A field is zero where there is no limit.
func resourceLimits(sandbox *job.Sandbox) llb.LinuxResources {
	// Swap counts against the limit too, or a step that exceeds it would crawl instead of failing.
	limits := llb.LinuxResources{Memory: sandbox.Memory, MemorySwap: sandbox.Memory}
	if sandbox.MilliCPU > 0 {
		limits.CPUPeriod = cpuPeriod
		limits.CPUQuota = sandbox.MilliCPU * cpuPeriod / 1000
	}
	return limits
}

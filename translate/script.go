package translate

import (
	_ "embed"
	"maps"
	"slices"

	"github.com/moby/buildkit/client/llb"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// wrapper is PID 1 of every step. Its arguments are the execution, the script,
// and the shell if there is one. It joins the two output streams, so that they
// keep their order. When the time is up, or its execution is named in the pipe
// for cancelling, it sends TERM to all processes and, five seconds later, KILL.
// To cancel the solve instead would run no trap, and lose the step's filesystem.
// What the shell says of a signal that has ended the script is shown only if the wrapper has not sent it.
// That takes the idle `:`, without which ash would redirect the subshell and not itself.
// Where the daemon asks for it, it then lists the open files of the processes that the script has orphaned.
// The script runs in the foreground, as a shell starts background commands
// with SIGINT ignored.
//
//go:embed wrapper.sh
var wrapper string

const (
	// cpuPeriod is the kernel's default, in microseconds.
	cpuPeriod = 100_000
	sshSocket = "/run/ingot/ssh-agent"
)

func runOptions(spec *job.Spec, step *job.Step, settings Settings) []llb.RunOption {
	call := stepcall.Call{Execution: settings.Execution, Once: settings.Once}
	// As a secret, the time that is left stays out of BuildKit's key.
	script := wrapper
	options := []llb.RunOption{
		llb.AddSecret(stepcall.TimeoutVariable, llb.SecretID(stepcall.TimeoutSecret), llb.SecretAsEnv(true)),
	}
	if settings.Stock != nil {
		script = prologue + wrapper
		options = stockOptions(&spec.Sandbox, settings)
	}
	options = append(options,
		llb.Args(call.Args(script, slices.Concat([]string{step.Run}, step.Shell))),
		llb.Dir(step.Workdir),
		llb.User(step.User),
		llb.WithCustomName(spec.Name+": "+step.Name),
	)
	for _, name := range slices.Sorted(maps.Keys(step.Env)) {
		options = append(options, llb.AddEnv(name, step.Env[name]))
	}
	for _, secret := range step.Secrets {
		if secret.Env != "" {
			options = append(options, llb.AddSecret(secret.Env, llb.SecretID(secret.Name), llb.SecretAsEnv(true)))
		}
		if secret.File != "" {
			// The user's number is not known here, and only this step sees the file.
			mode := 0o444
			if isRoot(step.User) {
				mode = 0o400
			}
			options = append(options,
				llb.AddSecret(secret.File, llb.SecretID(secret.Name), llb.SecretFileOpt(0, 0, mode)))
		}
	}
	return append(options, sandboxOptions(&spec.Sandbox, settings)...)
}

// sandboxOptions leaves out the network, which Ingot's daemon gives each job.
func sandboxOptions(sandbox *job.Sandbox, settings Settings) []llb.RunOption {
	var options []llb.RunOption
	for _, cache := range sandbox.Caches {
		// The runner does the locking, for the length of the whole job.
		if settings.Stock == nil {
			options = append(options, llb.AddMount(cache.Path, llb.Scratch(),
				llb.AsPersistentCacheDir(settings.CacheIDs[cache.Name], llb.CacheMountShared)))
		}
	}
	for _, device := range sandbox.Devices {
		options = append(options, llb.AddCDIDevice(llb.CDIDeviceName(device)))
	}
	if sandbox.Privileged {
		options = append(options, llb.Security(llb.SecurityModeInsecure))
	}
	if sandbox.SSH {
		options = append(options, llb.AddSSHSocket(llb.SSHSocketOpt(sshSocket, 0, 0, 0o666)),
			llb.AddEnv("SSH_AUTH_SOCK", sshSocket))
	}
	if limits := limitsOf(sandbox); limits != (llb.LinuxResources{}) {
		options = append(options, llb.WithLinuxResources(limits))
	}
	return options
}

func limitsOf(sandbox *job.Sandbox) llb.LinuxResources {
	// Swap counts against the limit too, or a step would crawl instead of failing.
	limits := llb.LinuxResources{Memory: sandbox.Memory, MemorySwap: sandbox.Memory}
	if sandbox.MilliCPU > 0 {
		limits.CPUPeriod = cpuPeriod
		limits.CPUQuota = sandbox.MilliCPU * cpuPeriod / 1000
	}
	return limits
}

package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

func rights(context.Context, home.Home) []Finding {
	if os.Geteuid() == 0 {
		return conclude("rights", "root", fatal)
	}
	program, _ := os.Executable()
	problems := append(kernelProblems(os.DirFS("/proc"), program), daemon.CheckRootless(), checkMapper("newuidmap"),
		checkMapper("newgidmap"))
	findings := conclude("rights", "rootless, with subordinate ids", fatal, problems...)
	account, _ := user.LookupUid(os.Geteuid())
	for _, file := range []string{"/etc/subuid", "/etc/subgid"} {
		ranges, _ := user.ParseSubIDFile(file)
		if err := checkRanges(file, ranges, account.Name, os.Geteuid()); err != nil {
			return append(findings, Finding{Subject: "rights", Problem: err, Minor: true})
		}
	}
	return findings
}

var noNewPrivileges = regexp.MustCompile(`(?m)^NoNewPrivs:\s*1`)

// kernelProblems reads why the kernel would not give the program a user namespace that it can use.
func kernelProblems(proc fs.FS, program string) (problems []error) {
	read := func(name string) string {
		data, _ := fs.ReadFile(proc, name)
		return strings.Trim(string(data), "\n\x00")
	}
	for _, setting := range [][2]string{
		{"user.max_user_namespaces", "15000"},
		{"kernel.unprivileged_userns_clone", "1"},
	} {
		if name := setting[0]; read("sys/"+strings.ReplaceAll(name, ".", "/")) == "0" {
			problems = append(problems,
				fault.WithFix(fmt.Errorf("%s is 0, so users cannot create user namespaces", name),
					"run `sudo sysctl "+name+"="+setting[1]+"`, and keep that in a file in /etc/sysctl.d"))
		}
	}
	// A program with a profile of its own has that as its label.
	if read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1" && read("self/attr/current") == "unconfined" {
		problems = append(problems, fault.WithFix(errors.New("AppArmor lets only programs with a profile use user namespaces, and ingot has none"),
			fmt.Sprintf("write `abi <abi/4.0>, profile ingot %q flags=(unconfined) { userns, }` to /etc/apparmor.d/ingot, "+
				"and run `sudo apparmor_parser -r /etc/apparmor.d/ingot`", program)))
	}
	if noNewPrivileges.MatchString(read("self/status")) {
		problems = append(problems,
			fault.WithFix(errors.New("this process may gain no privileges, so newuidmap cannot work"),
				"turn off NoNewPrivileges in its systemd service, or no-new-privileges in its container"))
	}
	return problems
}

// checkMapper leaves a missing program to daemon.CheckRootless.
func checkMapper(name string) error {
	path, _ := exec.LookPath(name)
	path, _ = filepath.EvalSymlinks(path)
	info, _ := os.Stat(path)
	if info == nil || info.IsDir() || info.Mode()&fs.ModeSetuid != 0 {
		return nil
	} else if size, _ := unix.Getxattr(path, "security.capability", nil); size > 0 {
		return nil
	}
	return fault.WithFix(fmt.Errorf("%s is not setuid, and has no capabilities", path),
		"install its package again, which is uidmap or shadow-utils")
}

func checkRanges(file string, ranges []user.SubID, name string, uid int) error {
	const usual = 65536
	isOwn := func(r user.SubID) bool { return r.Name == name || r.Name == strconv.Itoa(uid) }
	var total int64
	for i, own := range ranges {
		if !isOwn(own) {
			continue
		}
		total += own.Count
		for k, other := range ranges {
			if k != i && own.SubID < other.SubID+other.Count && other.SubID < own.SubID+own.Count {
				return fault.WithFix(fmt.Errorf("in %s, the range of %s overlaps one of %s", file, own.Name,
					other.Name), "give each line a range of its own, here and in its twin for users or groups")
			}
		}
	}
	if total > 0 && total < usual {
		return fault.WithFix(fmt.Errorf("%s gives %s only %d ids, so an image with higher ones cannot be unpacked",
			file, name, total),
			fmt.Sprintf("make the range %d long in /etc/subuid and /etc/subgid, and run `ingot daemon stop`", usual))
	}
	return nil
}

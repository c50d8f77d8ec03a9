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

// checkRights checks that the user is root, or has all that a rootless daemon needs.
func checkRights(context.Context, home.Home) []Finding {
	uid := os.Geteuid()
	if uid == 0 {
		return findingsOf("rights", "root", fatal)
	}

	program, _ := os.Executable()
	problems := kernelProblems(os.DirFS("/proc"), program)
	problems = append(problems, daemon.CheckRootless(), checkMapper("newuidmap"), checkMapper("newgidmap"))
	findings := findingsOf("rights", "rootless, with subordinate ids", fatal, problems...)

	account, _ := user.LookupUid(uid)
	for _, file := range []string{"/etc/subuid", "/etc/subgid"} {
		ranges, _ := user.ParseSubIDFile(file)
		if err := checkRanges(file, ranges, account.Name, uid); err != nil {
			// One finding is enough, since each fix covers both files.
			return append(findings, Finding{Subject: "rights", Problem: err, Minor: true})
		}
	}
	return findings
}

// namespaceSettings lists the kernel settings that forbid user namespaces at 0, each with a value that allows them.
var namespaceSettings = []struct{ name, goodValue string }{
	{"user.max_user_namespaces", "15000"},
	{"kernel.unprivileged_userns_clone", "1"},
}

var noNewPrivileges = regexp.MustCompile(`(?m)^NoNewPrivs:\s*1`)

// kernelProblems returns the reasons why the kernel would not give the program a user namespace that it can use. It
// reads them from proc, which stands for /proc.
func kernelProblems(proc fs.FS, program string) []error {
	read := func(name string) string {
		data, _ := fs.ReadFile(proc, name)
		return strings.Trim(string(data), "\n\x00")
	}
	var problems []error

	for _, setting := range namespaceSettings {
		if read("sys/"+strings.ReplaceAll(setting.name, ".", "/")) != "0" {
			continue
		}
		const fixFormat = "run `sudo sysctl %s=%s`, and keep that in a file in /etc/sysctl.d"
		problem := fmt.Errorf("%s is 0, so users cannot create user namespaces", setting.name)
		problems = append(problems, fault.WithFix(problem, fmt.Sprintf(fixFormat, setting.name, setting.goodValue)))
	}

	// A program that has an AppArmor profile has the profile's name as its label, in place of "unconfined".
	if read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1" && read("self/attr/current") == "unconfined" {
		const fixFormat = "write `abi <abi/4.0>, profile ingot %q flags=(unconfined) { userns, }` " +
			"to /etc/apparmor.d/ingot, and run `sudo apparmor_parser -r /etc/apparmor.d/ingot`"
		problem := errors.New("AppArmor lets only programs with a profile use user namespaces, and ingot has none")
		problems = append(problems, fault.WithFix(problem, fmt.Sprintf(fixFormat, program)))
	}

	if noNewPrivileges.MatchString(read("self/status")) {
		const fix = "turn off NoNewPrivileges in its systemd service, or no-new-privileges in its container"
		problem := errors.New("this process may gain no privileges, so newuidmap cannot work")
		problems = append(problems, fault.WithFix(problem, fix))
	}
	return problems
}

// checkMapper checks that newuidmap or newgidmap can gain the rights to map ids. A missing program is no error here,
// since daemon.CheckRootless reports it.
func checkMapper(name string) error {
	path, _ := exec.LookPath(name)
	path, _ = filepath.EvalSymlinks(path)
	info, _ := os.Stat(path)
	if info == nil || info.IsDir() || info.Mode()&fs.ModeSetuid != 0 {
		return nil
	}
	if size, _ := unix.Getxattr(path, "security.capability", nil); size > 0 {
		return nil
	}
	problem := fmt.Errorf("%s is not setuid, and has no capabilities", path)
	return fault.WithFix(problem, "install its package again, which is uidmap or shadow-utils")
}

// checkRanges checks that a user's ranges of subordinate ids in a file are long enough, and overlap no other range.
func checkRanges(file string, ranges []user.SubID, userName string, uid int) error {
	const usualCount = 65536
	var total int64
	for i, own := range ranges {
		if own.Name != userName && own.Name != strconv.Itoa(uid) {
			continue
		}
		total += own.Count
		for k, other := range ranges {
			if k != i && overlap(own, other) {
				const fix = "give each line a range of its own, here and in its twin for users or groups"
				problem := fmt.Errorf("in %s, the range of %s overlaps one of %s", file, own.Name, other.Name)
				return fault.WithFix(problem, fix)
			}
		}
	}

	if total > 0 && total < usualCount {
		const format = "%s gives %s only %d ids, so an image with higher ones cannot be unpacked"
		const fixFormat = "make the range %d long in /etc/subuid and /etc/subgid, and run `ingot daemon stop`"
		return fault.WithFix(fmt.Errorf(format, file, userName, total), fmt.Sprintf(fixFormat, usualCount))
	}
	return nil
}

func overlap(a, b user.SubID) bool { return a.SubID < b.SubID+b.Count && b.SubID < a.SubID+a.Count }

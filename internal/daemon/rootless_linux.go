package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/moby/sys/user"

	"github.com/ingot-ci/ingot/internal/fault"
)

// UserNamespaceFix says how to let ordinary users run the daemon.
const UserNamespaceFix = "allow them: `sysctl user.max_user_namespaces` must be above 0, kernel.unprivileged_userns_clone must be 1, " +
	"and on Ubuntu kernel.apparmor_restrict_unprivileged_userns must be 0; or run as root"

// idMap is a command that gives a user namespace its user or group ids.
type idMap struct {
	program string
	ranges  []string
}

// mapping makes the user root inside the daemon's user namespace, and gives
// the other users of its images the user's subordinate ids.
type mapping []idMap

// CheckRootless returns what keeps this user from running the daemon, if anything.
func CheckRootless() error {
	_, err := findMapping()
	return err
}

// findMapping returns nil for root, who needs no user namespace.
func findMapping() (mapping, error) {
	uid := os.Geteuid()
	if uid == 0 {
		return nil, nil
	}
	name := os.Getenv("USER")
	if account, err := user.LookupUid(uid); err == nil {
		name = account.Name
	}
	var m mapping
	for _, kind := range []struct {
		program, file string
		own           int
	}{{"newuidmap", "/etc/subuid", uid}, {"newgidmap", "/etc/subgid", os.Getegid()}} {
		program, err := exec.LookPath(kind.program)
		if err != nil {
			return nil, fault.WithFix(fmt.Errorf("%s is not installed; without root, ingot needs it to give a step its users", kind.program),
				"install it, with `sudo apt-get install uidmap` or `sudo dnf install shadow-utils`")
		}
		granted, err := user.ParseSubIDFileFilter(kind.file,
			func(s user.SubID) bool { return s.Name == name || s.Name == strconv.Itoa(uid) })
		if err != nil || len(granted) == 0 {
			return nil, fault.WithFix(fmt.Errorf("%s has no range for user %s; without root, ingot needs one to give a step its users", kind.file, name),
				"add ranges that no other user has, as with `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 "+name+"`")
		}
		ranges := []string{"0", strconv.Itoa(kind.own), "1"}
		next := int64(1)
		for _, sub := range granted {
			ranges = append(ranges, strconv.FormatInt(next, 10), strconv.FormatInt(sub.SubID, 10),
				strconv.FormatInt(sub.Count, 10))
			next += sub.Count
		}
		m = append(m, idMap{program, ranges})
	}
	return m, nil
}

func (m mapping) apply(ctx context.Context, pid int) error {
	for _, ids := range m {
		out, err := exec.CommandContext(ctx, ids.program, append([]string{strconv.Itoa(pid)}, ids.ranges...)...).
			CombinedOutput()
		if err != nil {
			return fault.WithFix(errors.Join(ctx.Err(),
				fmt.Errorf("%s: %w: %s", ids.program, err, bytes.TrimSpace(out))),
				"check that the ranges in /etc/subuid and /etc/subgid do not overlap, and that the program is setuid root")
		}
	}
	return nil
}

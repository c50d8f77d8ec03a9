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
const UserNamespaceFix = "allow them: `sysctl user.max_user_namespaces` must be above 0, " +
	"kernel.unprivileged_userns_clone must be 1, " +
	"and on Ubuntu kernel.apparmor_restrict_unprivileged_userns must be 0; or run as root"

// idMapping holds the commands that give the daemon's user namespace its user ids and its group ids. They make the
// user root inside the namespace, and give the other users of images the user's subordinate ids.
type idMapping []mapCommand

// mapCommand is a call of newuidmap or newgidmap.
type mapCommand struct {
	program string
	// ranges holds three arguments for each range: its first id inside, its first id outside, and its length.
	ranges []string
}

// CheckRootless returns what keeps this user from running the daemon, if anything does.
func CheckRootless() error {
	_, err := findIDMapping()
	return err
}

// findIDMapping returns the mapping for this user. It is nil for root, who needs no user namespace.
func findIDMapping() (idMapping, error) {
	if os.Geteuid() == 0 {
		return nil, nil
	}
	users, err := findMapCommand("newuidmap", "/etc/subuid", os.Geteuid())
	if err != nil {
		return nil, err
	}
	groups, err := findMapCommand("newgidmap", "/etc/subgid", os.Getegid())
	if err != nil {
		return nil, err
	}
	return idMapping{users, groups}, nil
}

// findMapCommand returns the command that maps 0 to ownID, and the ids from 1 on to those that a file grants this user.
func findMapCommand(program, subIDFile string, ownID int) (mapCommand, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return mapCommand{}, fault.WithFix(
			fmt.Errorf("%s is not installed; without root, ingot needs it to give a step its users", program),
			"install it, with `sudo apt-get install uidmap` or `sudo dnf install shadow-utils`",
		)
	}

	name := userName()
	isGrantedToUser := func(grant user.SubID) bool {
		return grant.Name == name || grant.Name == strconv.Itoa(os.Geteuid())
	}
	grants, err := user.ParseSubIDFileFilter(subIDFile, isGrantedToUser)
	if err != nil || len(grants) == 0 {
		const problem = "%s has no range for user %s; without root, ingot needs one to give a step its users"
		fix := "add ranges that no other user has, as with " +
			"`sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 " + name + "`"
		return mapCommand{}, fault.WithFix(fmt.Errorf(problem, subIDFile, name), fix)
	}

	ranges := []string{"0", strconv.Itoa(ownID), "1"}
	nextID := int64(1)
	for _, grant := range grants {
		ranges = append(ranges, fmt.Sprint(nextID), fmt.Sprint(grant.SubID), fmt.Sprint(grant.Count))
		nextID += grant.Count
	}
	return mapCommand{program: path, ranges: ranges}, nil
}

// userName returns this user's name from /etc/passwd, or else from $USER.
func userName() string {
	if account, err := user.LookupUid(os.Geteuid()); err == nil {
		return account.Name
	}
	return os.Getenv("USER")
}

// apply maps the ids in the user namespace of a process. It does nothing for a nil mapping.
func (m idMapping) apply(ctx context.Context, pid int) error {
	const fix = "check that the ranges in /etc/subuid and /etc/subgid do not overlap, " +
		"and that the program is setuid root"
	for _, command := range m {
		args := append([]string{strconv.Itoa(pid)}, command.ranges...)
		output, err := exec.CommandContext(ctx, command.program, args...).CombinedOutput()
		if err != nil {
			err = fmt.Errorf("%s: %w: %s", command.program, err, bytes.TrimSpace(output))
			return fault.WithFix(errors.Join(ctx.Err(), err), fix)
		}
	}
	return nil
}

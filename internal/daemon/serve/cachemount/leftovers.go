package cachemount

import (
	"os"
	"strings"
)

// LeftoversFile is a file in a step's /dev/ingot. If the file exists, and the step's script has left processes
// running, the wrapper script lists the open files of all processes in it.
const LeftoversFile = "leftovers"

// leftovers describes the background processes that were killed by the end of their step.
type leftovers struct {
	// exist is true if there was any such process.
	exist bool
	// writing holds the paths of the files that the processes had open for writing only. A file that was also open
	// for reading is probably a database, which is made to survive the death of its process.
	writing []string
}

// parseLeftovers reads what `ls -l` prints of the links in /proc/PID/fd.
func parseLeftovers(listing []byte) leftovers {
	found := leftovers{exist: len(listing) > 0}
	for line := range strings.Lines(string(listing)) {
		_, target, isLink := strings.Cut(strings.TrimSuffix(line, "\n"), " -> ")
		if isLink && strings.HasPrefix(line, "l-w") && strings.HasPrefix(target, "/") {
			found.writing = append(found.writing, target)
		}
	}
	return found
}

// removeUnfinished removes the files that were being written from a folder, which the step saw at mountPoint.
func (l leftovers) removeUnfinished(folder, mountPoint string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, path := range l.writing {
		name, isInside := strings.CutPrefix(path, mountPoint+"/")
		if !isInside {
			continue
		}
		if err := ignoreNotExist(root.Remove(name)); err != nil {
			return err
		}
	}
	return nil
}

package record_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

// Each file in testdata holds documents as servers have stored them: one with every field set, and one with none.
// Never change them. A test that fails here means that old databases and backups would be misread.
func TestStoredDocumentsKeepTheirJSON(t *testing.T) {
	checkGolden[forge.Status](t, "commit_status")
	checkGolden[record.Cause](t, "cause")
	checkGolden[record.Completion](t, "completion")
	checkGolden[record.Deployment](t, "deployment")
	checkGolden[record.Environment](t, "environment")
	checkGolden[record.Event](t, "event")
	checkGolden[record.JobEnd](t, "job_end")
	checkGolden[record.Mark](t, "mark")
	checkGolden[record.OutputProgress](t, "output_progress")
	checkGolden[record.RunSetup](t, "plan")
	checkGolden[record.Pool](t, "pool")
	checkGolden[record.Profile](t, "profile")
	checkGolden[record.Project](t, "project")
	checkGolden[record.RefSnapshot](t, "ref_snapshot")
	checkGolden[record.Repository](t, "repository")
	checkGolden[record.Run](t, "run")
	checkGolden[record.Session](t, "session")
	checkGolden[record.Task](t, "task")
	checkGolden[record.Token](t, "token")
}

func readGolden(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	servertest.Must(t, err)
	return bytes.TrimSpace(data)
}

// checkGolden demands that each document of a file is written back byte for byte.
func checkGolden[T any](t *testing.T, name string) {
	t.Helper()
	for stored := range bytes.SplitSeq(readGolden(t, name+".jsonl"), []byte("\n")) {
		var value T
		servertest.Must(t, json.Unmarshal(stored, &value))
		written, err := json.Marshal(&value)
		servertest.Must(t, err)

		if !bytes.Equal(written, stored) {
			t.Errorf("a stored %s is written back as\n%s\nwant\n%s", name, written, stored)
		}
	}
}

func TestTaskOfAnEarlierReleaseOpensWhole(t *testing.T) {
	legacy, err := record.ParseTask(readGolden(t, "task_with_limits.json"))
	servertest.Must(t, err)

	// Both files hold the same task.
	document, _, _ := bytes.Cut(readGolden(t, "task.jsonl"), []byte("\n"))
	current, err := record.ParseTask(document)
	servertest.Must(t, err)

	if !reflect.DeepEqual(legacy, current) {
		t.Errorf("the earlier form opens with the spec\n%+v\nwant\n%+v", legacy.Spec.Spec, current.Spec.Spec)
	}
}

func TestTaskWithTooFewLimitsIsRefused(t *testing.T) {
	if _, err := record.ParseTask([]byte(`{"spec": {"steps": [{}]}, "limits": [{}]}`)); err == nil {
		t.Error("a task has opened without the limits of its step")
	}
}

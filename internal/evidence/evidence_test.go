package evidence

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
)

func sampleExecution() *Execution {
	execution := &Execution{
		Name:     "build[a/b]",
		Run:      "run",
		Started:  time.Unix(1, 0).UTC(),
		Finished: time.Unix(2, 0).UTC(),
	}
	execution.Source = Source{Repository: "example.com/a", Commit: "c"}
	execution.Key = "sha256:00"
	execution.Status = "passed"
	execution.Needs = []Link{{Job: "first", Statement: digest.FromString("first")}}
	execution.Subjects = []Subject{
		{Name: "app", Digest: digest.FromString("app"), Traits: Traits{Kind: KindArtifact, Size: 3, Mode: "0755"}},
	}
	return execution
}

func TestAnExecutionIsParsedBackFromItsPayload(t *testing.T) {
	withoutSubjects := sampleExecution()
	withoutSubjects.Subjects = nil
	for _, want := range []*Execution{sampleExecution(), withoutSubjects} {
		payload, _ := want.Payload()
		got, err := ParseExecution(payload)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %+v, %v", payload, got, err)
		}
		if bytes.Contains(payload, []byte(`"subject":null`)) {
			t.Errorf("the statement has no subject: %s", payload)
		}
	}
}

// No input may cause a panic, or pass verification when no key is trusted.
func FuzzEnvelope(f *testing.F) {
	payload, _ := sampleExecution().Payload()
	encoded := base64.URLEncoding.EncodeToString(payload)
	f.Add(payload)
	f.Add(fmt.Appendf(nil, `{"payloadType": %q, "payload": %q, "signatures": [{"sig": "AA=="}]}`, PayloadType, encoded))
	f.Fuzz(func(t *testing.T, data []byte) {
		if execution, err := ParseExecution(data); err == nil {
			_, _ = execution.Payload()
		}
		_, _ = ParseRun(data)
		if _, err := VerifyLog(bytes.NewReader(data), nil); err == nil {
			t.Error("the log passes without a key")
		}
		if _, err := Verify(Bundle{RunFile: data}, Trust{}); err == nil {
			t.Error("the bundle passes without a key")
		}
	})
}

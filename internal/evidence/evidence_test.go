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

func sample() *Execution {
	e := &Execution{Name: "build[a/b]", Run: "run", Started: time.Unix(1, 0).UTC(), Finished: time.Unix(2, 0).UTC()}
	e.Source = Source{Repository: "example.com/a", Commit: "c"}
	e.Key = "sha256:00"
	e.Status = "passed"
	e.Needs = []Link{{Job: "first", Statement: digest.FromString("first")}}
	e.Subjects = []Subject{
		{Name: "app", Digest: digest.FromString("app"), Traits: Traits{Kind: KindArtifact, Size: 3, Mode: "0755"}},
	}
	return e
}

func TestAnExecutionSurvivesBeingProvenance(t *testing.T) {
	bare := sample()
	bare.Subjects = nil
	for _, want := range []*Execution{sample(), bare} {
		payload, _ := want.Payload()
		if got, err := ParseExecution(payload); err != nil ||
			!reflect.DeepEqual(got, want) || bytes.Contains(payload, []byte(`"subject":null`)) {
			t.Errorf("%s gives %+v, %v", payload, got, err)
		}
	}
}

func FuzzEnvelope(f *testing.F) {
	payload, _ := sample().Payload()
	f.Add(payload)
	f.Add(fmt.Appendf(nil, `{"payloadType": %q, "payload": %q, "signatures": [{"sig": "AA=="}]}`, PayloadType,
		base64.URLEncoding.EncodeToString(payload)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if e, err := ParseExecution(data); err == nil {
			_, _ = e.Payload()
		}
		_, _ = ParseRun(data)
		_, logErr := VerifyLog(bytes.NewReader(data), nil)
		if _, err := Verify(Bundle{RunFile: data}, Trust{}); err == nil || logErr == nil {
			t.Error("it passes without a key")
		}
	})
}

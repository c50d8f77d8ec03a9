package specjson_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/internal/fleet/specjson"
	"github.com/ingot-ci/ingot/job"
)

func roundTrip(t *testing.T, spec *job.Spec) *job.Spec {
	t.Helper()
	data, err := json.Marshal(specjson.Spec{Spec: spec})
	servertest.Must(t, err)

	var decoded specjson.Spec
	servertest.Must(t, json.Unmarshal(data, &decoded))
	return decoded.Spec
}

func TestEveryFieldTravels(t *testing.T) {
	sent := servertest.Filled[job.Spec]()
	if received := roundTrip(t, &sent); !reflect.DeepEqual(received, &sent) {
		t.Errorf("the spec has arrived as\n%+v\nwant\n%+v", *received, sent)
	}
}

func TestKeySurvivesEmptyAndNilLists(t *testing.T) {
	for name, spec := range map[string]*job.Spec{
		"nil steps":   {},
		"empty steps": {Steps: []job.Step{}},
		"nil args":    {Steps: []job.Step{{Services: []job.Service{{}}}}},
		"empty args":  {Steps: []job.Step{{Services: []job.Service{{Args: []string{}}}}}},
		"empty build": {Steps: []job.Step{{Build: &job.Build{Dockerfile: []byte{}}}}},
	} {
		if roundTrip(t, spec).Key() != spec.Key() {
			t.Errorf("the key of a spec with %s has changed", name)
		}
	}
}

func TestNoSpecStaysNil(t *testing.T) {
	if received := roundTrip(t, nil); received != nil {
		t.Errorf("no spec has arrived as %+v", received)
	}
}

// The names of the hidden fields are in stored tasks and in the agents' protocol, so they must not change.
func TestHiddenFieldsKeepTheirNames(t *testing.T) {
	step := job.Step{Name: "s", Retries: 3, Timeout: 4, MaxAge: 5, Downloads: job.Downloads{MaxAge: 6}}
	data, err := json.Marshal(specjson.Spec{Spec: &job.Spec{Steps: []job.Step{step}, Timeout: 1, Retries: 2}})
	servertest.Must(t, err)

	const want = `{"name":"","sandbox":{"platform":""},"steps":[` +
		`{"name":"s","retries":3,"timeout_ns":4,"max_age_ns":5,"downloads":{"max_age_ns":6}}` +
		`],"timeout_ns":1,"retries":2}`
	if string(data) != want {
		t.Errorf("got  %s\nwant %s", data, want)
	}
}

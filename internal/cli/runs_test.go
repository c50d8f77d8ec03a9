package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

func TestRunsListsMoreThanOnePageOfAServer(t *testing.T) {
	const stored, page = 250, 100
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var filter api.RunFilter
		_ = json.NewDecoder(r.Body).Decode(&filter)
		list := api.RunList{}
		for i := stored; i > 0 && len(list.Items) < min(filter.Limit, page); i-- {
			if id := fmt.Sprintf("%03d", i); filter.Before == "" || id < filter.Before {
				list.Items = append(list.Items, api.Run{ID: id})
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(list)
	}))
	defer server.Close()
	t.Setenv("INGOT_HOME", t.TempDir())
	t.Setenv("INGOT_TOKEN", "token")

	for _, limit := range []int{5, 101, 1000} {
		var stdout, stderr bytes.Buffer
		var listed struct{ Runs []api.Run }
		code := run(t.Context(), []string{"ingot", "runs", "--server", server.URL, "--json", "-n", fmt.Sprint(limit)},
			nil, &stdout, &stderr)
		if err := json.Unmarshal(stdout.Bytes(), &listed); code != 0 || err != nil {
			t.Fatalf("exit code %d, %v: %s", code, err, &stderr)
		}
		want := min(limit, stored)
		if len(listed.Runs) != want || listed.Runs[want-1].ID != fmt.Sprintf("%03d", stored+1-want) {
			t.Errorf("-n %d lists %d runs, want the latest %d", limit, len(listed.Runs), want)
		}
	}
}

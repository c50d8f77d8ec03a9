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
	const stored, pageSize = 250, 100
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var filter api.RunFilter
		_ = json.NewDecoder(r.Body).Decode(&filter)
		var page api.RunList
		for number := stored; number > 0; number-- {
			id := fmt.Sprintf("%03d", number)
			hasRoom := len(page.Items) < min(filter.Limit, pageSize)
			if hasRoom && (filter.Before == "" || id < filter.Before) {
				page.Items = append(page.Items, api.Run{ID: id})
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(page)
	}))
	defer server.Close()
	t.Setenv("INGOT_HOME", t.TempDir())
	t.Setenv("INGOT_TOKEN", "token")

	for _, limit := range []int{5, 101, 1000} {
		var stdout, stderr bytes.Buffer
		args := []string{"ingot", "runs", "--server", server.URL, "--json", "-n", fmt.Sprint(limit)}
		code := newProcess().run(t.Context(), args, nil, &stdout, &stderr)

		var listed struct{ Runs []api.Run }
		if err := json.Unmarshal(stdout.Bytes(), &listed); code != 0 || err != nil {
			t.Fatalf("exit code %d, %v: %s", code, err, &stderr)
		}
		want := min(limit, stored)
		if len(listed.Runs) != want || listed.Runs[want-1].ID != fmt.Sprintf("%03d", stored+1-want) {
			t.Errorf("-n %d lists %d runs, want the latest %d", limit, len(listed.Runs), want)
		}
	}
}

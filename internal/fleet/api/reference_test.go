package api

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/specjson"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/reference/api.md")

// messages names types, and remembers the structs that are still to be described.
type messages struct{ structs []reflect.Type }

func (m *messages) name(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return "time"
	case t == reflect.TypeFor[[]byte]():
		return "bytes"
	case kind == reflect.Pointer:
		return m.name(t.Elem())
	case kind == reflect.Slice:
		return "[" + m.name(t.Elem()) + "]"
	case kind == reflect.Map:
		return "{" + m.name(t.Elem()) + "}"
	case kind == reflect.Int, kind == reflect.Int64:
		return "number"
	case kind != reflect.Struct:
		return kind.String()
	case t.NumField() == 0:
		return "{}"
	case strings.HasPrefix(t.Name(), "List["):
		return "items: " + m.name(t.Field(0).Type)
	case strings.HasSuffix(t.PkgPath(), "/evidence"):
		return "evidence's " + t.Name()
	case strings.Contains(t.PkgPath(), "opencontainers"):
		return "OCI " + t.Name()
	case t != reflect.TypeFor[specjson.Spec]() && !slices.Contains(m.structs, t):
		m.structs = append(m.structs, t)
	}
	return t.Name()
}

func (m *messages) fields(t reflect.Type) (list []string) {
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous {
			list = append(list, m.fields(field.Type)...)
		} else if name != "-" {
			list = append(list, strings.TrimSuffix(fmt.Sprintf("`%s` %s", name, m.name(field.Type)), " string"))
		}
	}
	return list
}

func TestAPIReferenceIsCurrent(t *testing.T) {
	const path, mark = "../../../docs/reference/api.md", "-update -->\n"
	page, err := os.ReadFile(path)
	written, _, _ := strings.Cut(string(page), mark)
	var want strings.Builder
	want.WriteString(written + mark +
		"\n## Routes\n\nEach procedure is `POST /ingot.v1.SERVICE/METHOD`.\n\n| Route | For | Takes | Gives | |\n|---|---|---|---|---|\n")
	var m messages
	for _, route := range Routes {
		var roles []string
		for _, role := range route.Roles {
			roles = append(roles, string(role))
		}
		name := route.Verb + " " + route.Path
		takes := ""
		gives := ""
		if route.Request != nil {
			name, takes, gives = strings.TrimPrefix(route.Path,
				"/ingot.v1."), m.name(route.Request), m.name(route.Response)
		}
		fmt.Fprintf(&want, "| `%s` | %s | %s | %s | %s |\n", name, cmp.Or(strings.Join(roles, ", "), "anyone"), takes,
			gives, route.Purpose)
	}
	want.WriteString("\n## Messages\n\nA field without a type is a string. `[X]` is a list of X, and `{X}` a map to X.\n\n| Message | Fields |\n|---|---|\n")
	for i := 0; i < len(m.structs); i++ {
		fmt.Fprintf(&want, "| %s | %s |\n", m.structs[i].Name(), strings.Join(m.fields(m.structs[i]), ", "))
	}
	if *update && err == nil {
		err = os.WriteFile(path, []byte(want.String()), 0o644)
	} else if string(page) != want.String() {
		t.Error("docs/reference/api.md is out of date; run `go test ./internal/fleet/api -update`")
	}
	if err != nil {
		t.Fatal(err)
	}
}

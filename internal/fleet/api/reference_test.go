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

const (
	referencePath = "../../../docs/reference/api.md"
	// generatedMark ends the written part of the page.
	generatedMark = "-update -->\n"

	routesHead = `
## Routes

Each procedure is ` + "`POST /ingot.v1.SERVICE/METHOD`" + `.

| Route | For | Takes | Gives | Purpose |
|---|---|---|---|---|
`
	messagesHead = `
## Messages

A field without a type is a string. ` + "`[X]` is a list of X, and `{X}` a map to X." + `

| Message | Fields |
|---|---|
`
)

func TestAPIReferenceIsCurrent(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	written, _, _ := strings.Cut(string(page), generatedMark)

	var r reference
	r.text.WriteString(written + generatedMark)
	r.writeRoutes()
	r.writeMessages()

	if *update {
		if err := os.WriteFile(referencePath, []byte(r.text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	if string(page) != r.text.String() {
		t.Error("docs/reference/api.md is out of date; run `go test ./internal/fleet/api -update`")
	}
}

// reference generates the tables of routes and messages.
type reference struct {
	text strings.Builder
	// messages holds the structs that have been named so far, each of which gets a row.
	messages []reflect.Type
}

func (r *reference) writeRoutes() {
	r.text.WriteString(routesHead)
	for _, route := range Routes {
		var roles []string
		for _, role := range route.Roles {
			roles = append(roles, string(role))
		}
		callers := cmp.Or(strings.Join(roles, ", "), "anyone")

		name := route.Verb + " " + route.Path
		var request, response string
		if route.Request != nil {
			name = strings.TrimPrefix(route.Path, "/ingot.v1.")
			request = r.typeName(route.Request)
			response = r.typeName(route.Response)
		}
		fmt.Fprintf(&r.text, "| `%s` | %s | %s | %s | %s |\n", name, callers, request, response, route.Purpose)
	}
}

func (r *reference) writeMessages() {
	r.text.WriteString(messagesHead)
	// Describing a message may add further messages to the list.
	for i := 0; i < len(r.messages); i++ {
		message := r.messages[i]
		fmt.Fprintf(&r.text, "| %s | %s |\n", message.Name(), strings.Join(r.fields(message), ", "))
	}
}

// fields describes the members of a struct's JSON.
func (r *reference) fields(message reflect.Type) []string {
	var described []string
	for field := range message.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous:
			described = append(described, r.fields(field.Type)...)
		case name != "-":
			withType := fmt.Sprintf("`%s` %s", name, r.typeName(field.Type))
			described = append(described, strings.TrimSuffix(withType, " string"))
		}
	}
	return described
}

// typeName returns what the reference calls a type.
func (r *reference) typeName(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[time.Time]():
		return "time"
	case reflect.TypeFor[[]byte]():
		return "bytes"
	}

	switch t.Kind() {
	case reflect.Pointer:
		return r.typeName(t.Elem())
	case reflect.Slice:
		return "[" + r.typeName(t.Elem()) + "]"
	case reflect.Map:
		return "{" + r.typeName(t.Elem()) + "}"
	case reflect.Int, reflect.Int64:
		return "number"
	case reflect.Struct:
		return r.structName(t)
	default:
		return t.Kind().String()
	}
}

// structName is typeName for a struct. It notes each struct that needs a row among the messages.
func (r *reference) structName(t reflect.Type) string {
	switch {
	case t.NumField() == 0:
		return "{}"
	case strings.HasPrefix(t.Name(), "List["):
		return "items: " + r.typeName(t.Field(0).Type)
	case strings.HasSuffix(t.PkgPath(), "/evidence"):
		return "evidence's " + t.Name()
	case strings.Contains(t.PkgPath(), "opencontainers"):
		return "OCI " + t.Name()
	}

	// The written part of the page describes a spec.
	if t != reflect.TypeFor[specjson.Spec]() && !slices.Contains(r.messages, t) {
		r.messages = append(r.messages, t)
	}
	return t.Name()
}

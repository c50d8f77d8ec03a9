// Package specjson encodes a job.Spec whole, for the queue and for the agent that executes the job.
//
// A spec's own JSON is what its key hashes, so it leaves out the fields that are tagged "-", such as time-outs and
// the names of steps. This package writes the same JSON with those fields added in place. It finds them by
// reflection, so a new field travels without any change here.
package specjson

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/ingot-ci/ingot/job"
)

// Spec is a job.Spec whose JSON has every field.
type Spec struct {
	*job.Spec
}

// wholeSpec has the fields of job.Spec in the same order, at every depth, and hides none of them from JSON.
var wholeSpec = sync.OnceValue(func() reflect.Type { return wholeType(reflect.TypeFor[*job.Spec]()) })

// MarshalJSON implements json.Marshaler.
func (s Spec) MarshalJSON() ([]byte, error) {
	whole := reflect.New(wholeSpec())
	assign(whole.Elem(), reflect.ValueOf(s.Spec))
	return json.Marshal(whole.Interface())
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Spec) UnmarshalJSON(data []byte) error {
	whole := reflect.New(wholeSpec())
	if err := json.Unmarshal(data, whole.Interface()); err != nil {
		return err
	}

	s.Spec = nil
	assign(reflect.ValueOf(&s.Spec).Elem(), whole.Elem())
	return nil
}

// wholeType returns a type of the same shape in which no field is tagged "-". A type that has no such field, at any
// depth, is returned as it is.
func wholeType(original reflect.Type) reflect.Type {
	switch original.Kind() {
	case reflect.Struct:
		return wholeStruct(original)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return wholeContainer(original)
	default:
		return original
	}
}

func wholeContainer(original reflect.Type) reflect.Type {
	element := wholeType(original.Elem())
	switch {
	case element == original.Elem():
		return original
	case original.Kind() == reflect.Pointer:
		return reflect.PointerTo(element)
	case original.Kind() == reflect.Slice:
		return reflect.SliceOf(element)
	default:
		return reflect.MapOf(original.Key(), element)
	}
}

func wholeStruct(original reflect.Type) reflect.Type {
	var fields []reflect.StructField
	differs := false
	for field := range original.Fields() {
		whole := field
		if field.IsExported() {
			whole.Type = wholeType(field.Type)
		}
		if field.Tag.Get("json") == "-" {
			whole.Tag = reflect.StructTag(fmt.Sprintf(`json:"%s,omitzero"`, jsonName(field)))
		}
		differs = differs || whole.Type != field.Type || whole.Tag != field.Tag
		fields = append(fields, whole)
	}

	if !differs {
		return original
	}
	return reflect.StructOf(fields)
}

var wordBoundary = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// jsonName names a hidden field as the API names all others: the duration MaxAge becomes max_age_ns.
func jsonName(field reflect.StructField) string {
	name := strings.ToLower(wordBoundary.ReplaceAllString(field.Name, "${1}_${2}"))
	if field.Type == reflect.TypeFor[time.Duration]() {
		return name + "_ns"
	}
	return name
}

// assign copies a value into a zero value of the same shape. It keeps a nil list apart from an empty one, as the two
// give different keys.
func assign(to, from reflect.Value) {
	if to.Type() == from.Type() {
		to.Set(from)
		return
	}
	if from.IsZero() {
		return
	}

	switch from.Kind() {
	case reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		assign(to.Elem(), from.Elem())
	case reflect.Slice:
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			assign(to.Index(i), from.Index(i))
		}
	case reflect.Map:
		to.Set(reflect.MakeMap(to.Type()))
		for key, value := range from.Seq2() {
			element := reflect.New(to.Type().Elem()).Elem()
			assign(element, value)
			to.SetMapIndex(key, element)
		}
	default:
		for i := range from.NumField() {
			assign(to.Field(i), from.Field(i))
		}
	}
}

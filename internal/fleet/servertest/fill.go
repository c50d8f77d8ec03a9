package servertest

import (
	"fmt"
	"hash/crc32"
	"reflect"
	"strings"
	"time"
)

// Filled returns a value in which no exported field is zero, at any depth. Tests use it to find a field that a
// conversion or an encoding loses. Texts and numbers differ from field to field, and are the same in every call.
func Filled[T any]() T {
	var value T
	filler{}.fill(reflect.ValueOf(&value).Elem(), "")
	return value
}

// filler counts how often each struct type encloses the value that is being filled.
type filler map[reflect.Type]int

// maxNesting ends the filling of a type that contains itself.
const maxNesting = 2

// fill sets a value and all that it holds. The path is made of the JSON names of the fields that lead to the value.
func (f filler) fill(value reflect.Value, path string) {
	number := int64(crc32.ChecksumIEEE([]byte(path))%9000 + 1000)
	if value.Type() == reflect.TypeFor[time.Time]() {
		value.Set(reflect.ValueOf(time.Unix(number, 0).UTC()))
		return
	}

	switch value.Kind() {
	case reflect.Bool:
		value.SetBool(true)
	case reflect.String:
		value.SetString(fmt.Sprint("text", number))
	case reflect.Int, reflect.Int32, reflect.Int64:
		value.SetInt(number)
	case reflect.Uint8, reflect.Uint32, reflect.Uint64:
		value.SetUint(uint64(number%255 + 1))
	case reflect.Float64:
		value.SetFloat(float64(number))
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		f.fill(value.Elem(), path)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		f.fill(value.Index(0), path)
	case reflect.Map:
		f.fillMap(value, path)
	case reflect.Struct:
		f.fillStruct(value, path)
	default:
		panic(fmt.Sprintf("cannot fill %s, which is a %s", path, value.Type()))
	}
}

func (f filler) fillMap(value reflect.Value, path string) {
	key := reflect.New(value.Type().Key()).Elem()
	f.fill(key, path+".key")
	element := reflect.New(value.Type().Elem()).Elem()
	f.fill(element, path)

	value.Set(reflect.MakeMap(value.Type()))
	value.SetMapIndex(key, element)
}

func (f filler) fillStruct(value reflect.Value, path string) {
	if f[value.Type()] == maxNesting {
		return
	}
	f[value.Type()]++
	defer func() { f[value.Type()]-- }()

	for field, fieldValue := range value.Fields() {
		if !field.IsExported() {
			continue
		}
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			f.fill(fieldValue, path)
		case name == "" || name == "-":
			f.fill(fieldValue, path+"."+field.Name)
		default:
			f.fill(fieldValue, path+"."+name)
		}
	}
}

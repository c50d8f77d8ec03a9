// Package convert converts between the messages of the API and the records that the database stores. It is the one
// place where the two meet: a handler converts its request on the way in, and its answer on the way out.
//
// Where two types have the same fields, the conversion is Go's own, which stops compiling when one side changes.
// For the other types, the tests fail when one side has a field that the conversion drops. Results share their slices
// and maps with the arguments.
package convert

// Each converts each item of a list. A nil list stays nil and an empty one stays empty, as their JSON differs.
func Each[From, To any](items []From, convert func(From) To) []To {
	if items == nil {
		return nil
	}

	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

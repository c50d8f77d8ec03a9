package text

import (
	"crypto/rand"
	"strings"

	"github.com/ingot-ci/ingot/internal/fleet/server/refusal"
)

// idLength gives an ID 60 random bits.
const idLength = 12

// RandomID returns an ID for something whose order does not matter, such as an agent or a token. The ID is not a
// secret.
func RandomID() string { return strings.ToLower(rand.Text()[:idLength]) }

// FindByIDOrName returns the item whose ID is the wanted string, or else the one item that has that name.
// Its refusals call an item by kind, such as "agent".
func FindByIDOrName[T any](kind, wanted string, items []T, identify func(T) (id, name string)) (T, error) {
	var found T
	var ids []string
	for _, item := range items {
		id, name := identify(item)
		if id == wanted {
			return item, nil
		}
		if name == wanted && name != "" {
			found = item
			ids = append(ids, id)
		}
	}

	if len(ids) == 0 {
		return found, refusal.NotFound("there is no %s %.200q", kind, wanted)
	}
	if len(ids) > 1 {
		return found, refusal.Invalid("more than one %s is called %s; name one by its id: %s",
			kind, wanted, strings.Join(ids, ", "))
	}
	return found, nil
}

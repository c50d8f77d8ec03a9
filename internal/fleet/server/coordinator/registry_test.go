package coordinator

import (
	"testing"

	"github.com/ingot-ci/ingot/images"
)

func TestAPrefixCoversOnlyWhatLiesBelowIt(t *testing.T) {
	for _, test := range []struct {
		image, prefix string
		want          bool
	}{
		{"example.com/team/app:1", "example.com", true},
		{"example.com/team/app:1", "example.com/team", true},
		{"example.com/team/app:1", "example.com/team/app", true},
		{"example.com/team/apple:1", "example.com/team/app", false},
		{"example.com.other.org/app:1", "example.com", false},
		{"example.com:5000/app:1", "example.com", false},
	} {
		ref, err := images.ParseRef(test.image)
		if err != nil {
			t.Fatal(err)
		}
		if got := isBelowAny(ref, test.prefix); got != test.want {
			t.Errorf("%s below %s: got %t", test.image, test.prefix, got)
		}
	}
}

package gitcmd

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/fault"
)

func TestAddressesStayText(t *testing.T) {
	for _, url := range []string{"", "--version", "ext::true", "fd::3", "helper://x", "a\nb"} {
		_, err := ParseAddress(url, "/base")
		if !fault.IsMistake(err) || !strings.Contains(fault.Fix(err), "local path") {
			t.Errorf("%q: got %v with the fix %q", url, err, fault.Fix(err))
		}
	}
}

func TestAddressesHideCredentials(t *testing.T) {
	addresses := []Address{
		"https://user:s3cret@example.com/r", "https://s3cret@example.com/r", "https://u:x/s3cret@example.com/r",
		"https://u:s3%63ret@example.com/r", "ssh://u:s3cret@example.com/r", "https://example.com/r?token=s3cret",
	}
	for _, address := range addresses {
		text := fmt.Sprint(address, address.redact("cannot read '"+string(address)+"'"))
		if strings.Contains(text, "s3") || !strings.Contains(text, "example.com/r") {
			t.Errorf("got %s", text)
		}
	}

	decoded := Address("https://u:s3%63ret@example.com/r").redact("bad s3cret")
	if decoded != "bad ***" {
		t.Errorf("got %s", decoded)
	}
	if Address("https://u:new@example.com/r").Identity() != Address("https://u:old@example.com/r").Identity() {
		t.Error("a new token changes the identity")
	}
}

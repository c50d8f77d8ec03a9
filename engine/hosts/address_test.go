package hosts

import (
	"strings"
	"testing"
)

func TestAddresses(t *testing.T) {
	for text, valid := range map[string]bool{
		"unix:///run/a b.sock":          true,
		"ssh://ci@lab:22":               true,
		"ssh://[::1]/run/buildkit/sock": true,
		"docker://":                     true,
		"docker://mine":                 true,
		"kube-pod://p?context=arn:aws:eks:x/y&container=c": true,
		// Neither an option nor a command may get through.
		"ssh://-oProxyCommand=x":     false,
		"ssh://-l@lab":               false,
		"ssh://lab/a;b":              false,
		"ssh://lab/$(a)":             false,
		"docker://-x":                false,
		"kube-pod://p?namespace=--x": false,
		"kube-pod://p?other=x":       false,
		"lab":                        false,
		"lab:22":                     false,
		"tcp://lab":                  false,
		"unix://sock":                false,
		"http://lab":                 false,
		"ssh://ci:hunter2@lab":       false,
	} {
		_, err := parseAddress(text, "")
		if (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("ssh://ci@lab:22/run/sock")
	f.Fuzz(func(t *testing.T, text string) {
		transport, err := parseAddress(text, t.TempDir())
		if err == nil && transport.dial == nil {
			t.Error("there is neither a transport nor an error")
		}
	})
}

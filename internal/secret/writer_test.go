package secret

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const (
	token = "t0ken/with+odd=chars&<'\">"
	key   = "-----BEGIN-----\nfirst line of it\n{\nsecond line of it\n-----END-----\n"
)

// inPieces masks text that arrives in writes of random sizes.
func inPieces(patterns *Patterns, text string, seed uint64) string {
	var out strings.Builder
	random := rand.New(rand.NewPCG(seed, 0))
	writer := patterns.Writer(&out)
	for text != "" {
		size := 1 + random.IntN(min(len(text), 1<<random.IntN(8)))
		_, _ = writer.Write([]byte(text[:size]))
		text = text[size:]
	}
	_ = writer.Close()
	return out.String()
}

func wrap(text string, width int, newline string) (wrapped string) {
	for line := range slices.Chunk([]byte(text), width) {
		wrapped += string(line) + newline
	}
	return wrapped
}

func TestMaskedForms(t *testing.T) {
	patterns := ForLogs([]string{token, key, "abab", "q"})
	for text, want := range map[string]string{
		"a " + token + " z":                              "a *** z",
		token + token:                                    "******",
		token[:10] + " is a start":                       token[:10] + " is a start",
		"ends with " + token[:10]:                        "ends with " + token[:10],
		"ababab q":                                       "*** ***",
		key:                                              "***\n",
		strings.ReplaceAll(key, "\n", "\r\n"):            "***\r\n",
		"> first line of it\n> {\n":                      "> ***\n> {\n",
		`"t0ken/with+odd=chars&<'\">"`:                   `"***"`,
		"t0ken%2Fwith%2Bodd%3Dchars%26%3C%27%22%3E":      "***",
		"t0ken/with+odd=chars&amp;&lt;&#39;&#34;&gt;":    "***",
		"t0ken/with+odd=chars&amp;&lt;&apos;&quot;&gt;":  "***",
		"t0ken/with+odd=chars&amp;&lt;&#x27;&quot;&gt;":  "***",
		"t0ken/with+odd=chars&amp;&lt;'&quot;>":          "***",
		`'t0ken/with+odd=chars&<\'">'`:                   "'***'",
		`+ echo 't0ken/with+odd=chars&<'\''">'`:          "+ echo '***'",
		`'t0ken/with+odd=chars&<'"'"'">'`:                "'***'",
		`t0ken/with+odd=chars\&\<\'\"\>`:                 "***",
		`"t0ken\/with+odd=chars&<'\">"`:                  `"***"`,
		base64.URLEncoding.EncodeToString([]byte(token)): "***",
	} {
		for seed := range uint64(20) {
			if got := inPieces(patterns, text, seed); got != want {
				t.Fatalf("%q in pieces %d gives %q, want %q", text, seed, got, want)
			}
		}
	}
}

func TestBase64IsMaskedAtEveryOffsetAndWrapping(t *testing.T) {
	patterns := ForLogs([]string{key})
	for offset := range 120 {
		amidZeros := strings.Repeat("\x00", offset) + key + strings.Repeat("\x00", 30)
		encoded := base64.StdEncoding.EncodeToString([]byte(amidZeros))
		for _, text := range []string{encoded, wrap(encoded, 76, "\n"), wrap(encoded, 64, "\r\n")} {
			got := inPieces(patterns, text, uint64(offset))
			// Zeros encode as A. At each end of the value, a few bits mix with its neighbours'.
			rest := strings.NewReplacer("A", "", "\r", "", "\n", "", "=", "", "***", "").Replace(got)
			if len(rest) > 4 {
				t.Fatalf("at offset %d, this is left:\n%s", offset, got)
			}
		}
	}
}

func TestWholeLinesAreNotHeldBack(t *testing.T) {
	var out strings.Builder
	writer := ForLogs([]string{token}).Writer(&out)
	_, _ = writer.Write([]byte("started t\nprompt: "))
	if out.String() != "started t\nprompt: " {
		t.Errorf("only %q has come through", out.String())
	}
}

func TestForFilesIgnoresWhatOccursByChance(t *testing.T) {
	const text = "admin -----BEGIN-----"
	if got := ForFiles([]string{"admin", key}).Mask(text + key); got != text+"***\n" {
		t.Errorf("got %q", got)
	}
}

func FuzzMask(f *testing.F) {
	f.Add(token, "before", "after", uint64(1))
	f.Add(key, strings.Repeat("A", 70), "\r\n", uint64(2))
	f.Fuzz(func(t *testing.T, value, before, after string, seed uint64) {
		trimmed := strings.TrimSpace(value)
		if trimmed == "" || strings.Contains(value, "*") || len(value) > 500 {
			return
		}
		patterns := ForLogs([]string{value})
		text := before + value + after
		got := inPieces(patterns, text, seed)
		if strings.Contains(got, trimmed) {
			t.Errorf("%q is left in %q", trimmed, got)
		}
		if whole := patterns.Mask(text); got != whole {
			t.Errorf("in pieces it gives %q, and whole %q", got, whole)
		}
	})
}

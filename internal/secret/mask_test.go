package secret

import (
	"encoding/base64"
	"maps"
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
func inPieces(p *Patterns, text string, seed uint64) string {
	var out strings.Builder
	random := rand.New(rand.NewPCG(seed, 0))
	w := p.Writer(&out)
	for text != "" {
		n := 1 + random.IntN(min(len(text), 1<<random.IntN(8)))
		_, _ = w.Write([]byte(text[:n]))
		text = text[n:]
	}
	_ = w.Close()
	return out.String()
}

func wrap(text string, width int, newline string) (wrapped string) {
	for line := range slices.Chunk([]byte(text), width) {
		wrapped += string(line) + newline
	}
	return wrapped
}

func TestMaskedForms(t *testing.T) {
	p := Masked([]string{token, key, "abab", "q"})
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
			if got := inPieces(p, text, seed); got != want {
				t.Fatalf("%q in pieces %d gives %q, want %q", text, seed, got, want)
			}
		}
	}
}

func TestBase64IsMaskedAtEveryOffsetAndWrapping(t *testing.T) {
	p := Masked([]string{key})
	for offset := range 120 {
		encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("\x00",
			offset) + key + strings.Repeat("\x00", 30)))
		for _, text := range []string{encoded, wrap(encoded, 76, "\n"), wrap(encoded, 64, "\r\n")} {
			got := inPieces(p, text, uint64(offset))
			// Zeros encode as A. At each end of the value, a few bits mix with its neighbours'.
			if rest := strings.NewReplacer("A", "", "\r", "", "\n", "", "=", "", "***", "").Replace(got); len(rest) > 4 {
				t.Fatalf("at offset %d, this is left:\n%s", offset, got)
			}
		}
	}
}

func TestWholeLinesAreNotHeldBack(t *testing.T) {
	var out strings.Builder
	w := Masked([]string{token}).Writer(&out)
	_, _ = w.Write([]byte("started t\nprompt: "))
	if out.String() != "started t\nprompt: " {
		t.Errorf("only %q has come through", out.String())
	}
}

func TestSoughtIgnoresWhatOccursByChance(t *testing.T) {
	const text = "admin -----BEGIN-----"
	if got := Sought([]string{"admin", key}).Mask(text + key); got != text+"***\n" {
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
		p := Masked([]string{value})
		text := before + value + after
		got := inPieces(p, text, seed)
		if strings.Contains(got, trimmed) {
			t.Errorf("%q is left in %q", trimmed, got)
		}
		if whole := p.Mask(text); got != whole {
			t.Errorf("in pieces it gives %q, and whole %q", got, whole)
		}
	})
}

func TestParseDotenv(t *testing.T) {
	const clean = "# comment\nA=plain # note\nexport B = 'single $X'\n\nC=\"two\nlines\\n\"\nD=pa$WORD#1\nE=\n" +
		`F="say \"hi\" \s\\"` + "\nG='end\\'\nH=#1\nI= # none\n"
	want := map[string]string{
		"A": "plain",
		"B": "single $X",
		"C": "two\nlines\n",
		"D": "pa$WORD#1",
		"E": "",
		"F": `say "hi" \s\`,
		"G": `end\`,
		"H": "#1",
		"I": "",
	}
	for _, text := range []string{
		clean, "\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		strings.TrimSpace(clean) + "\n\n \n",
	} {
		if got, err := ParseDotenv(strings.NewReader(text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"A=1\nhunter2\nB=2\n", "A=1\nhunter2", "A=1\nB='hunter2\nC=3\n", "A=1\nhunter 2=x\n",
	} {
		if _, err := ParseDotenv(strings.NewReader(text)); err == nil ||
			!strings.HasPrefix(err.Error(), "line 2 ") || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func FuzzParseDotenv(f *testing.F) {
	f.Add("A=1\nB=\"x\ny\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		values, _ := ParseDotenv(strings.NewReader(text))
		for name, value := range values {
			if name == "" || strings.ContainsRune(value, 0) {
				t.Errorf("%q=%q cannot be a variable", name, value)
			}
		}
	})
}

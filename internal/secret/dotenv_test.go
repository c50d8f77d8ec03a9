package secret

import (
	"maps"
	"strings"
	"testing"
)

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
		got, err := ParseDotenv(strings.NewReader(text))
		if err != nil || !maps.Equal(got, want) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"A=1\nhunter2\nB=2\n", "A=1\nhunter2", "A=1\nB='hunter2\nC=3\n", "A=1\nhunter 2=x\n",
	} {
		_, err := ParseDotenv(strings.NewReader(text))
		if err == nil || !strings.HasPrefix(err.Error(), "line 2 ") || strings.Contains(err.Error(), "hunter") {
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

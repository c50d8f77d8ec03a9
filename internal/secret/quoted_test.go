package secret

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// awkward holds values in which programs escape something. In each, the markers Zq81 and Kw42 stand around
// the characters that are escaped.
var awkward = []string{
	"Zq81é-Kw42",
	"éZq81\tKw42€",
	"Zq81 'a' \"b\" \\ $c `d` !e  Kw42",
	"'Zq81\x01\x1b\x7f\r\a'\t\"Kw42'",
	"$Zq81😀\u00a0\u200b\u0085§ÉKw42\\",
	"Zq81\n\tö\nKw42",
	"Zq81\xff\xe9Kw42",
}

func TestWhatRealProgramsPrintIsMasked(t *testing.T) {
	const shell = `set -x; : "$T" "--token=$T"; : $T; set +x; export -p; set; printf '%q\n' "$T"`
	commands := [][]string{
		{"bash", "-c", shell + `; echo "${T@Q}"; a=("$T"); declare -p a; bash -xc ': "$0"' "$T"`},
		{"dash", "-c", shell},
		{"busybox", "sh", "-c", shell},
		{"zsh", "-c", shell + `; print -r -- ${(q)T} ${(qq)T} ${(qqq)T} ${(qqqq)T} ${(V)T}`},
		{"ksh", "-c", shell},
		{"mksh", "-c", shell},
		{"fish", "-c", `set fish_trace 1; true $T; set -S T`},
		{"sh", "-c", `env printf '%q\n' "$T"; ls "$T"; cat "$T"; mkdir "/proc/$T"; printf '%s\n' "$T" | cat -A`},
		{"sh", "-c", `printf '%s\n' "$T" | sed -n 'l 0'`},
		{"git", "--config-env=a.b=T", "config", "--get", "a.b"},
		{"jq", "-n", `env.T | ., tojson, @sh, @uri, @html, ([.] | @csv, @tsv)`},
		{"jq", "-an", `env.T`},
		{"perl", "-MData::Dumper", "-e", `print Dumper $ENV{T}; $Data::Dumper::Useqq = 1; print Dumper $ENV{T}`},
		{"node", "-e", `t = process.env.T; console.log([t], JSON.stringify(t), encodeURIComponent(t))`},
		{"python3", "-c", `import json, os, shlex
t = os.environ["T"]
print(repr(t), ascii(t), os.fsencode(t), json.dumps(t), json.dumps(json.dumps(t)), ascii(shlex.quote(t)))`},
	}
	for _, command := range commands {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			_, err := exec.LookPath(command[0])
			if err != nil && os.Getenv("CI") == "true" {
				t.Fatal(err)
			} else if err != nil {
				t.Skip(err)
			}
			for _, value := range awkward {
				checkOutput(t, command, value, "C")
				checkOutput(t, command, value, "C.UTF-8")
			}
		})
	}
}

func checkOutput(t *testing.T, command []string, value, locale string) {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LC_ALL=" + locale, "T=" + value}
	// Some commands print the value in an error, so their exit codes do not matter.
	output, _ := cmd.CombinedOutput()
	if !strings.Contains(string(output), "Zq81") {
		t.Fatalf("%q has not printed the value:\n%s", command, output)
	}
	for line := range strings.Lines(inPieces(ForLogs([]string{value}), string(output), 1)) {
		if strings.Contains(line, "Zq81") || strings.Contains(line, "Kw42") {
			t.Errorf("%q in the locale %s leaves %q", value, locale, line)
		}
	}
}

func TestAQuotedValueIsFoundInAFile(t *testing.T) {
	patterns := ForFiles([]string{"clé\tsecrète"})
	for text, want := range map[string]string{
		`T=$'cl\303\251\tsecr\303\250te'`:     `T=$'***'`,
		`"cl\u00E9\tsecr\u00E8te"`:            `"***"`,
		`cl%c3%a9%09secr%c3%a8te`:             `***`,
		`T=$'cl\303\250\tsecr\303\250te'`:     `T=$'cl\303\250\tsecr\303\250te'`,
		"cle\tsecrete, clé, secrète, clé\tse": "cle\tsecrete, clé, secrète, clé\tse",
	} {
		if got := patterns.Mask(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestMaskedJSONStaysValid(t *testing.T) {
	for _, value := range []string{`"quoted"`, `ends with \`, `\starts`, `""twice""`, `\"both\"`, "$'shell'"} {
		document, _ := json.Marshal([]string{value, "next"})
		if got := ForLogs([]string{value}).Mask(string(document)); got != `["***","next"]` {
			t.Errorf("%s gives %s", document, got)
		}
	}
}

func FuzzQuoted(f *testing.F) {
	for i, value := range awkward {
		f.Add(value, []byte{byte(i), 3, 250, 17})
	}
	f.Fuzz(func(t *testing.T, value string, choices []byte) {
		value = strings.TrimSpace(value)
		if value == "" || len(value) > 100 || len(choices) == 0 {
			return
		}
		var text strings.Builder
		for i := range len(value) {
			spellings := spellingsOfByte()[value[i]]
			text.WriteString(spellings[int(choices[i%len(choices)])%len(spellings)])
		}
		patterns := ForLogs([]string{"a" + value + "z"})
		if got := inPieces(patterns, "a"+text.String()+"z", uint64(choices[0])); got != replacement {
			t.Errorf("%q leaves %q", text.String(), got)
		}
	})
}

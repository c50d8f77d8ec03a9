package cachemount

import (
	"slices"
	"strings"
	"testing"
)

// FuzzMakefile requires that no text in one makefile hides a rule of another makefile that depends on the goal.
func FuzzMakefile(f *testing.F) {
	f.Add("build: /obj/app\n/obj/app: $(SOURCES:.c=.o)\n\tcc -o $@ $^\n")
	f.Add("include $(shell echo ${A})\n-include $(DEPS)\na: \\\n b\n")
	f.Add(strings.Repeat("$(", 1000) + strings.Repeat(")", 1000))
	f.Fuzz(func(t *testing.T, text string) {
		files := map[string]string{"Makefile": "debug: MODE = debug\n/obj/app: main.c\n", "other.mk": text}
		if !filesDependOnGoal(files, true) {
			t.Error("the target-specific variable has gone unnoticed")
		}
	})
}

// FuzzCommands requires that no text after a script's first line hides the program on that line.
func FuzzCommands(f *testing.F) {
	f.Add("if test -e a; then A=1 echo $(cat `ls`) 2>&1; fi # done")
	f.Add("npm ci \\\n  --silent | tee log")
	f.Add(strings.Repeat("$(", 1000) + strings.Repeat(")", 1000))
	f.Fuzz(func(t *testing.T, rest string) {
		if commands := commandsOf("python build.py\n" + rest); !slices.Contains(commands, "python build.py") {
			t.Errorf("the commands are %q", commands)
		}
	})
}

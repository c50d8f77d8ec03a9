package cachemount

import "testing"

func TestWhichMakefilesDependOnTheGoal(t *testing.T) {
	const rules = "build: /obj/app\ntest: build ; /obj/app\n/obj/app: $(SOURCES:.c=.o)\n\tcc -DX=1 -o $@ $^\n"
	const tasks = ".PHONY: all test\nall: test\ntest: export CGO_ENABLED = 1\ntest:\n\tgo test ./...\n"
	for makefile, want := range map[string]bool{
		rules: false,
		rules + "CC := gcc\nA ::= b\nURL = http://a/?b=c\n":  false,
		rules + "# debug: CFLAGS += -g\n":                    false,
		rules + "$(OBJECTS:.o=.d): main.c\n":                 false,
		rules + "sub:\n\t$(MAKE) -C sub\n":                   false,
		rules + "-include $(DEPS)\ninclude .env\n":           false,
		rules + "debug: CFLAGS += -g\n":                      true,
		rules + "debug: \\\n  export MODE := debug\n":        true,
		rules + "$(TESTS): CFLAGS = -g\n":                    true,
		rules + "debug:\n\t$(MAKE) build MODE=debug\n":       true,
		rules + "debug:\n\t@MODE=debug make build\n":         true,
		rules + "debug:\n\t${MAKE} -f debug.rules\n":         true,
		rules + "ifeq ($(MAKECMDGOALS),debug)\nA=1\nendif\n": true,
		rules + "debug:\n\t$(eval MODE = debug)\n":           true,
		rules + "include $(SDK)/rules.mk\n":                  true,
		tasks:                                                false,
		tasks + "linux:\n\t$(MAKE) all GOOS=linux\n":         false,
		tasks + "all: /obj/app\n":                            true,
	} {
		if got := filesDependOnGoal(map[string]string{"Makefile": makefile}, true); got != want {
			t.Errorf("got %t for:\n%s", got, makefile)
		}
	}
}

func TestWhichFilesDependOnTheGoal(t *testing.T) {
	const byGoal = "debug: MODE = debug\n/obj/app: main.c\n"
	for name, c := range map[string]struct {
		files     map[string]string
		namesMake bool
		want      bool
	}{
		"no makefile":           {nil, true, true},
		"CMake":                 {map[string]string{"CMakeLists.txt": ""}, true, false},
		"an included file":      {map[string]string{"Makefile": "include a/b.mk", "a/b.mk": byGoal}, true, true},
		"a harmless include":    {map[string]string{"Makefile": "include a/b.mk", "a/b.mk": ""}, true, false},
		"a script with make":    {map[string]string{"Makefile": byGoal, "build.sh": "make $1"}, false, true},
		"a script without make": {map[string]string{"Makefile": byGoal, "build.sh": "go build"}, false, false},
	} {
		if got := filesDependOnGoal(c.files, c.namesMake); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

package starter

import (
	"cmp"
	"fmt"
	"strings"
)

func dotnetJob(f folder) (*job, error) {
	solutions := f.find("*.{sln,slnx}")
	target := append(solutions, f.find("*.{cs,fs,vb}proj")...)[0]
	if !plainPath.MatchString(target) {
		return nil, fmt.Errorf("the name of the file %q has special characters", f.path(target))
	} else if strings.Contains(target, " ") {
		target = "'" + target + "'"
	}
	projects := f.text("**/*.{csproj,fsproj,vbproj,props}") + f.setting("Directory.Build.props")
	global := f.setting("global.json")
	j := &job{
		title: ".NET", image: "mcr.microsoft.com/dotnet/sdk:" + cmp.Or(dotnetSDK(global, projects).String(), "10.0"),
		// The image has only its own runtime, and tests may be built for an older one.
		env:    map[string]string{"DOTNET_ROLL_FORWARD": "Major"},
		caches: map[string]string{"nuget": "/root/.nuget/packages"}, locked: true,
		// MSBuild looks for settings in all folders above.
		reachesOut: true,
	}
	test := target
	switch platform := strings.Contains(global, "Microsoft.Testing.Platform"); {
	case platform && solutions != nil:
		test = "--solution " + target
	case platform:
		test = "--project " + target
	case mentions(strings.ToLower(projects), "junitxml.testlogger"):
		test = target + " --logger junit"
		j.reports = map[string]string{"junit": "**/TestResults/*.xml"}
	case mentions(projects, "Microsoft.NET.Test.Sdk", "MSTest.Sdk"):
		test = target + " --logger trx"
		j.reports = map[string]string{"files": "**/TestResults/*.trx"}
	}
	j.steps = []step{{
		name: "build and test", run: "dotnet build " + target + "\ndotnet test --no-build " + test, downloads: true,
		remark: "Keep these in one step: after a cached build, an empty cache makes dotnet skip all tests and pass.",
	}}
	return j, nil
}

// dotnetSDK returns an SDK that global.json allows, or else that of the newest target framework.
func dotnetSDK(global, projects string) version {
	framework := newest(`[>;]\s*net(\d{1,2}\.\d)\b`, projects)
	// global.json may have comments. Unless it says otherwise, only a patch of its SDK will do.
	pinned := parseVersion(capture(`"version"\s*:\s*"(\d{1,2}\.\d\.[1-9]\d\d)"`, global))
	global = strings.ToLower(global)
	switch {
	case pinned == nil || mentions(global, `major"`) && pinned.before(framework...):
		return framework
	case mentions(global, `feature"`, `minor"`, `major"`):
		return pinned[:2]
	}
	return pinned
}

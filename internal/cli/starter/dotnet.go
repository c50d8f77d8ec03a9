package starter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// dotnetJob drafts a job that builds and tests the first solution of a folder, or else its first project.
func dotnetJob(f folder) (*job, error) {
	solutions := f.find("*.{sln,slnx}")
	target := slices.Concat(solutions, f.find("*.{cs,fs,vb}proj"))[0]
	if !plainPath.MatchString(target) {
		return nil, fmt.Errorf("the name of the file %q has special characters", f.path(target))
	}
	if strings.Contains(target, " ") {
		target = "'" + target + "'"
	}

	projects := f.readAll("**/*.{csproj,fsproj,vbproj,props}") + f.readNearest("Directory.Build.props")
	globalJSON := f.readNearest("global.json")
	sdk := dotnetSDK(globalJSON, projects).String()
	j := &job{
		title: ".NET",
		image: "mcr.microsoft.com/dotnet/sdk:" + cmp.Or(sdk, "10.0"),
		// The image has only its own runtime, and tests may be built for an older one.
		env:          map[string]string{"DOTNET_ROLL_FORWARD": "Major"},
		caches:       map[string]string{"nuget": "/root/.nuget/packages"},
		lockedCaches: true,
		// MSBuild looks for settings in all folders above the project.
		readsOutside: true,
	}

	testArguments := target
	usesTestingPlatform := strings.Contains(globalJSON, "Microsoft.Testing.Platform")
	switch {
	case usesTestingPlatform && solutions != nil:
		testArguments = "--solution " + target
	case usesTestingPlatform:
		testArguments = "--project " + target
	case strings.Contains(strings.ToLower(projects), "junitxml.testlogger"):
		testArguments = target + " --logger junit"
		j.reports = map[string]string{"junit": "**/TestResults/*.xml"}
	case containsAny(projects, "Microsoft.NET.Test.Sdk", "MSTest.Sdk"):
		testArguments = target + " --logger trx"
		j.reports = map[string]string{"files": "**/TestResults/*.trx"}
	}

	j.steps = []step{{
		name:      "build and test",
		run:       "dotnet build " + target + "\ndotnet test --no-build " + testArguments,
		downloads: true,
		comment:   "Keep these in one step: after a cached build, an empty cache makes dotnet skip all tests and pass.",
	}}
	return j, nil
}

// dotnetSDK returns an SDK that global.json allows, or else the SDK of the newest target framework in the projects.
func dotnetSDK(globalJSON, projects string) version {
	framework := newest(`[>;]\s*net(\d{1,2}\.\d)\b`, projects)
	// The file is searched as text, since it may have comments, which a JSON decoder refuses.
	pinned := parseVersion(capture(`"version"\s*:\s*"(\d{1,2}\.\d\.[1-9]\d\d)"`, globalJSON))

	// The setting rollForward has values such as "minor" and "latestMinor". Without it, only a patch will do.
	lowerJSON := strings.ToLower(globalJSON)
	allowsNewerMajor := strings.Contains(lowerJSON, `major"`)
	allowsNewerFeature := containsAny(lowerJSON, `feature"`, `minor"`, `major"`)
	switch {
	case pinned == nil || allowsNewerMajor && pinned.before(framework...):
		return framework
	case allowsNewerFeature:
		return pinned[:2]
	}
	return pinned
}

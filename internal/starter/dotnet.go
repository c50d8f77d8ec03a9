package starter

import (
	"cmp"
	"fmt"
	"strings"
)

func dotnetJob(f folder) (*job, error) {
	target := append(f.find("*.{sln,slnx}"), f.find("*.{cs,fs,vb}proj")...)[0]
	if !plainPath.MatchString(target) {
		return nil, fmt.Errorf("the name of the file %q has special characters", f.path(target))
	} else if strings.Contains(target, " ") {
		target = "'" + target + "'"
	}
	projects := f.text("**/*.{csproj,fsproj,vbproj,props}") + f.setting("Directory.Build.props")
	// global.json may have comments. Unless it says otherwise, only a patch of its SDK will do.
	global := f.setting("global.json")
	sdk := capture(`"version"\s*:\s*"(\d{1,2}\.\d\.\d{3})"`, global)
	if sdk != "" && mentions(strings.ToLower(global), `feature"`, `minor"`, `major"`) {
		sdk = parseVersion(sdk)[:2].String()
	}
	j := &job{
		title: ".NET", image: "mcr.microsoft.com/dotnet/sdk:" + cmp.Or(sdk, newest(`[>;]\s*net(\d{1,2}\.\d)\b`, projects).String(), "10.0"),
		// A restore leaves the packages in this cache, so it cannot be a step that is cached on its own.
		caches: map[string]string{"nuget": "/root/.nuget/packages"}, locked: true,
		// MSBuild looks for settings in all folders above.
		reachesOut: true,
	}
	j.run("dotnet build " + target)
	switch test := "dotnet test " + target + " --no-build"; {
	case strings.Contains(global, "Microsoft.Testing.Platform"):
		j.run("dotnet test --no-build")
	case mentions(strings.ToLower(projects), "junitxml.testlogger"):
		j.run(test + " --logger junit")
		j.reports = map[string]string{"junit": "**/TestResults/*.xml"}
	case mentions(projects, "Microsoft.NET.Test.Sdk", "MSTest.Sdk"):
		j.run(test + " --logger trx")
		j.reports = map[string]string{"files": "**/TestResults/*.trx"}
	}
	return j, nil
}

package starter

import (
	"fmt"
	"strings"
)

const defaultJDK = 21

// jdkFor returns a release that compiles for a version. From 17 on, it is that very one, which toolchains and preview features insist on.
func jdkFor(wanted version, otherwise int) int {
	if wanted == nil {
		return otherwise
	}
	for _, release := range []int{8, 11, 17} {
		if wanted[0] <= release {
			return release
		}
	}
	return wanted[0]
}

func javaVersion(f folder, pattern, manifest string) version {
	if v := newest(`\A\D*(?:1\.)?(\d{1,2})`, f.setting(".java-version")); v != nil {
		return v
	}
	return newest(pattern+`(?:1[._])?(\d{1,2})\b`, manifest)
}

// wrapper returns the command of a script that fetches the project's own build tool, unless Linux cannot run it.
func wrapper(f folder, script, needed string) string {
	if !f.has(script) || !f.has(needed) || strings.Contains(f.raw(script), "\r\n") {
		return ""
	}
	// A checkout from Windows has no executable bit.
	return "bash ./" + script
}

func mavenJob(f folder) (*job, error) {
	j := &job{
		title:      "Maven",
		caches:     map[string]string{"maven": "/root/.m2"},
		locked:     true,
		reads:      []string{"**/{pom.xml,src}", ".mvn", "mvnw*", ".editorconfig"},
		manifest:   f.text("**/pom.xml"),
		reachesOut: strings.Contains(f.read("pom.xml"), "../"),
	}
	jdk := jdkFor(javaVersion(f, `<(?:(?:maven\.compiler\.)?(?:release|source|target)|java\.version)>\s*`, j.manifest),
		defaultJDK)
	const properties = ".mvn/wrapper/maven-wrapper.properties"
	program := wrapper(f, "mvnw", properties)
	// The image has no unzip, so such a script would hold a tar file against the checksum of the zip file.
	if capture(`(?m)^(distributionSha256Sum)=\w`, f.read(properties)) != "" &&
		strings.Contains(f.read("mvnw"), "unzip") {
		program = ""
	}
	j.image = fmt.Sprint("eclipse-temurin:", jdk)
	if program == "" {
		program = "mvn"
		j.image = fmt.Sprint("maven:3-eclipse-temurin-", jdk)
	}
	j.download(program + " --batch-mode verify")
	if f.has("**/src/test/**") {
		j.reports = map[string]string{"junit": "**/target/*-reports/TEST-*.xml"}
	}
	return j, nil
}

func gradleJob(f folder) (*job, error) {
	j := &job{
		title:      "Gradle",
		env:        map[string]string{"GRADLE_USER_HOME": "/cache/gradle"},
		caches:     map[string]string{"gradle": "/cache/gradle"},
		locked:     true,
		reads:      []string{"**/{*.gradle,*.gradle.kts,gradle.*,src}", "gradle", "gradlew*", ".editorconfig"},
		manifest:   f.text("**/*.gradle{,.kts}"),
		reachesOut: strings.Contains(f.text("*.gradle{,.kts}"), "../"),
	}
	if capture(`(?m)^\s*(android)\s*\{`, j.manifest) != "" {
		return nil, fmt.Errorf("the Gradle project in %q needs an image with the Android SDK", f.dir)
	}
	// Each Gradle runs only on some releases of Java.
	usual := defaultJDK
	least := 0
	switch gradle := newest(`gradle-(\d{1,2}\.\d{1,2})`, f.read("gradle/wrapper/gradle-wrapper.properties")); {
	case gradle == nil || !gradle.before(9):
		least = 17
	case gradle.before(7, 3):
		usual = 11
	case gradle.before(8, 5):
		usual = 17
	}
	jdk := max(least, jdkFor(javaVersion(f,
		`(?:JavaLanguageVersion\.of\(|jvmToolchain\(|JavaVersion\.VERSION_|sourceCompatibility\s*=\s*)["']?`,
		j.manifest), usual))
	program := wrapper(f, "gradlew", "gradle/wrapper/gradle-wrapper.jar")
	j.image = fmt.Sprint("eclipse-temurin:", jdk)
	if program == "" {
		program = "gradle"
		j.image = fmt.Sprint("gradle:jdk", jdk)
	}
	j.download(program + " --no-daemon build")
	if f.has("**/src/*[tT]est/**") {
		j.reports = map[string]string{"junit": "**/build/test-results/**/*.xml"}
	}
	return j, nil
}

package starter

import (
	"fmt"
	"strings"
)

const defaultJDK = 21

// These patterns match what stands before the version of Java in the build files of Maven and Gradle.
const (
	mavenJavaSetting  = `<(?:(?:maven\.compiler\.)?(?:release|source|target)|java\.version)>\s*`
	gradleJavaSetting = `(?:JavaLanguageVersion\.of\(|jvmToolchain\(|JavaVersion\.VERSION_|` +
		`sourceCompatibility\s*=\s*)["']?`
)

// jdkFor returns a JDK that compiles for a version of Java, or the fallback if the version is unknown. Up to 17, it is
// the next release with long-term support. Above, it is the version itself, which toolchains and preview features
// insist on.
func jdkFor(wanted version, fallback int) int {
	if wanted == nil {
		return fallback
	}
	for _, release := range []int{8, 11, 17} {
		if wanted[0] <= release {
			return release
		}
	}
	return wanted[0]
}

// javaVersion returns the version of Java that .java-version names, or else the newest that follows a setting in the
// manifest. It reads "1.8" as 8.
func javaVersion(f folder, settingPattern, manifest string) version {
	if pinned := newest(`\A\D*(?:1\.)?(\d{1,2})`, f.readNearest(".java-version")); pinned != nil {
		return pinned
	}
	return newest(settingPattern+`(?:1[._])?(\d{1,2})\b`, manifest)
}

// wrapperCommand returns the command of a wrapper script, which fetches the project's own build tool. It returns ""
// if the script or the file that it needs is missing, or if the script has line endings that Linux cannot run.
func wrapperCommand(f folder, script, neededFile string) string {
	if !f.has(script) || !f.has(neededFile) || strings.Contains(f.readRaw(script), "\r\n") {
		return ""
	}
	// The script is run through bash, since a checkout from Windows has no executable bit.
	return "bash ./" + script
}

// mavenJob drafts a job that verifies a Maven project.
func mavenJob(f folder) (*job, error) {
	j := &job{
		title:        "Maven",
		caches:       map[string]string{"maven": "/root/.m2"},
		lockedCaches: true,
		usualFiles:   []string{"**/{pom.xml,src}", ".mvn", "mvnw*", ".editorconfig"},
		manifest:     f.readAll("**/pom.xml"),
		readsOutside: strings.Contains(f.read("pom.xml"), "../"),
	}

	jdk := jdkFor(javaVersion(f, mavenJavaSetting, j.manifest), defaultJDK)
	program := mavenWrapper(f)
	j.image = fmt.Sprint("eclipse-temurin:", jdk)
	if program == "" {
		program = "mvn"
		j.image = fmt.Sprint("maven:3-eclipse-temurin-", jdk)
	}

	j.addDownloadStep(program + " --batch-mode verify")
	if f.has("**/src/test/**") {
		j.reports = map[string]string{"junit": "**/target/*-reports/TEST-*.xml"}
	}
	return j, nil
}

// mavenWrapper returns the command of a project's Maven wrapper, or "" if it has none that works in the JDK's image.
func mavenWrapper(f folder) string {
	const properties = ".mvn/wrapper/maven-wrapper.properties"
	// The image has no unzip. A script that looks for it then downloads a tar file, which fails the zip's checksum.
	hasChecksum := capture(`(?m)^(distributionSha256Sum)=\w`, f.read(properties)) != ""
	if hasChecksum && strings.Contains(f.read("mvnw"), "unzip") {
		return ""
	}
	return wrapperCommand(f, "mvnw", properties)
}

// gradleJob drafts a job that builds a Gradle project. It refuses a project for Android.
func gradleJob(f folder) (*job, error) {
	j := &job{
		title:        "Gradle",
		env:          map[string]string{"GRADLE_USER_HOME": "/cache/gradle"},
		caches:       map[string]string{"gradle": "/cache/gradle"},
		lockedCaches: true,
		usualFiles:   []string{"**/{*.gradle,*.gradle.kts,gradle.*,src}", "gradle", "gradlew*", ".editorconfig"},
		manifest:     f.readAll("**/*.gradle{,.kts}"),
		readsOutside: strings.Contains(f.readAll("*.gradle{,.kts}"), "../"),
	}
	if capture(`(?m)^\s*(android)\s*\{`, j.manifest) != "" {
		return nil, fmt.Errorf("the Gradle project in %q needs an image with the Android SDK", f.dir)
	}

	jdk := gradleJDK(f, j.manifest)
	program := wrapperCommand(f, "gradlew", "gradle/wrapper/gradle-wrapper.jar")
	j.image = fmt.Sprint("eclipse-temurin:", jdk)
	if program == "" {
		program = "gradle"
		j.image = fmt.Sprint("gradle:jdk", jdk)
	}

	j.addDownloadStep(program + " --no-daemon build")
	if f.has("**/src/*[tT]est/**") {
		j.reports = map[string]string{"junit": "**/build/test-results/**/*.xml"}
	}
	return j, nil
}

// gradleJDK returns the JDK for a Gradle project. Each release of Gradle runs only on some releases of Java.
func gradleJDK(f folder, manifest string) int {
	wanted := javaVersion(f, gradleJavaSetting, manifest)
	gradle := newest(`gradle-(\d{1,2}\.\d{1,2})`, f.read("gradle/wrapper/gradle-wrapper.properties"))
	switch {
	case gradle == nil || !gradle.before(9):
		// Gradle 9 needs Java 17, and without a wrapper the image has the latest Gradle.
		return max(17, jdkFor(wanted, defaultJDK))
	case gradle.before(7, 3):
		return jdkFor(wanted, 11)
	case gradle.before(8, 5):
		return jdkFor(wanted, 17)
	}
	return jdkFor(wanted, defaultJDK)
}

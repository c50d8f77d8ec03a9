package starter

import (
	"cmp"
	"strings"
)

// nodeManager says how to call npm, pnpm or Yarn.
type nodeManager struct {
	name string
	// cache is the folder in which the manager keeps its downloads.
	cache           string
	installCommands []string
	// runInMembers is the command that runs the script %s in each member of a workspace that has the script.
	runInMembers string
	env          map[string]string
}

const npmRunInMembers = "npm run %s --workspaces --if-present"

// managerOf returns the package manager that a package.json names, or else the one whose files the folder has.
func managerOf(f folder, pkg nodePackage) nodeManager {
	name, release, _ := strings.Cut(pkg.PackageManager, "@")
	release = capture(`^(\d{1,3}\.\d{1,3}\.\d{1,3})`, release)

	if name == "pnpm" || name == "" && f.has("pnpm-{lock,workspace}.yaml") {
		return pnpm(f, release)
	}
	usesYarn := name == "yarn" || name == "" && f.has("yarn.lock")
	if !usesYarn {
		return npm(f)
	}
	if strings.HasPrefix(release, "1.") || release == "" && !f.has(".yarnrc.yml") {
		return yarnClassic(f, release)
	}
	return yarnBerry(f)
}

func npm(f folder) nodeManager {
	install := "npm install"
	if f.has("{package-lock,npm-shrinkwrap}.json") {
		install = "npm ci"
	}
	return nodeManager{
		name:            "npm",
		cache:           "/root/.npm",
		installCommands: []string{install},
		runInMembers:    npmRunInMembers,
	}
}

// pnpmByLockVersion holds the release of pnpm that writes each older format of the lock file.
var pnpmByLockVersion = map[string]string{"5": "7", "6": "8"}

func pnpm(f folder, release string) nodeManager {
	lockVersion := capture(`lockfileVersion: '?(\d+)`, f.read("pnpm-lock.yaml"))
	return nodeManager{
		name:  "pnpm",
		cache: "/cache/pnpm",
		installCommands: []string{
			"npm install --global pnpm@" + cmp.Or(release, pnpmByLockVersion[lockVersion], "10"),
			"pnpm install --store-dir /cache/pnpm" + onlyIf(f.has("pnpm-lock.yaml"), " --frozen-lockfile"),
		},
		runInMembers: "pnpm --recursive --if-present run %s",
	}
}

// yarnClassic returns the manager for Yarn 1.
func yarnClassic(f folder, release string) nodeManager {
	return nodeManager{
		name:  "yarn",
		cache: "/cache/yarn",
		installCommands: []string{
			"npm install --global --force yarn@" + cmp.Or(release, "1"),
			"yarn install --cache-folder /cache/yarn" + onlyIf(f.has("yarn.lock"), " --frozen-lockfile"),
		},
		runInMembers: npmRunInMembers,
	}
}

// yarnBerry returns the manager for Yarn 2 and later, which Corepack installs.
func yarnBerry(f folder) nodeManager {
	install := "yarn install --no-immutable"
	if f.has("yarn.lock") {
		install = "yarn install --immutable"
	}
	return nodeManager{
		name:  "yarn",
		cache: "/root/.yarn/berry/cache",
		installCommands: []string{
			"command -v corepack || npm install --global --force corepack",
			"corepack enable",
			install,
		},
		runInMembers: "yarn workspaces foreach --all --topological run %s",
		// Plug'n'Play would load packages from the cache, which may be empty when the install is reused.
		env: map[string]string{"YARN_ENABLE_GLOBAL_CACHE": "false"},
	}
}

package integration

import "testing"

// A server has no checkout to ask, and a host job unpacks its files without BuildKit.
func TestAHostJobOnAServerKnowsWhetherTheTreeIsDirty(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startAgent(newMachine(t), "bare", "--allow-host-jobs")
	f.write("src/a", "")
	f.write("README", "")
	f.pipeline(`  version:
    image: host
    git: true
    inputs: [src]
    steps:
      - {inputs: [], run: 'echo "first <$(git describe --dirty)>"'}
      - echo "second <$(git describe --dirty)>"
`)
	f.runTool("git", "init")
	f.runTool("git", "add", "src", "README", "ingot.yml")
	f.runTool("git", "commit", "--message", "Add a job")
	f.runTool("git", "tag", "--message", "First", "v1")
	requireText(t, f.start("run").exits(0).stderr.String(), "first <v1>", "second <v1>")

	f.write("README", "edited")
	requireText(t, f.start("run").exits(0).stderr.String(), "first <v1-dirty>", "second <v1-dirty>")
}

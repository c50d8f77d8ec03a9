package integration

import "testing"

// TestAHostJobOnAServerKnowsWhetherTheTreeIsDirty covers the hardest case for `git describe --dirty`: a server has
// no checkout to ask, and a host job unpacks its files without BuildKit.
func TestAHostJobOnAServerKnowsWhetherTheTreeIsDirty(t *testing.T) {
	t.Parallel()
	fleet := newFleet(t)
	fleet.startAgent(newMachine(t), "bare", "--allow-host-jobs")
	fleet.write("src/a", "")
	fleet.write("README", "")
	fleet.writePipeline(`  version:
    image: host
    git: true
    inputs: [src]
    steps:
      - {inputs: [], run: 'echo "first <$(git describe --dirty)>"'}
      - echo "second <$(git describe --dirty)>"
`)
	fleet.runTool("git", "init")
	fleet.runTool("git", "add", "src", "README", "ingot.yml")
	fleet.runTool("git", "commit", "--message", "Add a job")
	fleet.runTool("git", "tag", "--message", "First", "v1")
	requireText(t, fleet.start("run").exits(0).stderr.String(), "first <v1>", "second <v1>")

	fleet.write("README", "edited")
	requireText(t, fleet.start("run").exits(0).stderr.String(), "first <v1-dirty>", "second <v1-dirty>")
}

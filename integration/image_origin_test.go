package integration

import (
	"fmt"
	"strings"
	"testing"
)

// pin writes a lock with one image.
func (s *site) pin(ref, digest string) {
	s.write("ingot.lock", fmt.Sprintf("version: 1\nimages:\n  %s: %s\n", ref, digest))
}

// runsIn writes a pipeline whose one job says which edition of an image it is in.
func (s *site) runsIn(image string) {
	s.pipeline(fmt.Sprintf("  j: {image: %q, run: echo edition $EDITION > o, artifacts: o}\n", image))
}

// testNamesOfImages holds for a home, and for a server with its agents.
func testNamesOfImages(t *testing.T, s *site) *registry {
	r, stop := startRegistry(t, t.TempDir(), false)
	t.Cleanup(stop)
	official := r.host + "/official"
	genuine := r.push(t, "official:1", "EDITION=official")

	// The store gets an image in each way that there is.
	pulled := r.push(t, "other:1", "EDITION=other")
	imported := strings.TrimSpace(s.ok("image", "import", r.host+"/mine:1", smallRoot(t), "--env", "EDITION=mine"))
	s.write("Dockerfile", "FROM "+r.host+"/mine:1\nENV EDITION=built\n")
	s.pipeline(fmt.Sprintf(`  pull: {image: '%s/other:1', run: 'true'}
  image: {build: {push: '%s:2'}}
`, r.host, official))
	made := decode[struct {
		Jobs []struct{ Outputs map[string]string }
	}](t, s.ok("run", "--json"))
	built := made.Jobs[0].Outputs["digest"] + made.Jobs[1].Outputs["digest"]

	for _, digest := range []string{pulled, imported, built} {
		s.runsIn(official + ":1")
		s.pin(official+":1", digest)
		s.start("run", "--locked").exits(3).says("does not have " + digest + " in that repository")
		s.runsIn(official + "@" + digest)
		s.start("run").exits(3).says("has no such image")
	}
	s.write("Dockerfile", "FROM "+official+"@"+pulled+"\n")
	s.pipeline("  image: {build: {}}\n")
	s.start("run").exits(3).says("has no such image")

	// A repository is asked once, also for an image that has come from elsewhere.
	r.push(t, "copy:1", "EDITION=other")
	for ref, digest := range map[string]string{official + ":1": genuine, r.host + "/copy:1": pulled} {
		s.runsIn(ref)
		s.pin(ref, digest)
		s.ok("run", "--locked")
		r.requests.Store(0)
		s.ok("run", "--locked", "--no-cache")
		if asked := r.requests.Load(); asked > 0 {
			t.Errorf("a locked run in %s has made %d requests", ref, asked)
		}
	}
	return r
}

func TestNoImageGoesByTheNameOfARepositoryThatLacksIt(t *testing.T) {
	t.Parallel()
	t.Run("home", func(t *testing.T) {
		t.Parallel()
		s := newSite(t)
		r := testNamesOfImages(t, s)
		s.pin(r.host+"/base:1", strings.TrimSpace(s.ok("image", "import", "mine:1", smallRoot(t))))
		s.runsIn(r.host + "/base:1")
		s.start("run", "--offline").exits(3).says("no record that it is from that repository")
	})
	t.Run("server", func(t *testing.T) {
		t.Parallel()
		f := newFleet(t)
		f.startAgent(newMachine(t), "one")
		r := testNamesOfImages(t, f.site)

		imported := strings.TrimSpace(f.ok("image", "import", r.host+"/base:1", smallRoot(t)))
		f.runsIn(r.host + "/base@" + imported)
		f.ok("run", "--evidence", "../evidence", "-o", "../out")
		f.write("../ci.pub", f.admin("keys"))
		images := signer{f.site}.verified("../out/j/o", "evidence").Jobs["j"].Images
		if len(images) != 1 || !images[0].Imported {
			t.Errorf("the evidence does not say that the image was imported: %+v", images)
		}
	})
}

func TestEvidenceGivesARegistrysNameOnlyToWhatThatHas(t *testing.T) {
	t.Parallel()
	r, stop := startRegistry(t, t.TempDir(), false)
	t.Cleanup(stop)
	s := newSigner(t)
	imported := strings.TrimSpace(s.ok("image", "import", r.host+"/base:1", smallRoot(t)))
	s.write("Dockerfile", "FROM small:1\nENV EDITION=built\n")
	s.write("jobs.yml", fmt.Sprintf(`jobs:
  image: {build: {push: '%s/app:1'}}
  built: {needs: image, image: '${{ needs.image.outputs.ref }}', run: echo built > o, artifacts: o}
  imported: {image: '%[1]s/base@%s', run: echo imported > o, artifacts: o}
`, r.host, imported))
	s.write("../policy.yml", fmt.Sprintf(`version: 1
keys: {ci: ci.pub}
rules: {ours: 'job.images.all(i, i.name.startsWith("%s/") && !i.imported)'}
`, r.host))
	s.commit()
	admit := func(job, bundle string) *running {
		return s.start("admit", "../out/"+job+"/o", "--policy", "../policy.yml", "--evidence", "../"+bundle)
	}

	s.sign("kept").exits(0)
	requireText(t, admit("built", "kept").exits(1).stdout.String(), "localhost/built@")
	requireText(t, admit("imported", "kept").exits(1).stdout.String(), "i.imported is true")
	s.sign("pushed", "--push", "--no-cache").exits(0)
	admit("built", "pushed").exits(0)
}

func TestOnlyADigestProvesWhichImageOfARepositoryWasUsed(t *testing.T) {
	t.Parallel()
	r, stop := startRegistry(t, t.TempDir(), false)
	t.Cleanup(stop)
	s := newSigner(t)
	official := r.host + "/official:1"
	r.push(t, "official:1", "EDITION=current")
	outdated := r.push(t, "official:0", "EDITION=outdated")
	s.write("jobs.yml", fmt.Sprintf("jobs: {j: {image: %q, run: echo edition $EDITION > o, artifacts: o}}\n", official))
	s.commit()
	s.sign("genuine").exits(0)
	current := s.verified("../out/j/o", "genuine").Jobs["j"].Images[0].Digest
	admit := func(rule, bundle string) *running {
		s.write("../policy.yml", "version: 1\nkeys: {ci: ci.pub}\nrules: {image: 'job.images.all(i, "+rule+")'}\n")
		return s.start("admit", "../out/j/o", "--policy", "../policy.yml", "--evidence", "../"+bundle)
	}
	byName := fmt.Sprintf("i.name == %q && !i.imported", official)
	byDigest := fmt.Sprintf("i.digest == %q", current)
	admit(byDigest, "genuine").exits(0)

	s.pin(official, outdated)
	s.commit()
	s.sign("pinned").exits(0)
	requireText(t, s.read("../out/j/o"), "edition outdated")
	admit(byName, "pinned").exits(0)
	admit(byDigest, "pinned").exits(1)
}

package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	fencedCode      = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	inlineCode      = regexp.MustCompile("`[^`]*`")
	markdownLink    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.+)$`)
	// notInAnchor matches the characters that a forge drops when it makes an anchor from a heading.
	notInAnchor = regexp.MustCompile(`[^\p{L}\p{N}_ -]`)
)

// TestManualLinksResolve checks that each relative link leads to a file, and to a heading if it has an anchor.
func TestManualLinksResolve(t *testing.T) {
	for _, page := range markdownFiles(t, "../README.md", "../CHANGELOG.md", "../docs", "../examples") {
		for _, link := range relativeLinks(t, page) {
			_, err := os.Stat(link.file)
			if err != nil {
				t.Errorf("%s links to %s, which does not exist", page, link.file)
				continue
			}
			if link.anchor != "" && !headingAnchors(t, link.file)[link.anchor] {
				t.Errorf("%s links to #%s, which is no heading of %s", page, link.anchor, link.file)
			}
		}
	}
}

func TestManualIndexListsEveryPage(t *testing.T) {
	const index = "../docs/README.md"
	listed := map[string]bool{index: true}
	for _, link := range relativeLinks(t, index) {
		listed[link.file] = true
	}

	for _, page := range markdownFiles(t, "../docs") {
		if !listed[page] {
			t.Errorf("%s does not list %s", index, page)
		}
	}
}

// markdownFiles returns the Markdown files at or below the roots.
func markdownFiles(t *testing.T, roots ...string) []string {
	t.Helper()
	var files []string
	for _, root := range roots {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			// An example's installed packages have READMEs that are not Ingot's.
			if entry.Name() == "node_modules" {
				return fs.SkipDir
			}
			if filepath.Ext(path) == ".md" {
				files = append(files, path)
			}
			return nil
		})
		must(t, err)
	}
	return files
}

// readProse returns the text of a Markdown file without its blocks of code, in which nothing is a link or a heading.
func readProse(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(page)
	must(t, err)
	return fencedCode.ReplaceAllString(string(text), "")
}

// linkTarget is where a link leads. The anchor is empty for a link to a whole file.
type linkTarget struct {
	file   string
	anchor string
}

// relativeLinks returns the targets of a page's links and images, except those on other sites.
func relativeLinks(t *testing.T, page string) []linkTarget {
	t.Helper()
	prose := inlineCode.ReplaceAllString(readProse(t, page), "")

	var targets []linkTarget
	for _, match := range markdownLink.FindAllStringSubmatch(prose, -1) {
		path, anchor, _ := strings.Cut(match[1], "#")
		if strings.Contains(path, "://") {
			continue
		}
		target := linkTarget{file: page, anchor: anchor}
		if path != "" {
			target.file = filepath.Join(filepath.Dir(page), path)
		}
		targets = append(targets, target)
	}
	return targets
}

// headingAnchors returns the set of anchors that a forge gives to a page's headings.
func headingAnchors(t *testing.T, page string) map[string]bool {
	t.Helper()
	anchors := map[string]bool{}
	for _, match := range markdownHeading.FindAllStringSubmatch(readProse(t, page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		base := strings.ReplaceAll(words, " ", "-")

		// A heading that is repeated gets a number.
		anchor := base
		for count := 1; anchors[anchor]; count++ {
			anchor = fmt.Sprintf("%s-%d", base, count)
		}
		anchors[anchor] = true
	}
	return anchors
}

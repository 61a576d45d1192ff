// Package docs checks that the manual holds together: its links lead somewhere, and its generated pages are current.
package docs

//go:generate go test . ../../config ../../internal/rest ../../cmd/pilotlight/internal/cli -run TheReference -update

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const checkout = "../../"

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	link       = regexp.MustCompile(`(?:\]\(|\b(?:src|href)=")([^)"\s]+)`)
	heading    = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	// notInAnchor is what GitHub drops from a heading to make its anchor: links' targets, and punctuation.
	notInAnchor = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
	// namedPage matches one of our pages in any text. Other projects' pages have capitals or a longer path.
	namedPage = regexp.MustCompile(`(^|[^\w/]|\.\./)(docs/[a-z0-9/-]+\.md(?:#[\w-]+)?)`)
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range links(page, read(t, page)) {
			if err := resolve(target); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestEveryPageThatCodeNamesExists(t *testing.T) {
	for _, file := range files(t, ".go", ".yaml", ".tpl", ".txt", ".json", ".mjs", ".py", ".sh", "Makefile") {
		for _, match := range namedPage.FindAllStringSubmatch(read(t, file), -1) {
			if err := resolve(match[2]); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}

// A guide is any page of docs that is outside docs/reference.
func TestTheReadmeLinksEveryGuide(t *testing.T) {
	linked := links("README.md", read(t, "README.md"))
	for _, page := range files(t, ".md") {
		leadsThere := func(target string) bool { return strings.HasPrefix(target, page) }
		if path.Dir(page) == "docs" && !slices.ContainsFunc(linked, leadsThere) {
			t.Errorf("README.md does not link %s", page)
		}
	}
}

func TestLinksAndAnchorsAreReadAsGitHubReadsThem(t *testing.T) {
	const text = "# A task's `files`\n[a](b.md#c) [d](#e) ![f](../g.svg) [h](https://i.example) `[j](k)`\n" +
		"```sh\n# [l](m)\n```\n## [Twice](n)\n## Twice\n"
	if got := fmt.Sprint(links("x/y.md", text)); got != "[x/b.md#c x/y.md#e g.svg x/n]" {
		t.Errorf("the links are %s", got)
	}
	if got := fmt.Sprint(anchors(text)); got != "[a-tasks-files twice twice-1]" {
		t.Errorf("the anchors are %s", got)
	}
	for _, target := range []string{"missing.md", "README.md#missing"} {
		if resolve(target) == nil {
			t.Errorf("%s resolves", target)
		}
	}
}

// links returns the targets of a page's relative links, as paths from the top of the checkout.
func links(page, text string) (targets []string) {
	prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(text, ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		target := match[1]
		if strings.HasPrefix(target, "#") {
			targets = append(targets, page+target)
		} else if !strings.Contains(target, ":") {
			targets = append(targets, path.Join(path.Dir(page), target))
		}
	}
	return targets
}

// anchors returns the anchor of each heading. One that repeats an earlier one gets a number.
func anchors(text string) (all []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(text, ""), -1) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if earlier := seen[anchor]; earlier > 0 {
			all = append(all, fmt.Sprintf("%s-%d", anchor, earlier))
		} else {
			all = append(all, anchor)
		}
		seen[anchor]++
	}
	return all
}

// resolve fails unless the file exists, and has the heading that the target names after a #.
func resolve(target string) error {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if _, err := os.Stat(checkout + file); err != nil {
		return fmt.Errorf("%s does not exist", file)
	}
	if !hasAnchor {
		return nil
	}
	text, err := os.ReadFile(checkout + file)
	if err == nil && !slices.Contains(anchors(string(text)), anchor) {
		return fmt.Errorf("%s has no heading for #%s", file, anchor)
	}
	return err
}

// files lists the checkout's files that have one of the endings, without what is built or downloaded.
func files(t *testing.T, endings ...string) (found []string) {
	err := fs.WalkDir(os.DirFS(checkout), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		hidden := file != "." && strings.HasPrefix(name, ".")
		if entry.IsDir() && (hidden || file == "dist" || name == "node_modules") {
			return fs.SkipDir
		}
		if slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) }) {
			found = append(found, file)
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d files that end in %q: %v", len(found), endings, err)
	}
	return found
}

func read(t *testing.T, file string) string {
	text, err := os.ReadFile(checkout + file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

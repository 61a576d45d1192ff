//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentarea/pilotlight/test/harness"
)

// It runs alone, since a list leaves out a server that takes seconds to answer, as one may beside all other tests.
func TestTheTeamTutorialRunsAsWritten(t *testing.T) {
	prepareWorkspace(t, "tutorial-team")
	followPage(t, readFromCheckout(t, "docs/tutorial-team.md"))
}

func TestTheAgentTutorialRunsAsWritten(t *testing.T) {
	t.Parallel()
	prepareWorkspace(t, "tutorial-agent")
	followPage(t, readFromCheckout(t, "docs/tutorial-agent.md"))
}

// The commands before this section are make's, which run these tests.
func TestTheReadmeRunsAsWritten(t *testing.T) {
	t.Parallel()
	_, section, _ := strings.Cut(readFromCheckout(t, "README.md"), "\n## Try it\n")
	followPage(t, section)
}

func readFromCheckout(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join(stack.Checkout, name))
	must(t, err)
	return string(content)
}

// shellBlock matches a block of commands, and the block of their standard output if one follows.
var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```\n)?")

// followPage runs a page's commands in one bash, and compares what they print with what the page shows.
func followPage(t *testing.T, page string) {
	blocks := shellBlock.FindAllStringSubmatch(page, -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no commands")
	}
	outputs := t.TempDir()
	var script strings.Builder
	for n, block := range blocks {
		fmt.Fprintf(&script, "{\n%s} >%q\n", block[1], filepath.Join(outputs, strconv.Itoa(n)))
	}
	stderr, err := runBash(t, script.String())
	if err != nil {
		t.Errorf("the commands stopped with %v:\n%s", err, stderr)
	}
	for n, block := range blocks {
		commands, shown := block[1], block[2]
		printed, err := os.ReadFile(filepath.Join(outputs, strconv.Itoa(n)))
		if err != nil {
			t.Fatalf("these commands were not reached:\n%s", commands)
		}
		t.Logf("\n%s\n%s", commands, printed)
		if shown != "" && !outputPattern(shown).MatchString(squeezeSpaces(string(printed))) {
			t.Errorf("the page shows other output:\n%s", shown)
		}
	}
}

// prepareWorkspace purges a tutorial's workspace now and when the test ends, since a run may have stopped halfway.
// It also waits until keys can be made, which they cannot while an earlier deployment's pods are stopping.
func prepareWorkspace(t *testing.T, id string) {
	stack.Purge(t, id)
	t.Cleanup(func() { stack.Purge(t, id) })
	eventually(t, "a first key", func() error {
		answer := stack.API(t, http.MethodPost, "/keys", object{"workspace_id": id, "name": "probe"})
		if answer.Code != http.StatusCreated {
			return fmt.Errorf("status %d: %s", answer.Code, answer.Body)
		}
		return nil
	})
}

// runBash runs a script at the top of the checkout, up to the first command that fails.
func runBash(t *testing.T, script string) (output []byte, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	bash := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	bash.Dir = stack.Checkout
	bash.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	bash.WaitDelay = time.Second
	return bash.CombinedOutput()
}

// outputPattern reads … as any text within a line, or on a line of its own as any number of lines.
func outputPattern(shown string) *regexp.Regexp {
	wildcards := strings.NewReplacer("\n…\n", `\n(.*\n)*`, "…", ".*")
	return regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(squeezeSpaces(shown))) + "$")
}

// squeezeSpaces makes the widths of a table's columns irrelevant. Each line of the result is between two newlines.
func squeezeSpaces(text string) string {
	squeezed := "\n"
	for line := range strings.Lines(text) {
		squeezed += strings.Join(strings.Fields(line), " ") + "\n"
	}
	return squeezed
}

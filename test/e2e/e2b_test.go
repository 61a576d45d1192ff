//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/agentarea/pilotlight/activation/protocol"
	"github.com/agentarea/pilotlight/test/harness"
	"github.com/agentarea/pilotlight/webhook/isolation"
)

// e2bSteps holds the programs that these tests run, with most of their assertions.
const e2bSteps = "test/e2e/testdata/e2b/"

func TestE2BRunsCommandsATerminalFilesAndADevServer(t *testing.T) {
	t.Parallel()
	stack.Developer(t).Start(e2bSteps+"session.mjs").DoAll(t, serveOnTheInternet(t).ipv4)
}

func TestE2BKeepsFilesThroughAPauseAndErasesThemAtAKill(t *testing.T) {
	t.Parallel()
	developer, secret := stack.Developer(t), rand.Text()
	sdk := developer.Start(e2bSteps + "lifecycle.mjs")

	var id string
	sdk.Do(t, "create twice", &id, secret)
	task := developer.Task(id)
	first := awaitOnlyPod(t, task)
	_, err := isolation.Verify(first, publicKeys(t))
	must(t, err)
	manifest, err := json.Marshal(first)
	must(t, err)
	lacks(t, "the pod", string(manifest), secret)
	contains(t, "the tables that hold the sandbox's id", tablesHolding(t, id), "leases")
	equal(t, "the tables that hold the variable", tablesHolding(t, secret), "")

	sdk.Do(t, "write", nil)
	awaitStored(t, task, map[string]string{"by-sdk.txt": "written", "by-command.txt": "ran"})

	sdk.Do(t, "pause", nil)
	awaitPodCount(t, task, 0)
	sdk.Do(t, "resume", nil, secret)
	equal(t, "the resumed pod being the first", awaitOnlyPod(t, task).UID == first.UID, false)

	equal(t, "S3 having keys of the sandbox", len(task.StoredKeys()) > 0, true)
	sdk.Do(t, "kill", nil)
	awaitPodCount(t, task, 0)
	eventually(t, "its keys in S3 to go", func() error {
		if keys := task.StoredKeys(); len(keys) > 0 {
			return fmt.Errorf("there are %v", keys)
		}
		return nil
	})
}

func TestE2BPicksATemplateTurnsTheInternetOffAndTimesOut(t *testing.T) {
	t.Parallel()
	developer, server := stack.Developer(t), serveOnTheInternet(t)
	sdk := developer.Start(e2bSteps + "templates.mjs")

	var id string
	sdk.Do(t, "create", &id, "small") // The local stack's values have it.
	task := developer.Task(id)
	limit := awaitOnlyPod(t, task).Spec.Containers[0].Resources.Limits.Memory()
	equal(t, "the pod's memory", limit.String(), "256Mi")

	sdk.Do(t, "reach the internet", nil, server.ipv4)
	sdk.Do(t, "time out", nil, server.ipv4)
	awaitPodCount(t, task, 0)
}

func TestE2BGivesOneWorkspaceNothingOfAnother(t *testing.T) {
	t.Parallel()
	ours, theirs := stack.Developer(t), stack.Developer(t)
	ours.Start(e2bSteps+"tenancy.mjs").DoAll(t, object{"theirKey": theirs.Key, "activationPort": protocol.DefaultPort})
}

// awaitOnlyPod waits, since a pod's labels follow its claim.
func awaitOnlyPod(t *testing.T, task *harness.Task) *corev1.Pod {
	t.Helper()
	awaitPodCount(t, task, 1)
	return task.Pod()
}

func awaitPodCount(t *testing.T, task *harness.Task, want int) {
	t.Helper()
	eventually(t, fmt.Sprintf("the sandbox to have %d pods", want), func() error {
		if pods := task.Pods(); len(pods) != want {
			return fmt.Errorf("it has %d", len(pods))
		}
		return nil
	})
}

// awaitStored reads S3 itself, and so prompts no save.
func awaitStored(t *testing.T, task *harness.Task, want map[string]string) {
	t.Helper()
	eventually(t, fmt.Sprint("the stored files to be ", want), func() error {
		if stored := task.Python().Stored(); !maps.Equal(stored, want) {
			return fmt.Errorf("they are %v", stored)
		}
		return nil
	})
}

// tablesHolding names those of Pilotlight's tables in which a row has the text, as text or as bytes.
func tablesHolding(t *testing.T, text string) string {
	t.Helper()
	return stack.SQL(t, `
		SELECT coalesce(string_agg(tablename, ' '), '')
		FROM pg_tables, format('SELECT 1 FROM %I.%I t WHERE t::text ~ %L', schemaname, tablename, $1::text) AS search
		WHERE CASE WHEN schemaname = 'pilotlight' THEN query_to_xml(search, false, true, '')::text <> '' END`,
		text+"|"+hex.EncodeToString([]byte(text))).(string)
}

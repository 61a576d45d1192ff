package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// serveEcho leads to a manager whose commands print what they were sent. It calls started before they end.
func serveEcho(t *testing.T, started func()) texts {
	sent := make(chan string, 1)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			started()
			fmt.Fprintf(w, "event: stdout\ndata: {\"text\": %q}\n\n", <-sent)
			fmt.Fprint(w, "event: end\ndata: {\"status\": \"completed\", \"result\": {}}\n\n")
			return
		}
		var body struct {
			Command struct {
				Cwd         string
				Stdin       []byte `json:"stdin_base64"`
				Environment texts
				KeepEnd     bool `json:"keep_output_end"`
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Error(err)
		}
		c := body.Command
		sent <- fmt.Sprintf("cwd=%s stdin=%x env=%v end=%v ", c.Cwd, c.Stdin, c.Environment, c.KeepEnd)
		fmt.Fprintf(w, `{"id": "1", "warnings": ["mind this"], "command":
				{"cwd": %q, "stdin_bytes": %d, "environment_variables": %d, "keep_output_end": %v}}`,
			c.Cwd, len(c.Stdin), len(c.Environment), c.KeepEnd)
	})
}

func TestRunPassesOnItsFlagsAndAPipe(t *testing.T) {
	env := serveEcho(t, func() {})
	env["MINE"] = "own"
	got := run(t, env, "\xff\n", strings.Fields("sandbox run -t t --cwd sub -e A=b=c --env MINE --keep-end wc -c")...)
	expect(t, got, 0, "cwd=sub stdin=ff0a env=map[A:b=c MINE:own] end=true warning: mind this")
	expect(t, run(t, env, "x", "sandbox", "run", "-t", "t", "--stdin=false", "cat"), 0, "stdin= ")
	expect(t, run(t, env, strings.Repeat("x", 1<<20+1), "sandbox", "run", "cat"), 125, "upload it with")
	expect(t, run(t, env, "", "sandbox", "run", "-e", "UNSET", "cat"), 125, "--env number 1")
}

func TestRunDoesNotWaitForeverOnASilentPipe(t *testing.T) {
	for late, want := range map[string]string{"": "the command gets none", "late": "--stdin waits for it\n"} {
		t.Run(late, func(t *testing.T) {
			t.Parallel()
			in, producer := io.Pipe()
			defer producer.Close()
			wantCode := 0
			if late != "" {
				wantCode = 125
			}
			env := serveEcho(t, func() {
				// The second write ends only once the first has been seen.
				for _, letter := range []byte(late) {
					_, _ = producer.Write([]byte{letter})
				}
			})
			var out strings.Builder
			code := Run(t.Context(), Process{
				Args: []string{"pilotlight", "sandbox", "run", "-t", "t", "cat"}, In: in, Out: io.Discard, Err: &out,
				LookupEnv: func(name string) (string, bool) { return env[name], env[name] != "" },
			})
			expect(t, fmt.Sprintf("%d: %s", code, &out), wantCode, want)
		})
	}
}

func TestRunCancelsWhatAnOlderManagerTookWithoutItsFields(t *testing.T) {
	methods := make(chan string, 2)
	env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		methods <- r.Method
		fmt.Fprint(w, `{"id": "1", "command": {}}`)
	})
	expect(t, run(t, env, "", "sandbox", "run", "-t", "t", "--cwd", "sub", "ls"), 125, "earlier release")
	if len(methods) != 2 || <-methods != http.MethodPost || <-methods != http.MethodDelete {
		t.Error("the execution was not cancelled")
	}
}

func TestRunAsksForATemplateAndTrustsOnlyAManagerThatConfirmsIt(t *testing.T) {
	for answer, want := range map[string]int{
		`"template": "py", "no_internet": true`: 0, `"template": "py"`: 125, `"no_internet": true`: 125,
	} {
		env := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodPost {
				fmt.Fprint(w, "event: end\ndata: {\"status\": \"completed\", \"result\": {}}\n\n")
				return
			}
			body, _ := io.ReadAll(r.Body)
			if !strings.Contains(string(body), `"no_internet":true,"task_id":"t","template":"py"`) {
				t.Errorf("it sent %s", body)
			}
			fmt.Fprintf(w, `{"id": "1", %s}`, answer)
		})
		expect(t, run(t, env, "", strings.Fields("sandbox run -t t --template py --no-internet ls")...), want, "")
	}
}

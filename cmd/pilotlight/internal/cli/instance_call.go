package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/jsonbody"
	"github.com/agentarea/pilotlight/internal/mcpwire"
)

// These bound a list whose pages never end.
const (
	maxTools = 10_000
	maxPages = 1000
)

func (a *app) instanceCall() *cobra.Command {
	var (
		object  string
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use: "call NAME [TOOL [ARGUMENT=VALUE...]]", Short: "Call a tool, or without one list the tools",
		Args: takes(1, many), ValidArgsFunction: a.completeInstance,
		Long: `Call a tool, or without one list the tools. The exit code is 1 if the tool reports an error.
A value is text, unless the tool's schema gives that argument another type. Then it is JSON.`,
		Example: `  pilotlight instance call memory
  pilotlight instance call memory search_nodes query=Ada
  pilotlight instance call memory open_nodes --args '{"names": ["Ada"]}'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			err := a.call(ctx, args[0], args[1:], object)
			if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return fmt.Errorf("no result after %v, and the call may have run; raise --timeout", timeout)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&object, "args", "{}", "the arguments as a JSON object")
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "how long to wait for the result")
	return cmd
}

// call takes the tool's name and then its arguments, or neither.
func (a *app) call(ctx context.Context, name string, words []string, object string) error {
	api, named, err := a.instances(ctx, []string{name})
	if err != nil {
		return err
	}
	waiting := fmt.Sprintf("calling %s, which was %s", named[0].Name, named[0].Phase)
	progress := output.StartProgress(a.Err, waiting)
	defer progress.Stop()
	report := func(message string) { progress.Set(cmp.Or(message, waiting)) }
	return api.WithSession(ctx, named[0].ID, report, func(session *mcp.ClientSession) error {
		tools, rawTools, err := listTools(ctx, session)
		if err != nil {
			return err
		}
		if len(words) == 0 {
			progress.Stop()
			return a.printTools(tools, rawTools)
		}
		at := slices.IndexFunc(tools, func(tool *mcp.Tool) bool { return tool.Name == words[0] })
		if at < 0 {
			return fmt.Errorf("%s has no tool %q; `pilotlight instance call %s` lists them",
				named[0].Name, words[0], named[0].ID)
		}
		params := &mcp.CallToolParams{Name: words[0]}
		if params.Arguments, err = toolArguments(tools[at], object, words[1:]); err != nil {
			return err
		}
		params.SetProgressToken("call")
		result, raw, err := client.WithRawResult(ctx, session.CallTool, params)
		if err != nil {
			return err
		}
		progress.Stop()
		return a.printResult(result, raw)
	})
}

// listTools returns the tools of all pages, decoded and as the server wrote them.
func listTools(ctx context.Context, session *mcp.ClientSession) (tools []*mcp.Tool, raw []json.RawMessage, err error) {
	raw = []json.RawMessage{}
	var (
		cursor   string
		previous json.RawMessage
	)
	for range maxPages {
		page, result, err := client.WithRawResult(ctx, session.ListTools, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, nil, err
		}
		// A cursor is opaque, so only the same page under the same cursor shows that the list has no end.
		if bytes.Equal(result, previous) {
			return nil, nil, errors.New("the server's list of tools never ends: a page and its nextCursor came twice")
		}
		var written struct{ Tools []json.RawMessage }
		if err := json.Unmarshal(result, &written); err != nil {
			return nil, nil, err
		}
		tools, raw = append(tools, page.Tools...), append(raw, written.Tools...)
		if len(tools) > maxTools {
			return nil, nil, fmt.Errorf("the server lists more than %d tools", maxTools)
		}
		if page.NextCursor == "" {
			return tools, raw, nil
		}
		cursor, previous = page.NextCursor, result
	}
	return nil, nil, fmt.Errorf("the server's list of tools has more than %d pages", maxPages)
}

// properties returns the schema of each of a tool's arguments.
func properties(tool *mcp.Tool) map[string]any {
	schema, _ := tool.InputSchema.(map[string]any)
	all, _ := schema["properties"].(map[string]any)
	return all
}

// takesText reports whether a schema allows a string, or does not say.
func takesText(schema any) bool {
	object, _ := schema.(map[string]any)
	for _, keyword := range []string{"anyOf", "oneOf"} {
		if choices, ok := object[keyword].([]any); ok {
			return slices.ContainsFunc(choices, takesText)
		}
	}
	switch kind := object["type"].(type) {
	case string:
		return kind == "string"
	case []any:
		return slices.Contains(kind, "string")
	}
	return true
}

// toolArguments lays NAME=VALUE pairs over a JSON object. Numbers keep their digits.
func toolArguments(tool *mcp.Tool, object string, pairs []string) (map[string]json.RawMessage, error) {
	text, err := jsonbody.Clean([]byte(object))
	if err != nil {
		return nil, fmt.Errorf("--args: %w", err)
	}
	var arguments map[string]json.RawMessage
	if err := json.Unmarshal(text, &arguments); err != nil {
		return nil, err
	}
	for n, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		switch {
		case !found || strings.HasPrefix(name, "{"):
			return nil, fmt.Errorf("argument number %d must be NAME=VALUE; pass a JSON object with --args", n+1)
		case takesText(properties(tool)[name]):
			arguments[name], _ = json.Marshal(value) // Text always encodes.
		case json.Valid([]byte(value)):
			arguments[name] = json.RawMessage(value)
		default:
			return nil, fmt.Errorf(`%s is not text, so write it as JSON, such as 3, true or '["a", "b"]'`, name)
		}
	}
	return arguments, nil
}

func (a *app) printTools(tools []*mcp.Tool, raw []json.RawMessage) error {
	return a.print(raw, func(t *output.Table) {
		t.Row("TOOL", "ARGUMENTS", "DESCRIPTION")
		for _, tool := range tools {
			summary, _, _ := strings.Cut(strings.TrimSpace(tool.Description), "\n")
			t.Row(tool.Name, strings.Join(slices.Sorted(maps.Keys(properties(tool))), ","), summary)
		}
	})
}

// printResult shows JSON as the server wrote it, so that numbers keep their digits.
func (a *app) printResult(result *mcp.CallToolResult, raw json.RawMessage) (err error) {
	switch {
	case a.format != output.Text:
		err = a.print(raw, nil)
	case len(result.Content) == 0 && result.StructuredContent != nil:
		err = output.JSON.Print(a.Out, mcpwire.AsObject(raw).Get("structuredContent"), nil)
	default:
		for _, content := range result.Content {
			if text, ok := content.(*mcp.TextContent); ok {
				err = errors.Join(err, writeLines(a.Out, text.Text))
			} else {
				a.say("note: a part of the result is not text; --output json has it")
			}
		}
	}
	if err == nil && result.IsError {
		return errors.New("the tool reported an error")
	}
	return err
}

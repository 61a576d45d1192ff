package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/serverjson"
)

// maxTypedRunes is where package term stops taking keys.
const maxTypedRunes = 4096

// plan chooses a way to run a server. It asks a person at a terminal for the inputs that are missing.
// For anyone else they are in the error, and in the plan that comes with it.
func (a *app) plan(
	ctx context.Context, server *serverjson.Server, f serverFlags, supplied []string,
) (serverjson.Plan, error) {
	inputs, err := a.inputs(f.inputs)
	if err != nil {
		return serverjson.Plan{}, err
	}
	request := serverjson.Request{Via: f.via, Inputs: inputs, Supplied: supplied}
	plan, err := server.Resolve(request)
	if err != nil {
		return plan, err
	}
	chosen := fmt.Sprintf("%s runs via %s", server.Name, plan.Via)
	if others := slices.DeleteFunc(server.Ways(), func(via string) bool { return via == plan.Via }); len(others) > 0 {
		chosen += fmt.Sprintf(" (or --via %s)", strings.Join(others, ", "))
	}
	if len(plan.Missing) > 0 {
		keyboard, isTerminal := a.terminal()
		if !isTerminal || f.neverAsk {
			plan.Notes = append(plan.Notes, optionalInputs(plan)...)
			return plan, missingInputs(chosen, plan.Missing)
		}
		a.say("%s, and needs:", chosen)
		for _, input := range plan.Missing {
			answer, err := a.askForInput(ctx, keyboard, input)
			if err != nil {
				return plan, err
			}
			request.Inputs[input.Name] = []string{answer}
		}
		if plan, err = server.Resolve(request); err != nil {
			return plan, err
		}
	}
	plan.Notes = slices.Concat([]string{chosen}, plan.Notes, optionalInputs(plan))
	return plan, nil
}

// optionalInputs returns a note, if there are any.
func optionalInputs(plan serverjson.Plan) []string {
	var names []string
	for _, input := range plan.Optional {
		names = append(names, input.Name)
	}
	if names == nil {
		return nil
	}
	return []string{"--input can also set " + strings.Join(names, ", ")}
}

// inputs reads --input. Nothing else is taken from the environment, since a server.json may ask for any name.
func (a *app) inputs(flags []string) (map[string][]string, error) {
	inputs := map[string][]string{}
	for n, flag := range flags {
		name, value, set := strings.Cut(flag, "=")
		if !set {
			if value, set = a.LookupEnv(name); !set {
				// What was typed may be a secret that lacks its name.
				return nil, fmt.Errorf("--input number %d is neither NAME=value nor a variable that you have exported",
					n+1)
			}
		}
		inputs[name] = append(inputs[name], value)
	}
	return inputs, nil
}

func missingInputs(chosen string, missing []serverjson.Input) error {
	lines := []string{chosen + ", and needs these as --input NAME=value:"}
	for _, input := range missing {
		lines = append(lines, "  "+describeInput(input))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func describeInput(input serverjson.Input) string {
	text := input.Name
	switch {
	case input.Secret:
		text += " (a secret)"
	case len(input.Choices) > 0:
		text += " (" + strings.Join(input.Choices, ", ") + ")"
	case input.Example != "":
		text += " (like " + input.Example + ")"
	}
	if input.Description != "" {
		text += ": " + input.Description
	}
	return output.Line(fmt.Sprintf("%.400s", text))
}

// askForInput does not echo a secret. A read cannot be interrupted, so one may be left behind until the exit.
func (a *app) askForInput(ctx context.Context, keyboard *os.File, input serverjson.Input) (string, error) {
	a.say("%s", describeInput(input))
	fd := int(keyboard.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }() // It fails only if the terminal is gone.

	const prompt = "> "
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keyboard, a.Err}, prompt)
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		_ = editor.SetSize(width, height) // It writes nothing before the first prompt.
	}
	var (
		answer string
		done   = make(chan error, 1)
	)
	go func() {
		var err error
		if input.Secret {
			answer, err = editor.ReadPassword(prompt)
		} else {
			answer, err = editor.ReadLine()
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err = <-done:
	}
	switch answer = strings.TrimSpace(answer); {
	case err != nil || answer == "":
		return "", fmt.Errorf("%s got no value", input.Name)
	case len([]rune(answer)) >= maxTypedRunes:
		return "", fmt.Errorf("%s is too long to type; pass it with --input", input.Name)
	}
	return answer, nil
}

package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/sandbox/provider"
	"github.com/agentarea/pilotlight/sandbox/schema"
	"github.com/agentarea/pilotlight/sandbox/workspace"
)

var (
	// ErrNotOffered means that the installation has no such template, or that its provider cannot run it.
	ErrNotOffered = errors.New("no such template")
	// ErrChosen means that a task is bound to another choice, or to a template that has been removed.
	ErrChosen = errors.New("a task keeps its template and its internet access")
	// ErrUpgrading means that a manager is alive which would ignore the choice.
	ErrUpgrading = errors.New("a template cannot be chosen, nor the internet turned off, " +
		"while a manager of an earlier release is running; try again when the upgrade has finished")
)

// TemplateError is a failed claim for a task's own choice, which says nothing of the sandboxes of other tasks.
type TemplateError struct {
	Template string
	Cause    error
}

func (e *TemplateError) Error() string { return fmt.Sprintf("template %s: %v", e.Template, e.Cause) }

func (e *TemplateError) Unwrap() error { return e.Cause }

// Choice is what a request asks of its task's sandboxes. A field that is empty asks for nothing.
type Choice struct {
	Template   string `json:"template,omitempty"`
	NoInternet bool   `json:"no_internet,omitempty"`
}

// IsDefault reports whether a task that has chosen nothing gets the same.
func (c Choice) IsDefault() bool {
	return cmp.Or(c.Template, config.BaseTemplate) == config.BaseTemplate && !c.NoInternet
}

// Choose binds a task to a template, until the task is purged. Later calls must agree with the first.
// It returns the template as the task gets it: with NoInternet, that is Offline.
func (l *Leases) Choose(ctx context.Context, task workspace.Task, choice Choice) (config.Template, error) {
	wanted, err := l.Template(choice)
	if err != nil {
		return config.Template{}, err
	}
	if !choice.IsDefault() && !l.replica.Upgraded() {
		return config.Template{}, ErrUpgrading
	}
	// This takes the same lock as reserve, so a sandbox is either claimed with this choice or seen here.
	recorded, found, err := schema.OneInTurn(ctx, l.db, leasesTurn(task), pgx.RowToStructByPos[Choice], `
		WITH stored AS (
			INSERT INTO pilotlight.stored_tasks (workspace_id, task_id) VALUES ($1, $2)
			ON CONFLICT (workspace_id, task_id) DO UPDATE SET used_at = now()
		), first AS (
			INSERT INTO pilotlight.task_templates SELECT $1, $2, $3, $4
			WHERE $5 OR NOT EXISTS (SELECT FROM pilotlight.leases WHERE workspace_id = $1 AND task_id = $2)
			ON CONFLICT DO NOTHING RETURNING template, no_internet
		)
		SELECT * FROM first UNION ALL
		SELECT template, no_internet FROM pilotlight.task_templates WHERE workspace_id = $1 AND task_id = $2`,
		task.WorkspaceID, task.TaskID, wanted.Name, wanted.Offline, choice.IsDefault())
	if err != nil {
		return config.Template{}, err
	}
	if !found {
		return config.Template{}, fmt.Errorf("%w: this one already has a sandbox of the template %s; "+
			"let that go with DELETE /sandbox/task/{id}?force=true, which keeps the files, or use a new task",
			ErrChosen, config.BaseTemplate)
	}
	template, err := l.recordedTemplate(recorded)
	switch {
	case err != nil:
		return config.Template{}, err
	case choice.Template != "" && choice.Template != recorded.Template:
		return config.Template{}, fmt.Errorf("%w: this one has the template %s; use a new task for %s",
			ErrChosen, recorded.Template, choice.Template)
	case choice.NoInternet && !recorded.NoInternet:
		return config.Template{}, fmt.Errorf("%w: this one began without turning the internet off; use a new task",
			ErrChosen)
	}
	return template, nil
}

// Template returns what a new task would get for a choice. It records nothing.
func (l *Leases) Template(choice Choice) (config.Template, error) {
	templated, ok := l.provider.(provider.Templated)
	if !ok {
		if !choice.IsDefault() {
			return config.Template{}, fmt.Errorf("%w: this installation's provider runs only the template %s, "+
				"and cannot turn its internet off", ErrNotOffered, config.BaseTemplate)
		}
		return config.Template{Name: config.BaseTemplate}, nil
	}
	all := templated.Templates()
	template, found := all.Find(cmp.Or(choice.Template, config.BaseTemplate))
	if !found {
		return config.Template{}, fmt.Errorf("%w: %.60q is not one of %s",
			ErrNotOffered, choice.Template, strings.Join(all.Names(), ", "))
	}
	if choice.NoInternet {
		return template.WithoutInternet(), nil
	}
	return template, nil
}

func (l *Leases) recordedTemplate(recorded Choice) (config.Template, error) {
	template, err := l.Template(recorded)
	if err != nil {
		return template, fmt.Errorf("%w, and this one's is no longer offered (%s); "+
			"its files can still be read, so copy them to a new task", ErrChosen, err.Error())
	}
	return template, nil
}

// claimChosen asks the provider for a sandbox of the task's recorded choice.
func (l *Leases) claimChosen(ctx context.Context, id string, task workspace.Task, recorded Choice,
) (provider.Sandbox, error) {
	template, err := l.recordedTemplate(recorded)
	if err != nil {
		return provider.Sandbox{}, err
	}
	if recorded.IsDefault() {
		return l.provider.Claim(ctx, id, task)
	}
	sandbox, err := l.provider.(provider.Templated).ClaimFrom(ctx, template, id, task)
	if err != nil {
		return sandbox, &TemplateError{Template: template.Name, Cause: err}
	}
	return sandbox, nil
}

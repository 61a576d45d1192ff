-- +goose Up
-- What tasks have chosen for their sandboxes. A purge forgets it, with the stored task.
CREATE TABLE pilotlight.task_templates (
    workspace_id text NOT NULL,
    task_id      text NOT NULL,
    template     text NOT NULL,
    no_internet  boolean NOT NULL,
    PRIMARY KEY (workspace_id, task_id),
    FOREIGN KEY (workspace_id, task_id) REFERENCES pilotlight.stored_tasks ON DELETE CASCADE
);

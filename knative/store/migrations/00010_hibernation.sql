-- +goose Up
-- When the instance was told to give up its cluster objects. It is NULL again once it is to have them back.
ALTER TABLE pilotlight.instances ADD hibernated_at timestamptz;

-- These two keep the work of a wake, and of every sweep, apart from the number of hibernated instances.
CREATE INDEX instances_not_hibernated ON pilotlight.instances (workspace_id, id) WHERE hibernated_at IS NULL;
CREATE INDEX instance_status_holds_pod ON pilotlight.instance_status (id) WHERE status @> '{"holds_pod": true}';

-- When a call last reached each instance's server. It is apart from the status, so writing it notifies nobody.
CREATE TABLE pilotlight.instance_use (
    id      text PRIMARY KEY REFERENCES pilotlight.instances ON DELETE CASCADE,
    used_at timestamptz NOT NULL
);
INSERT INTO pilotlight.instance_use SELECT id, now() FROM pilotlight.instances;

-- A wake writes its reservation first, and counts the places afterwards. Until then it is not granted.
ALTER TABLE pilotlight.pod_reservations ADD granted boolean NOT NULL DEFAULT true;

-- How pods are shared, as the leading manager tells the gateways. It has one row at most.
CREATE TABLE pilotlight.pod_policy (
    one    boolean PRIMARY KEY DEFAULT true CHECK (one),
    policy jsonb NOT NULL
);

-- In usage, hibernation is sleep, and its end is a wake.
-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pilotlight.usage_state(status jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE
        WHEN status @> '{"holds_pod": true}' OR status->>'phase' IN ('running', 'waking') THEN 'awake'
        WHEN status->>'phase' IN ('sleeping', 'hibernated') THEN 'asleep'
        ELSE ''
    END
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE OR REPLACE FUNCTION pilotlight.note_status_usage() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    woke boolean := OLD.status->'generation' = NEW.status->'generation' AND (
        OLD.status->>'phase' = 'sleeping' AND NEW.status->>'phase' IN ('waking', 'running')
        OR OLD.status->>'phase' = 'hibernated' AND NEW.status @> '{"restoring": true}');
BEGIN
    PERFORM pilotlight.change_usage_state(workspace_id, id, pilotlight.usage_state(NEW.status), woke IS TRUE)
    FROM pilotlight.instances WHERE id = NEW.id;
    RETURN NULL;
END $$;
-- +goose StatementEnd

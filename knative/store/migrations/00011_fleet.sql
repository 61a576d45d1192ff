-- +goose Up
-- With these, no list, look-up or sweep reads more rows than it needs.
CREATE INDEX instances_oldest ON pilotlight.instances (created_at, id);
CREATE INDEX instances_workspace_oldest ON pilotlight.instances (workspace_id, created_at, id);
DROP INDEX pilotlight.instances_workspace;
CREATE INDEX instances_lower_id ON pilotlight.instances (lower(id));
CREATE INDEX instances_lower_name ON pilotlight.instances (lower(name));
CREATE INDEX instances_service_name ON pilotlight.instances (service_name);
CREATE INDEX instances_from_rows ON pilotlight.instances (id) WHERE row_digest <> '';
-- An older manager stops or deletes an instance, and leaves its mark.
CREATE INDEX instances_active ON pilotlight.instances (created_at, id)
    WHERE hibernated_at IS NULL OR stopped OR deleted;
CREATE INDEX instance_status_phase ON pilotlight.instance_status ((status->>'phase'));
-- The Python API's ids are in the order of their bytes, whatever the database's locale is.
CREATE INDEX rows_seen_in_order ON pilotlight.rows_seen (id COLLATE "C");
CREATE INDEX instance_events_received ON pilotlight.instance_events (received_at);
CREATE INDEX usage_instances_instance ON pilotlight.usage_instances (instance_id);
CREATE INDEX usage_instances_deleted ON pilotlight.usage_instances (deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX usage_calls_hour ON pilotlight.usage_calls (hour);
CREATE INDEX usage_callers_hour ON pilotlight.usage_callers (hour);
CREATE INDEX usage_time_until ON pilotlight.usage_time (until);

-- The sum is the number of hibernated instances. Connections write to different rows, so wakes do not queue at one.
CREATE TABLE pilotlight.hibernated_counts (
    shard     integer PRIMARY KEY,
    instances bigint NOT NULL
);

-- +goose StatementBegin
CREATE FUNCTION pilotlight.count_hibernated() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    change integer := (NEW.hibernated_at IS NOT NULL AND NOT NEW.stopped AND NOT NEW.deleted)::int
        - (OLD.hibernated_at IS NOT NULL AND NOT OLD.stopped AND NOT OLD.deleted)::int;
BEGIN
    IF change <> 0 THEN
        INSERT INTO pilotlight.hibernated_counts AS c VALUES (pg_backend_pid() % 64, change)
        ON CONFLICT (shard) DO UPDATE SET instances = c.instances + change;
    END IF;
    RETURN NULL;
END $$;
-- +goose StatementEnd

-- It runs at the commit. So its row is a transaction's last lock, and can be part of no deadlock.
CREATE CONSTRAINT TRIGGER count_hibernated
    AFTER INSERT OR DELETE OR UPDATE OF hibernated_at, stopped, deleted ON pilotlight.instances
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pilotlight.count_hibernated();

INSERT INTO pilotlight.hibernated_counts
SELECT 0, count(*) FROM pilotlight.instances WHERE hibernated_at IS NOT NULL AND NOT stopped AND NOT deleted;

-- +goose Up
-- The sandboxes that outlast a request. Purging the task deletes its row.
CREATE TABLE pilotlight.live_sandboxes (
    id             text PRIMARY KEY,
    workspace_id   text NOT NULL,
    template       text NOT NULL,
    no_internet    boolean NOT NULL,
    metadata       jsonb NOT NULL,
    -- Encrypted. Null if there are no variables.
    env            bytea,
    public         boolean NOT NULL,
    auto_pause     boolean NOT NULL,
    auto_resume    boolean NOT NULL,
    -- The timeout that it was created with.
    timeout        interval NOT NULL,
    -- The key that created it or last connected to it. Empty for any other caller.
    key_id         text NOT NULL,
    -- What makes a repeated create find this row, and a digest of what that asked for.
    request_key    text,
    request_digest text NOT NULL,
    -- The lease that it keeps from being idle. However that ends, the sandbox is left paused.
    lease          text UNIQUE REFERENCES pilotlight.leases ON DELETE SET NULL,
    -- That lease's sandbox, or the last one's.
    pod            jsonb NOT NULL,
    started_at     timestamptz NOT NULL DEFAULT now(),
    -- When it times out. Once it is killed: when its erasure is tried again.
    end_at         timestamptz NOT NULL,
    killed         boolean NOT NULL DEFAULT false,
    UNIQUE (workspace_id, request_key),
    FOREIGN KEY (workspace_id, id) REFERENCES pilotlight.stored_tasks ON DELETE CASCADE
);

CREATE INDEX live_sandboxes_listed ON pilotlight.live_sandboxes (workspace_id, started_at, id);
CREATE INDEX live_sandboxes_due ON pilotlight.live_sandboxes (end_at) WHERE lease IS NOT NULL OR killed;

CREATE TRIGGER changed AFTER UPDATE OR DELETE ON pilotlight.live_sandboxes
    FOR EACH ROW EXECUTE FUNCTION pilotlight.announce('live ', 'id');

-- A sandbox is paused as soon as its lease is on the way out, as in an eviction, and not only when that is saved.
-- +goose StatementBegin
CREATE FUNCTION pilotlight.pause_live_sandbox() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pilotlight.live_sandboxes SET lease = NULL WHERE lease = NEW.id;
    RETURN NULL;
END $$;
-- +goose StatementEnd

CREATE TRIGGER ending AFTER UPDATE OF release_reason ON pilotlight.leases
    FOR EACH ROW WHEN (NEW.release_reason <> '') EXECUTE FUNCTION pilotlight.pause_live_sandbox();

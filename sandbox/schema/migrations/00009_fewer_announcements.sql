-- +goose Up
-- An execution that is created with an owner waits for no dispatcher.
DROP TRIGGER queued ON pilotlight.executions;
CREATE TRIGGER queued AFTER INSERT ON pilotlight.executions
    FOR EACH ROW WHEN (NEW.owner IS NULL) EXECUTE FUNCTION pilotlight.announce('queue');

-- For those who need not hear of every status: an execution has ended, or is to be killed.
CREATE TRIGGER ending AFTER UPDATE ON pilotlight.executions
    FOR EACH ROW WHEN (OLD.revision <> NEW.revision AND (NEW.completed_at IS NOT NULL OR NEW.kill))
    EXECUTE FUNCTION pilotlight.announce('ending ', 'id');

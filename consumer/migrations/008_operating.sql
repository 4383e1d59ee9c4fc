-- What an operator is told, and what a confirmation rests on.

-- For an applied event, the later one that was applied first. For one that is stale or skipped, why: a word, and after
-- a colon any value. They share a column because a ninth would add eight bytes to every row.
ALTER TABLE hookonce.ledger RENAME overtaken_by TO reason;

-- The attempts that have failed, and will be repeated, since a call last succeeded: how many, since when, and why.
ALTER TABLE hookonce.destinations ADD failures int NOT NULL DEFAULT 0, ADD failing_since timestamptz, ADD failing_with text;

-- The transaction that last changed what an operator sees of the row. A time would not do: a transaction may
-- begin before a count is taken, and commit after it.
ALTER TABLE hookonce.held ADD changed_in xid8;
ALTER TABLE hookonce.held ALTER changed_in SET DEFAULT pg_current_xact_id();
ALTER TABLE hookonce.outbox ADD changed_in xid8;

CREATE FUNCTION hookonce.note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.changed_in := pg_current_xact_id();
    RETURN NEW;
END $$;
CREATE TRIGGER changed BEFORE UPDATE OF state, cause ON hookonce.held FOR EACH ROW
WHEN ((OLD.state, OLD.cause) IS DISTINCT FROM (NEW.state, NEW.cause)) EXECUTE FUNCTION hookonce.note_change();
CREATE TRIGGER changed BEFORE UPDATE OF dead, cause, replaying ON hookonce.outbox FOR EACH ROW
WHEN ((OLD.dead, OLD.cause) IS DISTINCT FROM (NEW.dead, NEW.cause) OR OLD.replaying AND NOT NEW.replaying)
EXECUTE FUNCTION hookonce.note_change();

-- The first few, in words.
ALTER TABLE hookonce.actions ADD causes text[] NOT NULL DEFAULT '{}';

-- Each held event or call that an action touched.
CREATE TABLE hookonce.action_entries (
    action   bigint NOT NULL,
    entry    bigint NOT NULL,
    handler  int NOT NULL,
    is_call  boolean NOT NULL,
    source   text COLLATE "C" NOT NULL,
    event_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (action, entry)
);
CREATE INDEX action_entries_event ON hookonce.action_entries (event_id);

-- Ties, events that changed no row, and running a handler again on purpose.

-- How far the entity's life had come, if its preset knows. See `ce_stage`.
ALTER TABLE hookonce.guards ADD stage smallint;

ALTER TABLE hookonce.ledger
    -- An event with other values, from which only their IDs set this one apart.
    ADD tied_with text,
    -- It was applied, and each of its statements changed no row. NULL otherwise, which takes no room.
    ADD no_rows boolean;
-- Likewise, of the event that spent the key.
ALTER TABLE hookonce.claims ADD no_rows boolean;
ALTER TABLE hookonce.counts ADD no_rows bigint NOT NULL DEFAULT 0;

CREATE OR REPLACE VIEW hookonce.totals AS
SELECT id, consumer, name, applied, duplicates, stale, skipped, ties, discarded, reconciled,
       coalesce(waiting, 0) AS waiting, coalesce(dead, 0) AS dead, no_rows
FROM hookonce.handlers
LEFT JOIN (
    SELECT handler AS id, count(*) FILTER (WHERE state = 'waiting') AS waiting, count(*) FILTER (WHERE state = 'dead') AS dead
    FROM hookonce.held GROUP BY handler) held USING (id),
LATERAL (
    SELECT coalesce(sum(applied), 0)::bigint AS applied, coalesce(sum(duplicates), 0)::bigint AS duplicates,
           coalesce(sum(stale), 0)::bigint AS stale, coalesce(sum(skipped), 0)::bigint AS skipped,
           coalesce(sum(ties), 0)::bigint AS ties, coalesce(sum(discarded), 0)::bigint AS discarded,
           coalesce(sum(reconciled), 0)::bigint AS reconciled, coalesce(sum(no_rows), 0)::bigint AS no_rows
    FROM hookonce.counts WHERE handler = id) counted;

-- A forced redo that has not ended. The same command goes on with it.
CREATE TABLE hookonce.redos (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    handler        int NOT NULL,
    -- A hash of its event IDs and its flags. Its window is no part of that, since an age such as 24h moves.
    selection      text NOT NULL,
    since          timestamptz,
    until          timestamptz,
    -- What was handled later has met the mended handler already.
    handled_before timestamptz NOT NULL,
    -- New keys for calls are made from it.
    token          uuid NOT NULL DEFAULT gen_random_uuid(),
    UNIQUE (handler, selection)
);

-- The events and the once keys that it has run for, written with their effects.
CREATE TABLE hookonce.redone (
    redo bigint NOT NULL,
    mark text COLLATE "C" NOT NULL,
    PRIMARY KEY (redo, mark)
);

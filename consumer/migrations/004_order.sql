-- Order while waiting, and events that are retried beside the live ones.

ALTER TABLE hookonce.held
    -- It timed out, or kept conflicting. It is retried on a connection of its own, and nothing waits behind it.
    ADD is_apart boolean NOT NULL DEFAULT false,
    -- A later event of its entity that was applied while this one waited.
    ADD overtaken_by text;
UPDATE hookonce.held SET is_apart = true, wakes_with = NULL
WHERE cause LIKE '%statement timeout%' OR cause LIKE '%the handler took over%';

ALTER TABLE hookonce.ledger ADD overtaken_by text;

-- A held event's ID is its place in the log's order.
DROP INDEX hookonce.held_due, hookonce.held_wakes;
CREATE INDEX held_due ON hookonce.held (due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX held_wakes ON hookonce.held (wakes_with, handler, state, id) WHERE wakes_with IS NOT NULL;
CREATE INDEX held_apart ON hookonce.held (due_at) WHERE is_apart;
-- So that a long line is marked once, and not for each event that passes it.
CREATE INDEX held_not_overtaken ON hookonce.held (wakes_with, handler, id)
    WHERE wakes_with IS NOT NULL AND overtaken_by IS NULL;

-- Why its dispatcher gets nowhere.
ALTER TABLE hookonce.destinations ADD trouble text;

-- Tasks: events that the team's own process applies, through the functions of the next migration.
-- The ledger says `applied` from the start, and a row here overrides that. So a worker's transaction locks nothing
-- that the engine may wait for, but for a once key.

CREATE TABLE hookonce.tasks (
    -- From the sequence of held events, so that both can be listed together. It is the task's place in its line.
    id           bigint PRIMARY KEY DEFAULT nextval('hookonce.held_id_seq'),
    handler      int NOT NULL,
    -- Claims; errors that count; errors that do not; and leases that ran out in a row.
    attempts     int NOT NULL DEFAULT 0,
    failures     int NOT NULL DEFAULT 0,
    setbacks     int NOT NULL DEFAULT 0,
    losses       int NOT NULL DEFAULT 0,
    -- queued, waiting or dead; or, until the next sweep, applied, stale, skipped or discarded. No index has it, so
    -- that completing writes to none.
    state        text NOT NULL DEFAULT 'queued',
    -- The tasks of one entity are a line. One that raised Wait stands `aside`, and a dead one nowhere.
    stands       text COLLATE "C" DEFAULT 'in line',
    -- NULL while it is leased, dead, or parked until another task of its line ends.
    due_at       timestamptz,
    lease        uuid,
    lease_length interval,
    -- NULL beside a lease: the attempt has ended, and is yet to be swept.
    leased_until timestamptz,
    -- The task of its line that was leased with it, and must be done first.
    follows      bigint,
    -- For one that stands aside: the later task before which it has just been tried, and the first that passed it.
    tried_for    bigint,
    overtaken_by text,
    -- As in `held`.
    replaying    boolean NOT NULL DEFAULT false,
    changed_in   xid8,
    held_at      timestamptz,
    gives_up_at  timestamptz,
    cause        text,
    error        text,
    traceback    text,
    queued_at    timestamptz NOT NULL DEFAULT now(),
    received_at  timestamptz NOT NULL,
    wait_for     interval NOT NULL,
    consumer     text COLLATE "C" NOT NULL,
    name         text COLLATE "C" NOT NULL,
    entity       text COLLATE "C",
    source       text COLLATE "C" NOT NULL,
    event_id     text COLLATE "C" NOT NULL,
    event_type   text NOT NULL,
    -- Its handler has apply = "latest".
    is_latest    boolean NOT NULL,
    once_key     text,
    once_scope   text,
    -- The default key of its first call.
    call_key     text NOT NULL,
    traceparent  text,
    -- A JSON object, and a line of an export. They stay text, since jsonb refuses some JSON.
    fields       text NOT NULL,
    event        text NOT NULL
) WITH (fillfactor = 60, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);
CREATE INDEX tasks_due ON hookonce.tasks (consumer, name, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX tasks_leased ON hookonce.tasks (consumer, entity) WHERE lease IS NOT NULL;
-- With `id + 0`, the planner cannot look for the first of a line by walking the primary key.
CREATE INDEX tasks_line ON hookonce.tasks (entity, consumer, stands, (id + 0)) WHERE stands IS NOT NULL AND entity IS NOT NULL;
CREATE INDEX tasks_parked ON hookonce.tasks (entity, consumer, (id + 0)) WHERE due_at IS NULL AND lease IS NULL AND stands IS NOT NULL;
CREATE INDEX tasks_failed ON hookonce.tasks (id) WHERE error IS NOT NULL;
CREATE INDEX tasks_event ON hookonce.tasks (event_id);

-- Each `task` that a consumer's config has named, and when a worker last asked for it.
CREATE TABLE hookonce.task_names (
    consumer text COLLATE "C" NOT NULL,
    name     text COLLATE "C" NOT NULL,
    asked_at timestamptz,
    PRIMARY KEY (consumer, name)
) WITH (fillfactor = 30);

-- The tasks that are in the table. The engine adds to it, and a sweep takes away.
ALTER TABLE hookonce.counts ADD queued bigint NOT NULL DEFAULT 0;

CREATE OR REPLACE VIEW hookonce.entries AS
SELECT id, handler, source, event_id, event_type, entity, state::text, cause, error, attempts, held_at,
       nullif(due_at, 'epoch') AS retry_at, NULL::int AS destination, NULL::text COLLATE "C" AS key
FROM hookonce.held
UNION ALL
SELECT outbox.id, handler, source, event_id, event_type, outbox.entity, CASE WHEN dead THEN 'dead' ELSE 'waiting' END,
       cause, error, outbox.attempts, first_error_at, due_at, outbox.destination, key
FROM hookonce.outbox JOIN hookonce.calls USING (id) WHERE error IS NOT NULL
UNION ALL
SELECT id, handler, source, event_id, event_type, entity, state, cause, error, attempts, held_at, nullif(due_at, 'epoch'), NULL, NULL
FROM hookonce.tasks WHERE error IS NOT NULL AND state IN ('waiting', 'dead');

CREATE OR REPLACE VIEW hookonce.totals AS
SELECT id, consumer, name, applied, duplicates, stale, skipped, ties, discarded, reconciled,
       coalesce(held.waiting, 0) + coalesce(failed.waiting, 0) AS waiting, coalesce(held.dead, 0) + coalesce(failed.dead, 0) AS dead,
       no_rows, queued - coalesce(failed.waiting + failed.dead, 0) AS queued
FROM hookonce.handlers
LEFT JOIN (
    SELECT handler AS id, count(*) FILTER (WHERE state = 'waiting') AS waiting, count(*) FILTER (WHERE state = 'dead') AS dead
    FROM hookonce.held GROUP BY handler) held USING (id)
LEFT JOIN (
    SELECT handler AS id, count(*) FILTER (WHERE state = 'waiting') AS waiting, count(*) FILTER (WHERE state = 'dead') AS dead
    FROM hookonce.tasks WHERE error IS NOT NULL GROUP BY handler) failed USING (id),
LATERAL (
    SELECT coalesce(sum(applied), 0)::bigint AS applied, coalesce(sum(duplicates), 0)::bigint AS duplicates,
           coalesce(sum(stale), 0)::bigint AS stale, coalesce(sum(skipped), 0)::bigint AS skipped,
           coalesce(sum(ties), 0)::bigint AS ties, coalesce(sum(discarded), 0)::bigint AS discarded,
           coalesce(sum(reconciled), 0)::bigint AS reconciled, coalesce(sum(no_rows), 0)::bigint AS no_rows,
           coalesce(sum(queued), 0)::bigint AS queued
    FROM hookonce.counts WHERE handler = id) counted;

-- A task with an earlier one in its line is parked, so that claims never look at it before its turn.
CREATE FUNCTION hookonce.queue_task(
    _handler text, _consumer text, _name text, _entity text, _source text, _event_id text, _event_type text, _received_at text,
    _wait_seconds text, _once_key text, _once_scope text, _call_key text, _traceparent text, _fields text, _event text, _is_latest text
) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    last_id bigint;
    is_parked boolean := false;
BEGIN
    -- This lock holds up no worker. It only keeps the last one from being swept before the sweep can see this one.
    SELECT id INTO last_id FROM hookonce.tasks WHERE entity = _entity AND consumer = _consumer AND stands = 'in line'
    ORDER BY id + 0 DESC LIMIT 1 FOR KEY SHARE;
    IF FOUND THEN
        is_parked := EXISTS (SELECT FROM hookonce.tasks WHERE id = last_id AND stands = 'in line');
    END IF;
    INSERT INTO hookonce.tasks (due_at, handler, consumer, name, entity, source, event_id, event_type, received_at, wait_for,
        once_key, once_scope, call_key, traceparent, fields, event, is_latest)
    VALUES (CASE WHEN NOT is_parked THEN now() END, _handler::int, _consumer, _name, _entity, _source, _event_id, _event_type,
        _received_at::timestamptz, _wait_seconds::float8 * interval '1s', _once_key, _once_scope, _call_key, _traceparent, _fields, _event,
        _is_latest::boolean);
END $$;

-- Claims, sweeps and operators take turns, until the transaction ends. Completing and failing need no turn.
CREATE FUNCTION hookonce.lock_tasks(_consumer text) RETURNS void LANGUAGE sql
RETURN pg_advisory_xact_lock(hashtext('hookonce.tasks'), hashtext(_consumer));

-- It runs under its caller's settings.
CREATE FUNCTION hookonce.is_undone(_id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM hookonce.tasks WHERE id = _id AND state NOT IN ('applied', 'skipped'));
END $$;

-- Keeps the books of the attempts that have ended, takes back the leases that have run out, and wakes the next of
-- each line. A task whose transaction is still open is locked, and so keeps its lease.
CREATE FUNCTION hookonce.sweep_tasks(_consumer text) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    -- The first may be a neighbour's fault. The other three were met while the task ran alone.
    LOSSES_MAX constant int := 4;
    LOST constant text := 'its worker ended or hung while the task ran';
    task record;
    unbegun bigint;
    ended bigint[] := '{}';
    entities text[] := '{}';
BEGIN
    PERFORM hookonce.lock_tasks(_consumer);
    FOR task IN
        SELECT id, handler, state, entity, source, event_id, once_key, overtaken_by, follows, leased_until, losses + 1 >= LOSSES_MAX AS is_fatal
        FROM hookonce.tasks WHERE consumer = _consumer AND lease IS NOT NULL AND (leased_until IS NULL OR leased_until <= clock_timestamp())
        FOR UPDATE SKIP LOCKED
    LOOP
        entities := entities || task.entity;
        IF task.state NOT IN ('applied', 'skipped') THEN
            -- The first follower that was given back, or cannot have begun. From it on, they are as if they had not been claimed.
            unbegun := CASE
                WHEN task.follows IS NOT NULL AND task.state = 'queued' AND (task.leased_until IS NULL OR hookonce.is_undone(task.follows)) THEN task.id
                ELSE (SELECT id FROM hookonce.tasks WHERE consumer = _consumer AND entity = task.entity AND lease IS NOT NULL AND follows = task.id LIMIT 1) END;
            UPDATE hookonce.tasks SET lease = NULL, leased_until = NULL, attempts = 0
            WHERE consumer = _consumer AND entity = task.entity AND lease IS NOT NULL AND id + 0 >= unbegun AND state = 'queued';
            CONTINUE WHEN unbegun = task.id;
        END IF;
        IF task.leased_until IS NOT NULL THEN
            UPDATE hookonce.tasks SET lease = NULL, leased_until = NULL, losses = losses + 1, replaying = false,
                state = CASE WHEN task.is_fatal THEN 'dead' ELSE 'waiting' END, stands = CASE WHEN NOT task.is_fatal THEN stands END,
                due_at = CASE WHEN NOT task.is_fatal THEN timestamptz 'epoch' END, held_at = coalesce(held_at, now()),
                cause = LOST, error = format('%s, %s; it runs alone after that', LOST, CASE losses WHEN 0 THEN 'once' ELSE losses + 1 || ' times in a row' END),
                traceback = NULL, changed_in = pg_current_xact_id()
            WHERE id = task.id;
        ELSIF task.state IN ('waiting', 'dead') THEN
            UPDATE hookonce.tasks SET lease = NULL WHERE id = task.id;
        ELSE
            ended := ended || task.id;
            IF task.state <> 'applied' OR task.overtaken_by IS NOT NULL THEN
                UPDATE hookonce.ledger SET outcome = task.state::hookonce.outcome, decided_at = now(),
                    reason = CASE task.state WHEN 'skipped' THEN 'once:' || task.once_key WHEN 'stale' THEN 'newer:' || task.overtaken_by
                        WHEN 'applied' THEN task.overtaken_by END
                WHERE (event_id, handler, source) = (task.event_id, task.handler, task.source);
            END IF;
        END IF;
    END LOOP;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- One statement for all of them, since beginning a statement costs more than a row.
    FOR task IN
        WITH gone AS (DELETE FROM hookonce.tasks WHERE id = ANY(ended) RETURNING id, handler, state, entity, event_id), counted AS (
            INSERT INTO hookonce.counts AS total (handler, shard, queued, applied, skipped, discarded, stale)
            SELECT handler, -2, -count(*), count(*) FILTER (WHERE state = 'applied'), count(*) FILTER (WHERE state = 'skipped'),
                   count(*) FILTER (WHERE state = 'discarded'), count(*) FILTER (WHERE state = 'stale')
            FROM gone GROUP BY handler
            ON CONFLICT (handler, shard) DO UPDATE SET queued = total.queued + excluded.queued, applied = total.applied + excluded.applied,
                skipped = total.skipped + excluded.skipped, discarded = total.discarded + excluded.discarded, stale = total.stale + excluded.stale)
        SELECT id, entity, event_id FROM gone WHERE state = 'applied' AND (
            SELECT true FROM hookonce.tasks WHERE entity = gone.entity AND consumer = _consumer AND stands = 'aside' ORDER BY id + 0 LIMIT 1)
    LOOP
        PERFORM hookonce.pass_waiting_tasks(_consumer, task.entity, task.id, task.event_id);
    END LOOP;
    UPDATE hookonce.tasks SET due_at = now() WHERE id = ANY(ARRAY(
        SELECT parked.id FROM (SELECT DISTINCT unnest(entities)) AS swept (line), LATERAL (
            SELECT id, entity FROM hookonce.tasks
            WHERE entity = line AND consumer = _consumer AND due_at IS NULL AND lease IS NULL AND stands IS NOT NULL ORDER BY id + 0 LIMIT 1) parked
        WHERE (SELECT true FROM hookonce.tasks WHERE consumer = _consumer AND entity = parked.entity AND lease IS NOT NULL LIMIT 1) IS NULL));
END $$;

-- A task was applied, which may be what those that stand aside wait for. The first is parked, and so woken next.
-- It runs under its caller's settings.
CREATE FUNCTION hookonce.pass_waiting_tasks(_consumer text, _entity text, _id bigint, _event_id text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    waiting bigint[] := ARRAY(
        SELECT id FROM hookonce.tasks WHERE entity = _entity AND consumer = _consumer AND stands = 'aside' ORDER BY id + 0 LIMIT 1000);
BEGIN
    UPDATE hookonce.tasks SET overtaken_by = _event_id WHERE id = ANY(waiting) AND id < _id AND overtaken_by IS NULL AND lease IS NULL;
    UPDATE hookonce.tasks SET due_at = NULL WHERE id = waiting[1] AND lease IS NULL;
END $$;

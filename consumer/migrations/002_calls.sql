-- Outbound calls. `calls` is to `outbox` what `ledger` is to `held`: it is kept for ever, and holds no payload.

-- A dispatcher locks its destination's row for each turn, which makes the limits hold over all processes.
CREATE TABLE hookonce.destinations (
    id        int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer  text NOT NULL,
    name      text NOT NULL,
    -- When the rate allows the next attempt.
    open_at   timestamptz NOT NULL DEFAULT now(),
    sent      bigint NOT NULL DEFAULT 0,
    discarded bigint NOT NULL DEFAULT 0,
    UNIQUE (consumer, name)
) WITH (fillfactor = 10);

-- When the database was last found to have lost commits. Calls for earlier events may have been sent.
ALTER TABLE hookonce.consumers ADD restored_at timestamptz;

CREATE TABLE hookonce.calls (
    -- From the sequence of held events, so that both can be listed together.
    id          bigint PRIMARY KEY DEFAULT nextval('hookonce.held_id_seq'),
    -- Of the method, the path and the body.
    digest      bigint NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    destination int NOT NULL,
    handler     int NOT NULL,
    attempts    int,
    -- The receiver's 2xx. A finished call without one was discarded.
    status      smallint,
    key         text COLLATE "C" NOT NULL,
    source      text COLLATE "C" NOT NULL,
    event_id    text COLLATE "C" NOT NULL,
    entity      text COLLATE "C",
    UNIQUE (key, destination)
) WITH (fillfactor = 80);
CREATE INDEX calls_event ON hookonce.calls (event_id);
CREATE INDEX calls_entity ON hookonce.calls (entity, destination, id) WHERE entity IS NOT NULL;

-- The calls that are not finished.
CREATE TABLE hookonce.outbox (
    id             bigint PRIMARY KEY,
    destination    int NOT NULL,
    attempts       int NOT NULL DEFAULT 0,
    -- For a call under way, the end of its lease. NULL for one that is dead, or behind another of its entity.
    due_at         timestamptz DEFAULT now(),
    lease          bigint,
    -- Set before an attempt that may arrive.
    key_expires_at timestamptz,
    -- Of its event, or when an operator forced it: no attempt that matters was made before.
    not_before     timestamptz NOT NULL,
    first_error_at timestamptz,
    -- Of the last reply. With a 2xx, only on_success is left to do.
    status         smallint,
    dead           boolean NOT NULL DEFAULT false,
    replaying      boolean NOT NULL DEFAULT false,
    on_failure_ran boolean NOT NULL DEFAULT false,
    entity         text COLLATE "C",
    event_type     text NOT NULL,
    cause          text,
    error          text,
    response       text,
    method         text NOT NULL,
    path           text NOT NULL,
    -- A JSON list of pairs. Those of the config are not among them: they may be secret.
    headers        text NOT NULL,
    body           text NOT NULL,
    -- A JSON object. NULL for a call that Rust code made.
    fields         text
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX outbox_due ON hookonce.outbox (destination, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_line ON hookonce.outbox (entity, destination, id) WHERE entity IS NOT NULL AND NOT dead;
CREATE INDEX outbox_leased ON hookonce.outbox (destination) WHERE lease IS NOT NULL;

CREATE FUNCTION hookonce.enqueue(
    _destination text, _handler text, _source text, _event_id text, _event_type text, _entity text, _received_at text,
    _key text, _digest text, _method text, _path text, _headers text, _body text, _fields text
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    known bigint;
BEGIN
    LOOP
        -- Looking first, since an insert would wait for a dispatcher that is finishing the call.
        SELECT digest INTO known FROM hookonce.calls WHERE key = _key AND destination = _destination::int;
        EXIT WHEN FOUND;
        WITH call AS (
            INSERT INTO hookonce.calls (digest, destination, handler, key, source, event_id, entity)
            VALUES (_digest::bigint, _destination::int, _handler::int, _key, _source, _event_id, _entity)
            ON CONFLICT (key, destination) DO NOTHING RETURNING id)
        INSERT INTO hookonce.outbox (id, destination, not_before, entity, event_type, method, path, headers, body, fields)
        SELECT id, _destination::int, _received_at::timestamptz, _entity, _event_type, _method, _path, _headers, _body, _fields
        FROM call;
        IF FOUND THEN RETURN; END IF;
    END LOOP;
    IF known <> _digest::bigint THEN
        RAISE USING ERRCODE = 'HK001', MESSAGE = 'an earlier call has this key with another path or body',
            DETAIL = format('The key is %s. Put in it all that makes calls differ, or add once_per.', _key);
    END IF;
END $$;

-- What `dlq` lists: held events, and calls that have failed.
CREATE VIEW hookonce.entries AS
SELECT id, handler, source, event_id, event_type, entity, state::text, cause, error, attempts, held_at,
       nullif(due_at, 'epoch') AS retry_at, NULL::int AS destination, NULL::text COLLATE "C" AS key
FROM hookonce.held
UNION ALL
SELECT outbox.id, handler, source, event_id, event_type, outbox.entity, CASE WHEN dead THEN 'dead' ELSE 'waiting' END,
       cause, error, outbox.attempts, first_error_at, due_at, outbox.destination, key
FROM hookonce.outbox JOIN hookonce.calls USING (id) WHERE error IS NOT NULL;

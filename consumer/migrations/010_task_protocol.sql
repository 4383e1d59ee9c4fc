-- Version 1 of the protocol that workers speak; docs/reference/task-protocol.md describes it. Each function takes one
-- JSON object as text, which every driver can pass. A role that may use the schema may call them.

CREATE FUNCTION hookonce.claim(request text) RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
    LOOKS_MAX constant int := 1000;
    asked jsonb := request;
    _consumer text := asked ->> 'consumer';
    names text[] := ARRAY(SELECT jsonb_array_elements_text(asked -> 'tasks'));
    room int := least(coalesce((asked -> 'count')::int, 1), LOOKS_MAX);
    room_behind int := least(coalesce((asked -> 'followers')::int, 0), LOOKS_MAX);
    is_idle boolean := coalesce((asked -> 'running')::int, 0) = 0;
    length interval := coalesce((asked -> 'lease_seconds')::float8, 30) * interval '1s';
    leased jsonb[] := '{}';
    looks int := 0;
    task record;
    -- Of one pass. They are leased in one statement, since beginning a statement costs more than a row.
    chosen bigint[];
    entities text[];
    -- Those of them that others may follow, and their entities. Then, by its place in `chosen`, what each one follows.
    leaders bigint[];
    lines text[];
    ahead bigint[];
    previous bigint;
    looks_before int;
    may_hide_more boolean;
    is_held_up boolean;
    newer text;
    lost text[];
BEGIN
    IF asked -> 'protocol' IS DISTINCT FROM '1' THEN
        RAISE 'this database speaks version 1 of the task protocol, and the worker %; upgrade hookonce first', coalesce(asked ->> 'protocol', 'names none');
    ELSIF length NOT BETWEEN interval '1s' AND interval '1 day' THEN
        RAISE 'a lease must last between a second and a day';
    ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE USING ERRCODE = 'HK012', MESSAGE = 'hookonce.claim needs a transaction that is READ COMMITTED';
    ELSIF NOT EXISTS (SELECT FROM hookonce.task_names WHERE consumer = _consumer) THEN
        RAISE 'no consumer "%" with a task has started in this database; check its name and the database, and start `hookonce run`', _consumer;
    END IF;
    -- A claim that a crash undoes is only a lost lease. A worker that freezes here must not keep the turn.
    PERFORM set_config('synchronous_commit', 'off', true), set_config('idle_in_transaction_session_timeout', '2s', true);
    PERFORM hookonce.sweep_tasks(_consumer);
    UPDATE hookonce.task_names SET asked_at = now()
    WHERE consumer = _consumer AND name = ANY(names) AND coalesce(asked_at < now() - interval '2s', true);

    WHILE room > 0 AND looks < LOOKS_MAX LOOP
        chosen := '{}';
        entities := '{}';
        leaders := '{}';
        lines := '{}';
        ahead := '{}';
        looks_before := looks;
        FOR task IN
            SELECT next.*,
                (SELECT true FROM hookonce.tasks WHERE consumer = _consumer AND entity = next.entity AND lease IS NOT NULL LIMIT 1) AS has_lease,
                ARRAY(SELECT id FROM hookonce.tasks WHERE entity = next.entity AND consumer = _consumer AND stands = 'in line' ORDER BY id + 0 LIMIT 2) AS first_ids,
                (SELECT id FROM hookonce.tasks WHERE entity = next.entity AND consumer = _consumer AND stands = 'aside' ORDER BY id + 0 LIMIT 1) AS waiting_id
            FROM (
                SELECT due.* FROM (SELECT DISTINCT unnest(names)) AS wanted (name), LATERAL (
                    SELECT id, entity, event_id, losses, due_at, handler, is_latest AND attempts > 0 AS may_be_stale FROM hookonce.tasks
                    WHERE consumer = _consumer AND name = wanted.name AND due_at <= (SELECT clock_timestamp()) AND lease IS NULL
                    ORDER BY due_at, id LIMIT room) due
                ORDER BY due_at, id LIMIT room) next
        LOOP
            looks := looks + 1;
            -- It was its entity's latest when it was queued. Since it failed, a newer event may have passed it.
            IF task.may_be_stale THEN
                SELECT event_id INTO newer FROM hookonce.guards WHERE (entity, handler) = (task.entity, task.handler) AND event_id <> task.event_id;
                IF FOUND THEN
                    UPDATE hookonce.tasks SET state = 'stale', overtaken_by = newer, lease = gen_random_uuid(), due_at = NULL WHERE id = task.id;
                    PERFORM hookonce.sweep_tasks(_consumer);
                    EXIT;
                END IF;
            END IF;
            -- One whose lease ran out runs alone. A busy worker gets nothing more, so that it becomes idle.
            IF task.losses > 0 AND NOT (is_idle AND leased = '{}' AND chosen = '{}') THEN
                room := 0;
                EXIT;
            END IF;
            is_held_up := coalesce(task.has_lease OR task.first_ids[1] < task.id OR task.entity = ANY(entities), false);
            IF NOT is_held_up AND task.waiting_id < task.id THEN
                -- The first of those that wait is tried right before this one, and holds it up only that long.
                UPDATE hookonce.tasks SET tried_for = nullif(task.id, tried_for), due_at = CASE WHEN tried_for = task.id THEN due_at ELSE 'epoch' END
                WHERE id = task.waiting_id RETURNING tried_for IS NOT NULL INTO is_held_up;
            END IF;
            IF is_held_up THEN
                UPDATE hookonce.tasks SET due_at = NULL WHERE id = task.id;
                CONTINUE;
            END IF;
            chosen := chosen || task.id;
            entities := entities || task.entity;
            IF task.first_ids[2] > task.id AND task.waiting_id IS NULL AND task.losses = 0 THEN
                leaders := leaders || task.id;
                lines := lines || task.entity;
            END IF;
            room := CASE WHEN task.losses > 0 THEN 0 ELSE room - 1 END;
            EXIT WHEN room = 0;
        END LOOP;
        -- Only a task that was passed over can have hidden another, or made one due.
        may_hide_more := looks > looks_before + cardinality(chosen);
        IF leaders <> '{}' AND room_behind > 0 THEN
            FOR task IN
                SELECT leader, behind.* FROM unnest(leaders, lines) AS led (leader, line), LATERAL (
                    SELECT id, attempts = 0 AND name = ANY(names) AS may_follow FROM hookonce.tasks
                    WHERE entity = line AND consumer = _consumer AND stands = 'in line' AND id + 0 >= leader
                    ORDER BY id + 0 LIMIT 2 + (room_behind - 1) / cardinality(leaders)) behind
            LOOP
                IF task.id = task.leader THEN
                    previous := task.id;
                ELSIF task.may_follow AND previous IS NOT NULL THEN
                    chosen := chosen || task.id;
                    ahead[cardinality(chosen)] := previous;
                    previous := task.id;
                    room_behind := room_behind - 1;
                    EXIT WHEN room_behind = 0;
                ELSE
                    previous := NULL;
                END IF;
            END LOOP;
        END IF;
        IF chosen <> '{}' THEN
            WITH taken AS (
                UPDATE hookonce.tasks SET lease = gen_random_uuid(), lease_length = length, leased_until = clock_timestamp() + length, due_at = NULL,
                    attempts = attempts + 1, follows = ahead[array_position(chosen, id)]
                WHERE id = ANY(chosen) RETURNING id, lease, name, event_id, losses, follows)
            SELECT leased || array_agg(
                jsonb_build_object('id', id::text, 'lease', lease, 'name', name, 'event_id', event_id, 'alone', losses > 0, 'follows', follows::text)
                ORDER BY array_position(chosen, id)) INTO leased FROM taken;
        END IF;
        EXIT WHEN NOT may_hide_more;
    END LOOP;
    IF jsonb_array_length(asked -> 'overdue') > 0 THEN
        lost := ARRAY(
            SELECT held ->> 'lease' FROM jsonb_array_elements(asked -> 'overdue') held
            WHERE (SELECT lease::text FROM hookonce.tasks WHERE id = (held ->> 'id')::bigint) IS DISTINCT FROM held ->> 'lease');
    END IF;
    RETURN jsonb_build_object('tasks', leased, 'more', looks >= LOOKS_MAX, 'lost', coalesce(lost, '{}'));
END $$;

-- It writes only the task's own row and its once key, so any isolation level will do.
CREATE FUNCTION hookonce.complete(request text) RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    asked jsonb := request;
    _id bigint := asked ->> 'id';
    task record;
BEGIN
    -- As text, so that the planner cannot prefer the index of leases.
    UPDATE hookonce.tasks SET state = 'applied', leased_until = NULL
    WHERE id = _id AND coalesce(lease::text = asked ->> 'lease', false) AND leased_until IS NOT NULL
    RETURNING consumer, once_key, once_scope, lease_length, attempts, follows, traceparent, fields, event INTO task;
    IF NOT FOUND THEN
        RAISE USING ERRCODE = 'HK010', MESSAGE = 'the lease on this task was lost';
    ELSIF task.follows IS NOT NULL AND hookonce.is_undone(task.follows) THEN
        RAISE USING ERRCODE = 'HK010', MESSAGE = 'the task that this one follows is not done';
    END IF;
    PERFORM set_config('idle_in_transaction_session_timeout', (extract(epoch FROM task.lease_length) * 1000)::int::text, true);
    IF task.once_key IS NOT NULL THEN
        INSERT INTO hookonce.claims (key, scope, consumer) VALUES (task.once_key, task.once_scope, task.consumer) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            UPDATE hookonce.tasks SET state = 'skipped' WHERE id = _id;
            RETURN NULL;
        END IF;
    END IF;
    PERFORM set_config('hookonce.task', _id::text, true), set_config('hookonce.must_finish', coalesce(asked ->> 'guard', ''), true);
    RETURN format('{"attempt":%s,"traceparent":%s,"fields":%s,"event":%s}',
        task.attempts, coalesce(to_json(task.traceparent), 'null'), task.fields, task.event);
END $$;

CREATE FUNCTION hookonce.refuse_early_commit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('hookonce.must_finish', true) = 'true' THEN
        RAISE USING ERRCODE = 'HK011', MESSAGE = 'the task ran COMMIT or SET CONSTRAINTS ALL IMMEDIATE; leave the commit to the worker';
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER early_commit AFTER UPDATE OF state ON hookonce.tasks DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.state = 'applied') EXECUTE FUNCTION hookonce.refuse_early_commit();

-- Percent-encodes each character that does not fit `_kept`.
CREATE FUNCTION hookonce.escaped(_text text, _kept text) RETURNS text LANGUAGE sql STABLE RETURN (
    SELECT coalesce(string_agg(CASE WHEN letter COLLATE "C" ~ _kept THEN letter
        ELSE regexp_replace(upper(encode(convert_to(letter, 'UTF8'), 'hex')), '..', '%\&', 'g') END, '' ORDER BY place), '')
    FROM unnest(string_to_array(_text, NULL)) WITH ORDINALITY AS letters (letter, place));

-- The rules are those for a call from Rust, in `decide/outgoing.rs`.
CREATE FUNCTION hookonce.add_call(task hookonce.tasks, wanted jsonb, number int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    destination int := (SELECT id FROM hookonce.destinations WHERE consumer = task.consumer AND name = wanted ->> 'to');
    method text := coalesce(wanted ->> 'method', 'POST');
    segments text[] := ARRAY(SELECT jsonb_array_elements_text(wanted -> 'path'));
    path text := (
        SELECT coalesce(string_agg('/' || hookonce.escaped(segment, '[-A-Za-z0-9._~]'), '' ORDER BY place), '')
        FROM unnest(segments) WITH ORDINALITY AS listed (segment, place));
    body text := coalesce(wanted ->> 'body', '{}');
    tenant text := substring(left(task.event, 200) FROM '^[{]"specversion":"1.0","tenant":"([^"]+)"');
    given text := hookonce.escaped(wanted ->> 'key', '[!#$&-~]');
    key text := CASE
        WHEN NOT starts_with(given, tenant || ':') AND wanted ->> 'key' IS NOT NULL THEN tenant || ':' || given
        WHEN wanted ->> 'key' IS NOT NULL THEN given
        WHEN number = 0 THEN task.call_key
        ELSE left(encode(sha256(convert_to(task.call_key || number, 'UTF8')), 'hex'), 32)::uuid::text END;
    headers jsonb := (
        SELECT jsonb_agg(jsonb_build_array(lower(name), hookonce.escaped(value, '[ !#$&-~]')))
        FROM jsonb_each_text(jsonb_build_object('content-type', 'application/json', 'traceparent', task.traceparent) || coalesce(wanted -> 'headers', '{}'))
            AS listed (name, value) WHERE value IS NOT NULL);
    digest bytea := sha256(convert_to(method, 'UTF8') || '\x00'::bytea || convert_to(path, 'UTF8') || '\x00'::bytea || convert_to(body, 'UTF8') || '\x00'::bytea);
    mistake text := CASE
        WHEN destination IS NULL THEN format('the consumer has no destination "%s"', wanted ->> 'to')
        WHEN method NOT IN ('POST', 'PUT', 'PATCH', 'DELETE') THEN 'a call''s method is POST, PUT, PATCH or DELETE'
        WHEN segments && ARRAY['', '.', '..'] OR array_position(segments, NULL) > 0 THEN 'a part of the call''s path is empty, "." or ".."'
        WHEN length(path) > 8000 THEN 'the call''s path is over 8000 bytes'
        WHEN length(key) NOT BETWEEN 1 AND 255 THEN 'the call''s key is empty or over 255 bytes' END;
BEGIN
    IF mistake IS NOT NULL THEN
        RAISE USING ERRCODE = 'HK013', MESSAGE = mistake;
    END IF;
    PERFORM hookonce.enqueue(destination::text, task.handler::text, CASE WHEN tenant IS NULL THEN split_part(task.source, '/', 1) ELSE task.source END,
        task.event_id, task.event_type, task.entity,
        to_json(task.received_at) #>> '{}', key, ('x' || left(encode(digest, 'hex'), 16))::bit(64)::bigint::text, method, path, headers::text, body, NULL, NULL);
END $$;

CREATE FUNCTION hookonce.finish(request text) RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    asked jsonb := request;
    _id bigint := asked ->> 'id';
BEGIN
    IF current_setting('hookonce.task', true) IS DISTINCT FROM _id::text THEN
        RAISE USING ERRCODE = 'HK011', MESSAGE = 'the task ended its transaction by itself, and what it wrote after that may have been committed; raise an error to roll back';
    END IF;
    FOR number IN 0 .. coalesce(jsonb_array_length(asked -> 'calls'), 0) - 1 LOOP
        PERFORM hookonce.add_call(tasks, asked -> 'calls' -> number, number) FROM hookonce.tasks WHERE id = _id;
    END LOOP;
    PERFORM set_config('hookonce.must_finish', '', true);
    RETURN NULL;
END $$;

CREATE FUNCTION hookonce.fail(request text) RETURNS text LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    FAILURES_MAX constant int := 5;
    asked jsonb := request;
    _id bigint := asked ->> 'id';
    code text := coalesce(asked ->> 'sqlstate', '');
    kind text := CASE
        WHEN asked ->> 'kind' IN ('dead', 'wait', 'unbegun') THEN asked ->> 'kind'
        WHEN code IN ('HK001', 'HK011', 'HK013') THEN 'dead'
        WHEN left(code, 2) IN ('08', '40', '53') OR code IN ('57P01', '57P02', '57P03', '25006', '25P03', '55P03') THEN 'setback'
        ELSE 'failure' END;
    type text := left(coalesce(asked ->> 'type', 'an error'), 100);
    task record;
    pause interval;
    too_long text := '';
    new_state text;
    new_cause text;
BEGIN
    SELECT name, state, follows, failures, setbacks, leased_until, coalesce(held_at, now()) AS held_at, coalesce(gives_up_at, now() + wait_for) AS gives_up_at INTO task
    FROM hookonce.tasks WHERE id = _id AND coalesce(lease::text = asked ->> 'lease', false) AND leased_until IS NOT NULL FOR NO KEY UPDATE;
    -- A connection that outlasted the lease was probably ended for that, so the sweep is to count it as lost.
    IF NOT FOUND OR kind = 'setback' AND (code = '25P03' OR left(code, 2) = '08') AND task.leased_until <= now() THEN
        RETURN 'lost';
    ELSIF task.follows IS NOT NULL AND (kind = 'unbegun' OR code = 'HK010') THEN
        UPDATE hookonce.tasks SET leased_until = NULL WHERE id = _id;
        RETURN task.state;
    ELSIF kind = 'unbegun' THEN
        RAISE 'only a task that follows another can be given back';
    END IF;
    pause := CASE kind
        WHEN 'failure' THEN CASE WHEN task.failures + 1 < FAILURES_MAX THEN interval '1s' * 2 ^ task.failures END
        WHEN 'setback' THEN interval '10ms' * 2 ^ least(task.setbacks, 9) * random()
        WHEN 'wait' THEN least(greatest((now() - task.held_at) / 4, interval '1s'), interval '5min', task.gives_up_at - now()) END;
    IF kind IN ('setback', 'wait') AND now() >= task.gives_up_at THEN
        pause := NULL;
        too_long := 'waited longer than its wait_for: ';
    END IF;
    new_state := CASE WHEN pause IS NULL THEN 'dead' ELSE 'waiting' END;
    new_cause := format('%sthe task %s raised %s%s', too_long, task.name, type, ' (' || nullif(left(code, 5), '') || ')');
    UPDATE hookonce.tasks SET state = new_state, leased_until = NULL, due_at = now() + pause, losses = 0, replaying = false,
        stands = CASE WHEN pause IS NULL THEN NULL WHEN kind = 'wait' THEN 'aside' ELSE 'in line' END,
        failures = failures + (kind = 'failure')::int, setbacks = setbacks + (kind = 'setback')::int,
        held_at = task.held_at, gives_up_at = task.gives_up_at, cause = new_cause,
        error = left(format('%s%s: %s', too_long, type, asked ->> 'message'), 2000), traceback = right(asked ->> 'traceback', 16000),
        changed_in = CASE WHEN (state, cause) = (new_state, new_cause) AND NOT replaying THEN changed_in ELSE pg_current_xact_id() END
    WHERE id = _id;
    RETURN new_state;
END $$;

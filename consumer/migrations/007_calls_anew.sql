-- Calls that are written anew: by `dlq replay` from their event, and by a forced redo.

-- As a line of an export. NULL for a call that Rust code or version 1 made.
ALTER TABLE hookonce.outbox ADD event text;
-- The latest call that a forced redo has made in its place, under a new key.
ALTER TABLE hookonce.calls ADD replaced_by bigint;

-- In a forced redo, the setting hookonce.redo is `keep`, or the token for new keys.
-- The function without _event stays for the processes that run while this is deployed.
CREATE FUNCTION hookonce.enqueue(
    _destination text, _handler text, _source text, _event_id text, _event_type text, _entity text, _received_at text,
    _key text, _digest text, _method text, _path text, _headers text, _body text, _fields text, _event text
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    redo text := nullif(current_setting('hookonce.redo', true), '');
    original hookonce.calls;
    earlier record;
    known bigint;
BEGIN
    IF redo IS NOT NULL THEN
        PERFORM FROM hookonce.destinations WHERE consumer = (SELECT consumer FROM hookonce.handlers WHERE id = _handler::int)
        ORDER BY id FOR UPDATE;
        SELECT * INTO original FROM hookonce.calls WHERE key = _key AND destination = _destination::int;
        -- A mended key or destination does not make it another call. Only Rust code can make several for one event.
        SELECT id, key, calls.destination, outbox.id IS NULL AS is_finished, dead, calls.status IS NOT NULL OR key_expires_at IS NOT NULL AS may_have_arrived
        INTO earlier FROM hookonce.calls LEFT JOIN hookonce.outbox USING (id)
        WHERE id = coalesce(original.replaced_by, original.id, (
            SELECT max(id) FROM hookonce.calls WHERE (event_id, handler, source) = (_event_id, _handler::int, _source) AND _fields IS NOT NULL));
        IF NOT FOUND THEN
            NULL;
        ELSIF redo <> 'keep' THEN
            _key := left(encode(sha256(convert_to(redo || _key, 'UTF8')), 'hex'), 32)::uuid;
            IF earlier.key <> _key AND (earlier.dead OR NOT earlier.is_finished AND NOT earlier.may_have_arrived) THEN
                -- It is discarded, and those in line behind it are woken.
                WITH gone AS (DELETE FROM hookonce.outbox WHERE id = earlier.id RETURNING attempts)
                UPDATE hookonce.calls SET finished_at = now(), attempts = gone.attempts FROM gone WHERE id = earlier.id;
                UPDATE hookonce.destinations SET discarded = discarded + 1 WHERE id = earlier.destination;
                UPDATE hookonce.outbox SET due_at = now() WHERE due_at IS NULL AND id = (
                    SELECT min(id) FROM hookonce.outbox
                    WHERE (entity, destination) = ((SELECT entity FROM hookonce.calls WHERE id = earlier.id), earlier.destination) AND NOT dead);
            END IF;
        ELSIF earlier.may_have_arrived THEN
            RETURN;
        ELSIF earlier.destination = _destination::int THEN
            -- It never arrived, so it is written anew in its place.
            UPDATE hookonce.calls SET digest = _digest::bigint, finished_at = NULL, key = CASE WHEN original.id IS NULL THEN _key ELSE key END
            WHERE id = earlier.id;
            UPDATE hookonce.destinations SET discarded = discarded - 1 WHERE id = earlier.destination AND earlier.is_finished;
            INSERT INTO hookonce.outbox (id, destination, not_before, entity, event_type, method, path, headers, body, fields, event)
            SELECT id, destination, now(), entity, _event_type, _method, _path, _headers, _body, _fields, _event FROM hookonce.calls WHERE id = earlier.id
            ON CONFLICT (id) DO UPDATE SET (dead, due_at, method, path, headers, body, fields, event) =
                (false, now(), _method, _path, _headers, _body, _fields, _event);
            RETURN;
        END IF;
        _received_at := now();
    END IF;
    LOOP
        -- Looking first, since an insert would wait for a dispatcher that is finishing the call.
        SELECT coalesce((SELECT digest FROM hookonce.calls WHERE id = own.replaced_by), digest) INTO known
        FROM hookonce.calls own WHERE key = _key AND destination = _destination::int;
        EXIT WHEN FOUND;
        WITH call AS (
            INSERT INTO hookonce.calls (digest, destination, handler, key, source, event_id, entity)
            VALUES (_digest::bigint, _destination::int, _handler::int, _key, _source, _event_id, _entity)
            ON CONFLICT (key, destination) DO NOTHING RETURNING id)
        INSERT INTO hookonce.outbox (id, destination, not_before, entity, event_type, method, path, headers, body, fields, event)
        SELECT id, _destination::int, _received_at::timestamptz, _entity, _event_type, _method, _path, _headers, _body, _fields, _event
        FROM call RETURNING id INTO known;
        IF FOUND THEN
            IF original.id IS NOT NULL THEN UPDATE hookonce.calls SET replaced_by = known WHERE id = original.id; END IF;
            RETURN;
        END IF;
    END LOOP;
    IF known <> _digest::bigint THEN
        RAISE USING ERRCODE = 'HK001', MESSAGE = 'an earlier call has this key with another path or body',
            DETAIL = format('The key is %s. Put in it all that makes calls differ, or add once_per.', _key);
    END IF;
END $$;

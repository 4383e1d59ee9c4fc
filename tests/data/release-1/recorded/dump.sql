
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA hookonce;

CREATE TYPE hookonce.outcome AS ENUM (
    'applied',
    'stale',
    'skipped',
    'waiting',
    'dead',
    'discarded'
);

CREATE FUNCTION hookonce.enqueue(_destination text, _handler text, _source text, _event_id text, _event_type text, _entity text, _received_at text, _key text, _digest text, _method text, _path text, _headers text, _body text, _fields text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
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

CREATE FUNCTION hookonce.run_38281f6e8d8210df56d525f9(hk_ops integer[], hk_args text[], hk_job_starts integer[], OUT hk_stopped_at integer, OUT hk_seen text[], OUT hk_sqlstate text, OUT hk_message text, OUT hk_detail text, OUT hk_constraint text) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
        DECLARE hk_used int := 0; hk_step int := 1; hk_count bigint; hk_row record; hk_text text;
        BEGIN
FOR hk_index IN 1 .. cardinality(hk_ops) LOOP hk_step := hk_index;
CASE hk_ops[hk_index]
WHEN 1 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT coalesce(extract(epoch FROM "changed_at")::text, '') INTO hk_text FROM subscriptions WHERE "id" = hk_1; hk_seen := array_append(hk_seen, hk_text);
END; hk_used := hk_used + 1;
WHEN 2 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT coalesce(extract(epoch FROM "changed_at")::text, '') INTO hk_text FROM subscriptions WHERE "id" = hk_1 FOR NO KEY UPDATE; hk_used := hk_used + 1;
                IF hk_text IS DISTINCT FROM hk_args[hk_used + 1] THEN hk_seen := ARRAY[hk_text]; hk_stopped_at := hk_step; RETURN; END IF;
END; hk_used := hk_used + 1;
WHEN 3 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; hk_4 timestamp with time zone := hk_args[hk_used + 4]::timestamp with time zone; BEGIN
INSERT INTO subscriptions ("id", "status", "plan", "changed_at") SELECT hk_1, hk_2, hk_3, hk_4;
END; hk_used := hk_used + 4;
WHEN 4 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; hk_4 timestamp with time zone := hk_args[hk_used + 4]::timestamp with time zone; BEGIN
UPDATE subscriptions SET "status" = hk_2, "plan" = hk_3, "changed_at" = hk_4 WHERE "id" = hk_1;
END; hk_used := hk_used + 4;
WHEN 5 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; hk_4 timestamp with time zone := hk_args[hk_used + 4]::timestamp with time zone; BEGIN
UPDATE subscriptions SET "status" = hk_2, "plan" = hk_3, "changed_at" = hk_4 WHERE "id" = hk_1; IF NOT FOUND THEN INSERT INTO subscriptions ("id", "status", "plan", "changed_at") SELECT hk_1, hk_2, hk_3, hk_4; END IF;
END; hk_used := hk_used + 4;
WHEN 6 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
DELETE FROM subscriptions WHERE "id" = hk_1;
END; hk_used := hk_used + 1;
WHEN 7 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 bigint := hk_args[hk_used + 2]::bigint; BEGIN
INSERT INTO points VALUES (hk_1, hk_2);
END; hk_used := hk_used + 2;
WHEN 8 THEN PERFORM hookonce.enqueue(hk_args[hk_used + 1], hk_args[hk_used + 2], hk_args[hk_used + 3], hk_args[hk_used + 4], hk_args[hk_used + 5], hk_args[hk_used + 6], hk_args[hk_used + 7], hk_args[hk_used + 8], hk_args[hk_used + 9], hk_args[hk_used + 10], hk_args[hk_used + 11], hk_args[hk_used + 12], hk_args[hk_used + 13], hk_args[hk_used + 14]); hk_used := hk_used + 14;
WHEN 9 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
INSERT INTO sent VALUES (hk_1);
END; hk_used := hk_used + 1;
END CASE; END LOOP;
END $$;

CREATE FUNCTION hookonce.run_cabb7bed4eb75bc4806240f7(hk_ops integer[], hk_args text[], hk_job_starts integer[], OUT hk_stopped_at integer, OUT hk_seen text[], OUT hk_sqlstate text, OUT hk_message text, OUT hk_detail text, OUT hk_constraint text) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
        DECLARE hk_used int := 0; hk_step int := 1; hk_count bigint; hk_row record; hk_text text;
        BEGIN
FOR hk_index IN 1 .. cardinality(hk_ops) LOOP hk_step := hk_index;
CASE hk_ops[hk_index]
WHEN 1 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT coalesce("status"::text, 'none') INTO hk_text FROM orders WHERE "id" = hk_1; hk_seen := array_append(hk_seen, hk_text);
END; hk_used := hk_used + 1;
WHEN 2 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT coalesce("status"::text, 'none') INTO hk_text FROM orders WHERE "id" = hk_1 FOR NO KEY UPDATE; hk_used := hk_used + 1;
                IF hk_text IS DISTINCT FROM hk_args[hk_used + 1] THEN hk_seen := ARRAY[hk_text]; hk_stopped_at := hk_step; RETURN; END IF;
END; hk_used := hk_used + 1;
WHEN 3 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; BEGIN
INSERT INTO orders ("id", "status") SELECT hk_1, hk_2;
END; hk_used := hk_used + 2;
WHEN 4 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; BEGIN
UPDATE orders SET "status" = coalesce(hk_2, "status") WHERE "id" = hk_1;
END; hk_used := hk_used + 2;
WHEN 5 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; BEGIN
UPDATE orders SET "status" = coalesce(hk_2, "status") WHERE "id" = hk_1; IF NOT FOUND THEN INSERT INTO orders ("id", "status") SELECT hk_1, hk_2; END IF;
END; hk_used := hk_used + 2;
WHEN 6 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
DELETE FROM orders WHERE "id" = hk_1;
END; hk_used := hk_used + 1;
WHEN 7 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
IF EXISTS (SELECT 1 WHERE hk_1 = 'ord_imported') THEN hk_stopped_at := hk_step; RETURN; END IF;
END; hk_used := hk_used + 1;
WHEN 8 THEN DECLARE hk_1 integer := hk_args[hk_used + 1]::integer; hk_2 text := hk_args[hk_used + 2]::text; BEGIN
UPDATE stock SET on_hand = on_hand - hk_1 WHERE sku = hk_2;
IF NOT FOUND THEN RAISE USING ERRCODE = 'HK001', MESSAGE = E'statement 1 (UPDATE stock SET …) changed no row'; END IF;
END; hk_used := hk_used + 2;
WHEN 9 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT '' INTO hk_text FROM customers WHERE "id" = hk_1; hk_seen := array_append(hk_seen, hk_text);
END; hk_used := hk_used + 1;
WHEN 10 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT '' INTO hk_text FROM customers WHERE "id" = hk_1 FOR NO KEY UPDATE; hk_used := hk_used + 1;
                IF hk_text IS DISTINCT FROM hk_args[hk_used + 1] THEN hk_seen := ARRAY[hk_text]; hk_stopped_at := hk_step; RETURN; END IF;
END; hk_used := hk_used + 1;
WHEN 11 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; BEGIN
INSERT INTO customers ("id", "city", "region") SELECT hk_1, hk_2, hk_3;
END; hk_used := hk_used + 3;
WHEN 12 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; BEGIN
UPDATE customers SET "city" = hk_2, "region" = hk_3 WHERE "id" = hk_1;
END; hk_used := hk_used + 3;
WHEN 13 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; BEGIN
UPDATE customers SET "city" = hk_2, "region" = hk_3 WHERE "id" = hk_1; IF NOT FOUND THEN INSERT INTO customers ("id", "city", "region") SELECT hk_1, hk_2, hk_3; END IF;
END; hk_used := hk_used + 3;
WHEN 14 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
DELETE FROM customers WHERE "id" = hk_1;
END; hk_used := hk_used + 1;
WHEN 15 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 numeric := hk_args[hk_used + 2]::numeric; BEGIN
INSERT INTO prices VALUES (hk_1, hk_2);
END; hk_used := hk_used + 2;
WHEN 16 THEN PERFORM hookonce.enqueue(hk_args[hk_used + 1], hk_args[hk_used + 2], hk_args[hk_used + 3], hk_args[hk_used + 4], hk_args[hk_used + 5], hk_args[hk_used + 6], hk_args[hk_used + 7], hk_args[hk_used + 8], hk_args[hk_used + 9], hk_args[hk_used + 10], hk_args[hk_used + 11], hk_args[hk_used + 12], hk_args[hk_used + 13], hk_args[hk_used + 14]); hk_used := hk_used + 14;
WHEN 17 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
INSERT INTO sent VALUES (hk_1);
END; hk_used := hk_used + 1;
WHEN 18 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 integer := hk_args[hk_used + 2]::integer; BEGIN
INSERT INTO refused VALUES (hk_1, hk_2);
END; hk_used := hk_used + 2;
WHEN 19 THEN PERFORM hookonce.enqueue(hk_args[hk_used + 1], hk_args[hk_used + 2], hk_args[hk_used + 3], hk_args[hk_used + 4], hk_args[hk_used + 5], hk_args[hk_used + 6], hk_args[hk_used + 7], hk_args[hk_used + 8], hk_args[hk_used + 9], hk_args[hk_used + 10], hk_args[hk_used + 11], hk_args[hk_used + 12], hk_args[hk_used + 13], hk_args[hk_used + 14]); hk_used := hk_used + 14;
WHEN 20 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
INSERT INTO sent VALUES (hk_1);
END; hk_used := hk_used + 1;
WHEN 21 THEN PERFORM hookonce.enqueue(hk_args[hk_used + 1], hk_args[hk_used + 2], hk_args[hk_used + 3], hk_args[hk_used + 4], hk_args[hk_used + 5], hk_args[hk_used + 6], hk_args[hk_used + 7], hk_args[hk_used + 8], hk_args[hk_used + 9], hk_args[hk_used + 10], hk_args[hk_used + 11], hk_args[hk_used + 12], hk_args[hk_used + 13], hk_args[hk_used + 14]); hk_used := hk_used + 14;
WHEN 22 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
INSERT INTO sent VALUES (hk_1);
END; hk_used := hk_used + 1;
END CASE; END LOOP;
END $$;

CREATE FUNCTION hookonce.try_38281f6e8d8210df56d525f9(hk_ops integer[], hk_args text[], hk_job_starts integer[], OUT hk_stopped_at integer, OUT hk_seen text[], OUT hk_sqlstate text, OUT hk_message text, OUT hk_detail text, OUT hk_constraint text) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
        DECLARE hk_used int := 0; hk_step int := 1; hk_count bigint; hk_row record; hk_text text;
        BEGIN
FOR hk_index IN 1 .. cardinality(hk_ops) LOOP hk_step := hk_index;
CASE hk_ops[hk_index]
WHEN 1 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT coalesce(extract(epoch FROM "changed_at")::text, '') INTO hk_text FROM subscriptions WHERE "id" = hk_1; hk_seen := array_append(hk_seen, hk_text);
END; hk_used := hk_used + 1;
WHEN 2 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT coalesce(extract(epoch FROM "changed_at")::text, '') INTO hk_text FROM subscriptions WHERE "id" = hk_1 FOR NO KEY UPDATE; hk_used := hk_used + 1;
                IF hk_text IS DISTINCT FROM hk_args[hk_used + 1] THEN hk_seen := ARRAY[hk_text]; hk_stopped_at := hk_step; RETURN; END IF;
END; hk_used := hk_used + 1;
WHEN 3 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; hk_4 timestamp with time zone := hk_args[hk_used + 4]::timestamp with time zone; BEGIN
INSERT INTO subscriptions ("id", "status", "plan", "changed_at") SELECT hk_1, hk_2, hk_3, hk_4;
END; hk_used := hk_used + 4;
WHEN 4 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; hk_4 timestamp with time zone := hk_args[hk_used + 4]::timestamp with time zone; BEGIN
UPDATE subscriptions SET "status" = hk_2, "plan" = hk_3, "changed_at" = hk_4 WHERE "id" = hk_1;
END; hk_used := hk_used + 4;
WHEN 5 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; hk_4 timestamp with time zone := hk_args[hk_used + 4]::timestamp with time zone; BEGIN
UPDATE subscriptions SET "status" = hk_2, "plan" = hk_3, "changed_at" = hk_4 WHERE "id" = hk_1; IF NOT FOUND THEN INSERT INTO subscriptions ("id", "status", "plan", "changed_at") SELECT hk_1, hk_2, hk_3, hk_4; END IF;
END; hk_used := hk_used + 4;
WHEN 6 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
DELETE FROM subscriptions WHERE "id" = hk_1;
END; hk_used := hk_used + 1;
WHEN 7 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 bigint := hk_args[hk_used + 2]::bigint; BEGIN
INSERT INTO points VALUES (hk_1, hk_2);
END; hk_used := hk_used + 2;
WHEN 8 THEN PERFORM hookonce.enqueue(hk_args[hk_used + 1], hk_args[hk_used + 2], hk_args[hk_used + 3], hk_args[hk_used + 4], hk_args[hk_used + 5], hk_args[hk_used + 6], hk_args[hk_used + 7], hk_args[hk_used + 8], hk_args[hk_used + 9], hk_args[hk_used + 10], hk_args[hk_used + 11], hk_args[hk_used + 12], hk_args[hk_used + 13], hk_args[hk_used + 14]); hk_used := hk_used + 14;
WHEN 9 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
INSERT INTO sent VALUES (hk_1);
END; hk_used := hk_used + 1;
END CASE; END LOOP;
EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    GET STACKED DIAGNOSTICS hk_sqlstate = RETURNED_SQLSTATE, hk_message = MESSAGE_TEXT,
        hk_detail = PG_EXCEPTION_DETAIL, hk_constraint = CONSTRAINT_NAME;
    hk_stopped_at := hk_step;
    IF left(hk_sqlstate, 2) = '40' THEN RAISE; END IF;
    SELECT * INTO hk_row FROM hookonce.run_38281f6e8d8210df56d525f9(hk_ops[1 : hk_job_starts[hk_step] - 1], hk_args, NULL);
    IF hk_row.hk_stopped_at IS NOT NULL THEN
        RAISE EXCEPTION 'a row changed while the batch was repeated' USING ERRCODE = '40001';
    END IF;
END $$;

CREATE FUNCTION hookonce.try_cabb7bed4eb75bc4806240f7(hk_ops integer[], hk_args text[], hk_job_starts integer[], OUT hk_stopped_at integer, OUT hk_seen text[], OUT hk_sqlstate text, OUT hk_message text, OUT hk_detail text, OUT hk_constraint text) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
        DECLARE hk_used int := 0; hk_step int := 1; hk_count bigint; hk_row record; hk_text text;
        BEGIN
FOR hk_index IN 1 .. cardinality(hk_ops) LOOP hk_step := hk_index;
CASE hk_ops[hk_index]
WHEN 1 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT coalesce("status"::text, 'none') INTO hk_text FROM orders WHERE "id" = hk_1; hk_seen := array_append(hk_seen, hk_text);
END; hk_used := hk_used + 1;
WHEN 2 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT coalesce("status"::text, 'none') INTO hk_text FROM orders WHERE "id" = hk_1 FOR NO KEY UPDATE; hk_used := hk_used + 1;
                IF hk_text IS DISTINCT FROM hk_args[hk_used + 1] THEN hk_seen := ARRAY[hk_text]; hk_stopped_at := hk_step; RETURN; END IF;
END; hk_used := hk_used + 1;
WHEN 3 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; BEGIN
INSERT INTO orders ("id", "status") SELECT hk_1, hk_2;
END; hk_used := hk_used + 2;
WHEN 4 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; BEGIN
UPDATE orders SET "status" = coalesce(hk_2, "status") WHERE "id" = hk_1;
END; hk_used := hk_used + 2;
WHEN 5 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; BEGIN
UPDATE orders SET "status" = coalesce(hk_2, "status") WHERE "id" = hk_1; IF NOT FOUND THEN INSERT INTO orders ("id", "status") SELECT hk_1, hk_2; END IF;
END; hk_used := hk_used + 2;
WHEN 6 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
DELETE FROM orders WHERE "id" = hk_1;
END; hk_used := hk_used + 1;
WHEN 7 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
IF EXISTS (SELECT 1 WHERE hk_1 = 'ord_imported') THEN hk_stopped_at := hk_step; RETURN; END IF;
END; hk_used := hk_used + 1;
WHEN 8 THEN DECLARE hk_1 integer := hk_args[hk_used + 1]::integer; hk_2 text := hk_args[hk_used + 2]::text; BEGIN
UPDATE stock SET on_hand = on_hand - hk_1 WHERE sku = hk_2;
IF NOT FOUND THEN RAISE USING ERRCODE = 'HK001', MESSAGE = E'statement 1 (UPDATE stock SET …) changed no row'; END IF;
END; hk_used := hk_used + 2;
WHEN 9 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT '' INTO hk_text FROM customers WHERE "id" = hk_1; hk_seen := array_append(hk_seen, hk_text);
END; hk_used := hk_used + 1;
WHEN 10 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
SELECT '' INTO hk_text FROM customers WHERE "id" = hk_1 FOR NO KEY UPDATE; hk_used := hk_used + 1;
                IF hk_text IS DISTINCT FROM hk_args[hk_used + 1] THEN hk_seen := ARRAY[hk_text]; hk_stopped_at := hk_step; RETURN; END IF;
END; hk_used := hk_used + 1;
WHEN 11 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; BEGIN
INSERT INTO customers ("id", "city", "region") SELECT hk_1, hk_2, hk_3;
END; hk_used := hk_used + 3;
WHEN 12 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; BEGIN
UPDATE customers SET "city" = hk_2, "region" = hk_3 WHERE "id" = hk_1;
END; hk_used := hk_used + 3;
WHEN 13 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 text := hk_args[hk_used + 2]::text; hk_3 text := hk_args[hk_used + 3]::text; BEGIN
UPDATE customers SET "city" = hk_2, "region" = hk_3 WHERE "id" = hk_1; IF NOT FOUND THEN INSERT INTO customers ("id", "city", "region") SELECT hk_1, hk_2, hk_3; END IF;
END; hk_used := hk_used + 3;
WHEN 14 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
DELETE FROM customers WHERE "id" = hk_1;
END; hk_used := hk_used + 1;
WHEN 15 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 numeric := hk_args[hk_used + 2]::numeric; BEGIN
INSERT INTO prices VALUES (hk_1, hk_2);
END; hk_used := hk_used + 2;
WHEN 16 THEN PERFORM hookonce.enqueue(hk_args[hk_used + 1], hk_args[hk_used + 2], hk_args[hk_used + 3], hk_args[hk_used + 4], hk_args[hk_used + 5], hk_args[hk_used + 6], hk_args[hk_used + 7], hk_args[hk_used + 8], hk_args[hk_used + 9], hk_args[hk_used + 10], hk_args[hk_used + 11], hk_args[hk_used + 12], hk_args[hk_used + 13], hk_args[hk_used + 14]); hk_used := hk_used + 14;
WHEN 17 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
INSERT INTO sent VALUES (hk_1);
END; hk_used := hk_used + 1;
WHEN 18 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; hk_2 integer := hk_args[hk_used + 2]::integer; BEGIN
INSERT INTO refused VALUES (hk_1, hk_2);
END; hk_used := hk_used + 2;
WHEN 19 THEN PERFORM hookonce.enqueue(hk_args[hk_used + 1], hk_args[hk_used + 2], hk_args[hk_used + 3], hk_args[hk_used + 4], hk_args[hk_used + 5], hk_args[hk_used + 6], hk_args[hk_used + 7], hk_args[hk_used + 8], hk_args[hk_used + 9], hk_args[hk_used + 10], hk_args[hk_used + 11], hk_args[hk_used + 12], hk_args[hk_used + 13], hk_args[hk_used + 14]); hk_used := hk_used + 14;
WHEN 20 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
INSERT INTO sent VALUES (hk_1);
END; hk_used := hk_used + 1;
WHEN 21 THEN PERFORM hookonce.enqueue(hk_args[hk_used + 1], hk_args[hk_used + 2], hk_args[hk_used + 3], hk_args[hk_used + 4], hk_args[hk_used + 5], hk_args[hk_used + 6], hk_args[hk_used + 7], hk_args[hk_used + 8], hk_args[hk_used + 9], hk_args[hk_used + 10], hk_args[hk_used + 11], hk_args[hk_used + 12], hk_args[hk_used + 13], hk_args[hk_used + 14]); hk_used := hk_used + 14;
WHEN 22 THEN DECLARE hk_1 text := hk_args[hk_used + 1]::text; BEGIN
INSERT INTO sent VALUES (hk_1);
END; hk_used := hk_used + 1;
END CASE; END LOOP;
EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    GET STACKED DIAGNOSTICS hk_sqlstate = RETURNED_SQLSTATE, hk_message = MESSAGE_TEXT,
        hk_detail = PG_EXCEPTION_DETAIL, hk_constraint = CONSTRAINT_NAME;
    hk_stopped_at := hk_step;
    IF left(hk_sqlstate, 2) = '40' THEN RAISE; END IF;
    SELECT * INTO hk_row FROM hookonce.run_cabb7bed4eb75bc4806240f7(hk_ops[1 : hk_job_starts[hk_step] - 1], hk_args, NULL);
    IF hk_row.hk_stopped_at IS NOT NULL THEN
        RAISE EXCEPTION 'a row changed while the batch was repeated' USING ERRCODE = '40001';
    END IF;
END $$;

CREATE FUNCTION public.shout(words text) RETURNS text
    LANGUAGE plpgsql
    AS $_$
BEGIN
    -- Inside the quotes; so it counts.
    RETURN upper($1) || $$; it's $1 -- kept$$;
END $_$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE hookonce.actions (
    id bigint NOT NULL,
    consumer text NOT NULL,
    done_at timestamp with time zone DEFAULT now() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    selection text NOT NULL,
    count bigint NOT NULL,
    event_ids text[] NOT NULL
);

ALTER TABLE hookonce.actions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hookonce.actions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE hookonce.asks (
    consumer text NOT NULL,
    source text NOT NULL,
    asked_at timestamp with time zone NOT NULL
);

CREATE TABLE hookonce.held (
    id bigint NOT NULL,
    handler integer NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    event_type text NOT NULL,
    entity text COLLATE pg_catalog."C",
    state hookonce.outcome NOT NULL,
    cause text NOT NULL,
    error text NOT NULL,
    wakes_with text COLLATE pg_catalog."C",
    attempts integer DEFAULT 1 NOT NULL,
    held_at timestamp with time zone DEFAULT now() NOT NULL,
    due_at timestamp with time zone,
    replaying boolean DEFAULT false NOT NULL,
    received_at timestamp with time zone NOT NULL,
    key bytea,
    header_names bytea[] NOT NULL,
    header_values bytea[] NOT NULL,
    body bytea NOT NULL,
    CONSTRAINT held_is_waiting_or_dead CHECK ((state = ANY (ARRAY['waiting'::hookonce.outcome, 'dead'::hookonce.outcome]))),
    CONSTRAINT waiting_is_due CHECK (((state = 'dead'::hookonce.outcome) OR (due_at IS NOT NULL)))
);

ALTER TABLE hookonce.held ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hookonce.held_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE hookonce.calls (
    id bigint DEFAULT nextval('hookonce.held_id_seq'::regclass) NOT NULL,
    digest bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    finished_at timestamp with time zone,
    destination integer NOT NULL,
    handler integer NOT NULL,
    attempts integer,
    status smallint,
    key text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL COLLATE pg_catalog."C",
    entity text COLLATE pg_catalog."C"
)
WITH (fillfactor='80');

CREATE TABLE hookonce.claims (
    key text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE hookonce.consumers (
    name text NOT NULL,
    generation bigint NOT NULL,
    fingerprint text NOT NULL,
    handlers integer[] NOT NULL,
    trouble text,
    trouble_at timestamp with time zone,
    seen_at timestamp with time zone DEFAULT now() NOT NULL,
    restored_at timestamp with time zone
);

CREATE TABLE hookonce.counts (
    handler integer NOT NULL,
    shard integer NOT NULL,
    applied bigint DEFAULT 0 NOT NULL,
    stale bigint DEFAULT 0 NOT NULL,
    skipped bigint DEFAULT 0 NOT NULL,
    duplicates bigint DEFAULT 0 NOT NULL,
    ties bigint DEFAULT 0 NOT NULL,
    reconciled bigint DEFAULT 0 NOT NULL,
    discarded bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='30');

CREATE TABLE hookonce.handlers (
    id integer NOT NULL,
    consumer text NOT NULL,
    name text NOT NULL,
    names text[] NOT NULL,
    of_claims text,
    of_guards text
);

CREATE VIEW hookonce.current_handlers AS
 SELECT handlers.id,
    handlers.consumer,
    handlers.name
   FROM (hookonce.handlers
     LEFT JOIN hookonce.consumers ON ((consumers.name = handlers.consumer)))
  WHERE ((handlers.name = '(unreadable)'::text) OR COALESCE((handlers.id = ANY (consumers.handlers)), true));

CREATE TABLE hookonce.cursors (
    source text NOT NULL,
    stream text NOT NULL,
    since timestamp with time zone NOT NULL,
    until timestamp with time zone NOT NULL,
    every double precision NOT NULL,
    tried_at timestamp with time zone,
    polled_at timestamp with time zone,
    failures integer DEFAULT 0 NOT NULL,
    error text
);

CREATE TABLE hookonce.destinations (
    id integer NOT NULL,
    consumer text NOT NULL,
    name text NOT NULL,
    open_at timestamp with time zone DEFAULT now() NOT NULL,
    sent bigint DEFAULT 0 NOT NULL,
    discarded bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='10');

ALTER TABLE hookonce.destinations ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hookonce.destinations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE hookonce.outbox (
    id bigint NOT NULL,
    destination integer NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    due_at timestamp with time zone DEFAULT now(),
    lease bigint,
    key_expires_at timestamp with time zone,
    not_before timestamp with time zone NOT NULL,
    first_error_at timestamp with time zone,
    status smallint,
    dead boolean DEFAULT false NOT NULL,
    replaying boolean DEFAULT false NOT NULL,
    on_failure_ran boolean DEFAULT false NOT NULL,
    entity text COLLATE pg_catalog."C",
    event_type text NOT NULL,
    cause text,
    error text,
    response text,
    method text NOT NULL,
    path text NOT NULL,
    headers text NOT NULL,
    body text NOT NULL,
    fields text
)
WITH (autovacuum_vacuum_scale_factor='0.02');

CREATE VIEW hookonce.entries AS
 SELECT held.id,
    held.handler,
    held.source,
    held.event_id,
    held.event_type,
    held.entity,
    (held.state)::text AS state,
    held.cause,
    held.error,
    held.attempts,
    held.held_at,
    NULLIF(held.due_at, '1970-01-01 00:00:00+00'::timestamp with time zone) AS retry_at,
    NULL::integer AS destination,
    (NULL::text COLLATE "C") AS key
   FROM hookonce.held
UNION ALL
 SELECT outbox.id,
    calls.handler,
    calls.source,
    calls.event_id,
    outbox.event_type,
    outbox.entity,
        CASE
            WHEN outbox.dead THEN 'dead'::text
            ELSE 'waiting'::text
        END AS state,
    outbox.cause,
    outbox.error,
    outbox.attempts,
    outbox.first_error_at AS held_at,
    outbox.due_at AS retry_at,
    outbox.destination,
    calls.key
   FROM (hookonce.outbox
     JOIN hookonce.calls USING (id))
  WHERE (outbox.error IS NOT NULL);

CREATE TABLE hookonce.gaps (
    consumer text NOT NULL,
    source text NOT NULL,
    partition integer NOT NULL,
    first_offset bigint,
    records bigint,
    noticed_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE hookonce.guards (
    digest bigint,
    handler integer NOT NULL,
    rank smallint,
    entity text NOT NULL COLLATE pg_catalog."C",
    version numeric,
    tie text,
    sequence numeric,
    event_id text
)
WITH (fillfactor='70');

ALTER TABLE hookonce.handlers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hookonce.handlers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE hookonce.hint_positions (
    source text NOT NULL,
    partition integer NOT NULL,
    topic_id text NOT NULL,
    next_offset bigint NOT NULL
);

CREATE TABLE hookonce.hints (
    id bigint NOT NULL,
    consumer text NOT NULL,
    line text NOT NULL
);

ALTER TABLE hookonce.hints ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hookonce.hints_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE hookonce.ledger (
    decided_at timestamp with time zone DEFAULT now() NOT NULL,
    handler integer NOT NULL,
    outcome hookonce.outcome DEFAULT 'applied'::hookonce.outcome NOT NULL,
    event_id text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE hookonce.log (
    source text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    latest_at timestamp with time zone NOT NULL,
    key bytea,
    headers bytea NOT NULL,
    body bytea NOT NULL
);

CREATE TABLE hookonce.log_lease (
    is_only boolean DEFAULT true NOT NULL,
    holder bigint NOT NULL,
    renewed_at timestamp with time zone NOT NULL,
    CONSTRAINT log_lease_is_only_check CHECK (is_only)
)
WITH (fillfactor='10');

CREATE TABLE hookonce.log_offsets (
    consumer text NOT NULL,
    source text NOT NULL,
    next_offset bigint NOT NULL,
    origin bigint NOT NULL
)
WITH (fillfactor='10');

CREATE TABLE hookonce.log_sources (
    source text NOT NULL COLLATE pg_catalog."C",
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    retention interval NOT NULL,
    next_offset bigint DEFAULT 0 NOT NULL,
    latest_at timestamp with time zone DEFAULT '1970-01-01 00:00:00+00'::timestamp with time zone NOT NULL,
    moved_from bigint
)
WITH (fillfactor='10');

CREATE TABLE hookonce.migrations (
    role text NOT NULL,
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE hookonce.positions (
    consumer text NOT NULL,
    source text NOT NULL,
    partition integer NOT NULL,
    topic_id text NOT NULL,
    next_offset bigint NOT NULL,
    fingerprint bigint,
    origin bigint NOT NULL
)
WITH (fillfactor='30');

CREATE TABLE hookonce.reconcilers (
    source text NOT NULL,
    holder bigint NOT NULL,
    is_once boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

CREATE TABLE hookonce.team_migrations (
    consumer text NOT NULL,
    name text NOT NULL,
    checksum text NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE VIEW hookonce.totals AS
 SELECT handlers.id,
    handlers.consumer,
    handlers.name,
    counted.applied,
    counted.duplicates,
    counted.stale,
    counted.skipped,
    counted.ties,
    counted.discarded,
    counted.reconciled,
    COALESCE(held.waiting, (0)::bigint) AS waiting,
    COALESCE(held.dead, (0)::bigint) AS dead
   FROM (hookonce.handlers
     LEFT JOIN ( SELECT held_1.handler AS id,
            count(*) FILTER (WHERE (held_1.state = 'waiting'::hookonce.outcome)) AS waiting,
            count(*) FILTER (WHERE (held_1.state = 'dead'::hookonce.outcome)) AS dead
           FROM hookonce.held held_1
          GROUP BY held_1.handler) held USING (id)),
    LATERAL ( SELECT (COALESCE(sum(counts.applied), (0)::numeric))::bigint AS applied,
            (COALESCE(sum(counts.duplicates), (0)::numeric))::bigint AS duplicates,
            (COALESCE(sum(counts.stale), (0)::numeric))::bigint AS stale,
            (COALESCE(sum(counts.skipped), (0)::numeric))::bigint AS skipped,
            (COALESCE(sum(counts.ties), (0)::numeric))::bigint AS ties,
            (COALESCE(sum(counts.discarded), (0)::numeric))::bigint AS discarded,
            (COALESCE(sum(counts.reconciled), (0)::numeric))::bigint AS reconciled
           FROM hookonce.counts
          WHERE (counts.handler = handlers.id)) counted;

CREATE TABLE public.customers (
    id text NOT NULL,
    city text,
    region text
);

CREATE TABLE public."odd; ""name""" (
    said text
);

CREATE TABLE public.orders (
    id text NOT NULL,
    status text
);

CREATE TABLE public.points (
    charge text,
    amount bigint
);

CREATE TABLE public.prices (
    event text,
    price numeric
);

CREATE TABLE public.refused (
    parcel text,
    status integer
);

CREATE TABLE public.sent (
    what text
);

CREATE TABLE public.stock (
    sku text NOT NULL,
    on_hand integer NOT NULL
);

CREATE TABLE public.subscriptions (
    id text NOT NULL,
    status text,
    plan text,
    changed_at timestamp with time zone
);

INSERT INTO hookonce.actions OVERRIDING SYSTEM VALUE VALUES (1, 'warehouse', '2026-12-29 17:46:03.641205+00', 'ada', 'discard', 'paid_discarded packed_discarded', 2, '{paid_discarded,packed_discarded}');
INSERT INTO hookonce.actions OVERRIDING SYSTEM VALUE VALUES (2, 'warehouse', '2026-12-29 17:46:03.994736+00', 'ada', 'replay', 'paid_unknown_sku', 1, '{paid_unknown_sku}');

INSERT INTO hookonce.asks VALUES ('billing', 'stripe', '2026-12-29 17:45:46.181962+00');

INSERT INTO hookonce.calls VALUES (6, -1558272556932365769, '2026-12-29 17:45:57.556762+00', '2026-12-29 17:45:57.685373+00', 1, 5, 1, 200, 'e9408988-400b-8d75-8742-d4d821907e81', 'shop', 'packed_sent', 'ord_sent');
INSERT INTO hookonce.calls VALUES (7, 2263923456272239284, '2026-12-29 17:45:57.811036+00', NULL, 1, 5, NULL, NULL, '8c9c3c14-74e4-8137-8a83-fdfb04aad908', 'shop', 'packed_refused', 'ord_refused');
INSERT INTO hookonce.calls VALUES (9, 8671250516993304257, '2026-12-29 17:45:58.290088+00', NULL, 1, 5, NULL, NULL, '0d560e99-6592-84e8-8fe0-ea57871ea70a', 'shop', 'packed_postponed', 'ord_postponed');
INSERT INTO hookonce.calls VALUES (10, 5341655638550101619, '2026-12-29 17:45:58.376745+00', '2026-12-29 17:45:58.80547+00', 1, 6, 1, 200, 'label-first', 'shop', 'printed_1', NULL);
INSERT INTO hookonce.calls VALUES (11, 2179057891000021617, '2026-12-29 17:45:58.644552+00', '2026-12-29 17:45:58.834355+00', 1, 7, 1, 200, 'pickup-monday', 'shop', 'booked_1', NULL);
INSERT INTO hookonce.calls VALUES (12, 1569565866375043507, '2026-12-29 17:45:59.682267+00', '2026-12-29 17:45:59.938585+00', 2, 11, 1, 200, 'e6062592-e771-8a7a-8927-2ec14aa25401', 'stripe', 'evt_paid', 'ch_1');
INSERT INTO hookonce.calls VALUES (13, -3295864137594878397, '2026-12-29 17:46:00.029952+00', '2026-12-29 17:46:00.182409+00', 2, 11, 1, 200, '2e91ec1b-42f8-8a01-8fa7-57496328ca48', 'stripe', 'evt_connected', 'ch_connected');
INSERT INTO hookonce.calls VALUES (8, -1210288723052309514, '2026-12-29 17:45:58.00123+00', '2026-12-29 17:46:03.641205+00', 1, 5, 1, NULL, '46bb7368-7064-8d62-8d9f-40c7e9d01ec1', 'shop', 'packed_discarded', 'ord_discarded');
INSERT INTO hookonce.calls VALUES (14, 4279113538196536552, '2026-12-29 17:46:05.174499+00', NULL, 1, 5, NULL, NULL, 'c20fd56f-2896-8bb5-86e5-3e8262254be2', 'shop', 'packed_busy', 'ord_busy');
INSERT INTO hookonce.calls VALUES (15, -6824335531897975612, '2026-12-29 17:46:05.394183+00', NULL, 1, 5, NULL, NULL, '53451e42-d634-801c-8123-20fcf65a6018', 'shop', 'packed_slow', 'ord_slow');
INSERT INTO hookonce.calls VALUES (16, -322064204278454752, '2026-12-29 17:46:05.624425+00', NULL, 1, 5, NULL, NULL, 'f71a39e4-5c06-809c-8aef-f9dae48ce4e3', 'shop', 'packed_queued', 'ord_slow');

INSERT INTO hookonce.claims VALUES ('ch_1', 'receipt', 'billing');
INSERT INTO hookonce.claims VALUES ('ch_1', 'rewards', 'billing');
INSERT INTO hookonce.claims VALUES ('ch_connected', 'receipt', 'billing');
INSERT INTO hookonce.claims VALUES ('ch_connected', 'rewards', 'billing');

INSERT INTO hookonce.consumers VALUES ('warehouse', 1, '12948d665cddf4638535f7fd5daf94654498d6d4b634055bdd42edba5e1f906f', '{1,2,3,4,5,6,7}', NULL, '2026-12-29 17:45:54.65271+00', '2026-12-29 17:46:04.626719+00', NULL);
INSERT INTO hookonce.consumers VALUES ('billing', 1, '494b167369e7d057a452b07b14a8ceae6aa694f47b24b51e2ef073dce2e9a2fd', '{9,10,11}', NULL, NULL, '2026-12-29 17:46:06.730705+00', NULL);

INSERT INTO hookonce.counts VALUES (4, 28, 1, 1, 0, 0, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (8, 28, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (2, 28, 2, 0, 1, 1, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (5, 28, 7, 0, 0, 0, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (9, 27, 8, 1, 0, 0, 2, 1, 0);
INSERT INTO hookonce.counts VALUES (3, 28, 0, 0, 0, 0, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (1, 28, 8, 0, 0, 1, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (6, 28, 1, 0, 0, 0, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (7, 28, 1, 0, 0, 0, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (10, 27, 2, 0, 1, 0, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (11, 27, 2, 0, 1, 0, 0, 0, 0);
INSERT INTO hookonce.counts VALUES (2, -1, 0, 0, 0, 0, 0, 0, 1);

INSERT INTO hookonce.cursors VALUES ('stripe', 'events', '2026-12-29 17:45:45.859997+00', '2026-12-29 17:45:45.877183+00', 3155760000, '2026-12-29 17:45:45.877183+00', '2026-12-29 17:45:45.877183+00', 0, NULL);

INSERT INTO hookonce.destinations OVERRIDING SYSTEM VALUE VALUES (2, 'billing', 'mailer', '2026-12-29 17:45:45.859849+00', 2, 0);
INSERT INTO hookonce.destinations OVERRIDING SYSTEM VALUE VALUES (1, 'warehouse', 'carrier', '2026-12-29 17:45:45.858086+00', 3, 1);

INSERT INTO hookonce.gaps VALUES ('warehouse', 'shop', 0, 0, 1, '2026-12-29 17:45:54.606364+00');

INSERT INTO hookonce.guards VALUES (-6185666625728879541, 9, 0, 'sub_polled', 1767225650000000000, 'active', NULL, 'evt_polled');
INSERT INTO hookonce.guards VALUES (3688841615044911131, 1, 1, 'ord_1', 1767261720000000000, NULL, NULL, 'paid_1');
INSERT INTO hookonce.guards VALUES (NULL, 1, NULL, 'ord_early', NULL, NULL, NULL, NULL);
INSERT INTO hookonce.guards VALUES (-734083726085374909, 1, 1, 'ord_2', 1767261960000000000, NULL, NULL, 'paid_unknown_sku');
INSERT INTO hookonce.guards VALUES (-1184998046580642757, 1, 1, 'ord_3', 1767261960000000000, NULL, NULL, 'paid_discarded');
INSERT INTO hookonce.guards VALUES (-6036479176768993446, 1, 1, 'ord_imported', 1767262080000000000, NULL, NULL, 'paid_imported');
INSERT INTO hookonce.guards VALUES (NULL, 3, NULL, 'cus_1', NULL, NULL, NULL, NULL);
INSERT INTO hookonce.guards VALUES (7648157049710078280, 4, 1, 'mug:north', 2000000000, NULL, 5000000000, 'price_2');
INSERT INTO hookonce.guards VALUES (3561591925759321257, 9, 1, 'sub_1', 1767225800000000000, 'active', NULL, 'evt_new');
INSERT INTO hookonce.guards VALUES (-2039914840885289964, 9, 3, 'sub_gone', 1767225800000000000, 'active', NULL, 'evt_gone');
INSERT INTO hookonce.guards VALUES (6026913613656649701, 9, 2, 'sub_settled', 1767225900000000000, 'active', 1798566360995771000, 'snapshot:sub_settled:1798566360995483');
INSERT INTO hookonce.guards VALUES (-3369756193002389766, 9, 1, 'sub_tied', 1767226100000000000, 'active', NULL, 'evt_tied_b');

INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (2, 'warehouse', 'stock', '{stock}', NULL, NULL);
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (5, 'warehouse', 'parcels', '{shipments,parcels}', NULL, NULL);
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (6, 'warehouse', 'labels', '{labels}', NULL, NULL);
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (7, 'warehouse', 'pickups', '{pickups}', NULL, NULL);
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (8, 'warehouse', '(unreadable)', '{(unreadable)}', NULL, NULL);
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (1, 'warehouse', 'orders', '{orders}', NULL, 'each id ordered by @time');
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (3, 'warehouse', 'addresses', '{addresses}', NULL, 'each id ordered by @time');
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (4, 'warehouse', 'prices', '{prices}', NULL, 'each $.sku, @account ordered by $.version');
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (12, 'billing', '(unreadable)', '{(unreadable)}', NULL, NULL);
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (9, 'billing', 'subscriptions', '{subscriptions}', NULL, 'each id ordered by @time');
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (10, 'billing', 'points', '{points}', 'once per charge in scope rewards', NULL);
INSERT INTO hookonce.handlers OVERRIDING SYSTEM VALUE VALUES (11, 'billing', 'receipt', '{receipt}', 'once per charge in scope receipt', NULL);

INSERT INTO hookonce.held OVERRIDING SYSTEM VALUE VALUES (5, 8, 'shop', 'dd663a44c2ebcab574f4b59e69360755d559768d49beae6f89109ba62ee69c26', 'hookonce.unreadable', NULL, 'dead', 'the body is not JSON', 'the body is not JSON: expected ident at line 1 column 2', NULL, 1, '2026-12-29 17:45:57.431113+00', NULL, false, '2026-12-29 17:45:57.422247+00', '\x64643636336134346332656263616235373466346235396536393336303735356435353937363864343962656165366638393130396261363265653639633236', '{"\\x63655f7370656376657273696f6e","\\x63655f6964","\\x63655f736f75726365","\\x63655f74797065","\\x63655f74696d65","\\x63655f686f6f6b6f6e636576657273696f6e","\\x63655f72656365697665646174","\\x63655f72616e6b","\\x63655f756e7265616461626c65","\\x7472616365706172656e74","\\x782d726567696f6e"}', '{"\\x312e30","\\x64643636336134346332656263616235373466346235396536393336303735356435353937363864343962656165366638393130396261363265653639633236","\\x73686f70","\\x686f6f6b6f6e63652e756e7265616461626c65","\\x323032362d31322d32395431373a34353a35372e3432323234375a","\\x31","\\x323032362d31322d32395431373a34353a35372e3432323234375a","\\x6f74686572","\\x74686520626f6479206973206e6f74204a534f4e3a206578706563746564206964656e74206174206c696e65203120636f6c756d6e2032","\\x30302d32613738346662393636376264613934306239343530383063623734356630662d656663623837613839636332623932342d3030","\\x65617374"}', '\x74686973206973207369676e65642c20627574206973206e6f74204a534f4e');
INSERT INTO hookonce.held OVERRIDING SYSTEM VALUE VALUES (2, 2, 'shop', 'paid_unknown_sku', 'order.paid', 'ord_2', 'dead', 'statement 1 (UPDATE stock SET …) changed no row', 'statement 1 (UPDATE stock SET …) changed no row, for item 1 (quantity = 3, sku = teapot)', NULL, 2, '2026-12-29 17:45:56.032184+00', NULL, false, '2026-12-29 17:45:56.014396+00', '\x6f72645f32', '{"\\x63655f7370656376657273696f6e","\\x63655f6964","\\x63655f736f75726365","\\x63655f74797065","\\x63655f7375626a656374","\\x63655f74696d65","\\x63655f686f6f6b6f6e636576657273696f6e","\\x63655f72656365697665646174","\\x63655f72616e6b","\\x636f6e74656e742d74797065","\\x7472616365706172656e74","\\x782d726567696f6e"}', '{"\\x312e30","\\x706169645f756e6b6e6f776e5f736b75","\\x73686f70","\\x6f726465722e70616964","\\x6f72645f32","\\x323032362d30312d30315431303a30363a30305a","\\x31","\\x323032362d31322d32395431373a34353a35362e3031343339365a","\\x6f74686572","\\x6170706c69636174696f6e2f6a736f6e","\\x30302d37653233346666343937643835303636366534343232623063643036623861302d343663316565363766646337646534382d3030","\\x65617374"}', '\x7b226964223a22706169645f756e6b6e6f776e5f736b75222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a30363a30305a222c226f72646572223a226f72645f32222c226c696e6573223a5b7b22736b75223a22746561706f74222c227175616e74697479223a337d5d7d');
INSERT INTO hookonce.held OVERRIDING SYSTEM VALUE VALUES (4, 3, 'shop', 'moved_1', 'customer.moved', NULL, 'waiting', 'customers has no row with this key yet', 'customers has no row with this key yet', 'cus_1', 8, '2026-12-29 17:45:56.981596+00', '2026-12-29 17:46:08.965488+00', false, '2026-12-29 17:45:56.973132+00', '\x6d6f7665645f31', '{"\\x63655f7370656376657273696f6e","\\x63655f6964","\\x63655f736f75726365","\\x63655f74797065","\\x63655f74696d65","\\x63655f686f6f6b6f6e636576657273696f6e","\\x63655f72656365697665646174","\\x63655f72616e6b","\\x636f6e74656e742d74797065","\\x7472616365706172656e74","\\x782d726567696f6e"}', '{"\\x312e30","\\x6d6f7665645f31","\\x73686f70","\\x637573746f6d65722e6d6f766564","\\x323032362d30312d30315431303a30393a30305a","\\x31","\\x323032362d31322d32395431373a34353a35362e3937333133325a","\\x6f74686572","\\x6170706c69636174696f6e2f6a736f6e","\\x30302d32353166623831333236363030326539376532336539303732393965393761642d646439636365633830323038343963332d3030","\\x65617374"}', '\x7b226964223a226d6f7665645f31222c2274797065223a22637573746f6d65722e6d6f766564222c226174223a22323032362d30312d30315431303a30393a30305a222c22637573746f6d6572223a226375735f31222c2263697479223a225ac3bc72696368227d');
INSERT INTO hookonce.held OVERRIDING SYSTEM VALUE VALUES (1, 1, 'shop', 'paid_early', 'order.paid', 'ord_early', 'waiting', 'the event is early: the state is "none", and moving to "paid" needs "pending"', 'the event is early: the state is "none", and moving to "paid" needs "pending"', 'ord_early', 9, '2026-12-29 17:45:55.714331+00', '2026-12-29 17:46:09.578593+00', false, '2026-12-29 17:45:55.695504+00', '\x6f72645f6561726c79', '{"\\x63655f7370656376657273696f6e","\\x63655f6964","\\x63655f736f75726365","\\x63655f74797065","\\x63655f7375626a656374","\\x63655f74696d65","\\x63655f686f6f6b6f6e636576657273696f6e","\\x63655f72656365697665646174","\\x63655f72616e6b","\\x636f6e74656e742d74797065","\\x7472616365706172656e74","\\x782d726567696f6e"}', '{"\\x312e30","\\x706169645f6561726c79","\\x73686f70","\\x6f726465722e70616964","\\x6f72645f6561726c79","\\x323032362d30312d30315431303a30343a30305a","\\x31","\\x323032362d31322d32395431373a34353a35352e3639353530345a","\\x6f74686572","\\x6170706c69636174696f6e2f6a736f6e","\\x30302d38336439356237613239653166613235653363653061643732396632323062362d646435306133316438336662623738652d3030","\\x65617374"}', '\x7b226964223a22706169645f6561726c79222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a30343a30305a222c226f72646572223a226f72645f6561726c79222c226c696e6573223a5b7b22736b75223a226d7567222c227175616e74697479223a327d5d7d');

INSERT INTO hookonce.hint_positions VALUES ('stripe', 0, 'built-in:8ec71f19-a888-4c52-a0bc-4189bbdcc789', 2);

INSERT INTO hookonce.hints OVERRIDING SYSTEM VALUE VALUES (2, 'billing', '{"specversion":"1.0","source":"stripe.hints","id":"evt_tied_b","type":"customer.subscription.updated","subject":"sub_tied","time":"2026-01-01T00:08:20Z","receivedat":"2026-12-29T17:46:06.017130Z","rank":"other","via":"tie","headers":{},"data":{"id":"evt_tied_b","type":"customer.subscription.updated","created":1767226100,"data":{"object":{"object":"subscription","id":"sub_tied","status":"active","plan":"b"}}}}');

INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:46.23333+00', 9, 'applied', 'evt_polled', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:55.273846+00', 1, 'applied', 'created_1', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:55.426258+00', 1, 'applied', 'paid_1', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:55.426258+00', 2, 'applied', 'paid_1', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:55.714331+00', 2, 'applied', 'paid_early', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:55.714331+00', 1, 'waiting', 'paid_early', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:55.854306+00', 1, 'applied', 'created_2', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:56.032184+00', 1, 'applied', 'paid_unknown_sku', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:56.032184+00', 2, 'dead', 'paid_unknown_sku', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:56.226638+00', 1, 'applied', 'created_3', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:56.432616+00', 1, 'applied', 'paid_discarded', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:56.638325+00', 1, 'applied', 'created_4', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:56.847027+00', 1, 'applied', 'paid_imported', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:56.847027+00', 2, 'skipped', 'paid_imported', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:56.981596+00', 3, 'waiting', 'moved_1', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:57.177549+00', 4, 'applied', 'price_2', 'shop/north');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:57.312783+00', 4, 'stale', 'price_1', 'shop/north');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:57.431113+00', 8, 'dead', 'dd663a44c2ebcab574f4b59e69360755d559768d49beae6f89109ba62ee69c26', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:57.556762+00', 5, 'applied', 'packed_sent', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:57.811036+00', 5, 'applied', 'packed_refused', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:58.00123+00', 5, 'applied', 'packed_discarded', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:58.290088+00', 5, 'applied', 'packed_postponed', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:58.376745+00', 6, 'applied', 'printed_1', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:58.644552+00', 7, 'applied', 'booked_1', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:58.912837+00', 9, 'applied', 'evt_new', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:58.990137+00', 9, 'stale', 'evt_old', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:59.14648+00', 9, 'applied', 'evt_gone', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:59.366184+00', 9, 'applied', 'evt_settled_a', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:59.549754+00', 9, 'applied', 'evt_settled_b', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:59.682267+00', 10, 'applied', 'evt_paid', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:59.682267+00', 11, 'applied', 'evt_paid', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:59.891802+00', 10, 'skipped', 'evt_captured', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:45:59.891802+00', 11, 'skipped', 'evt_captured', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:00.029952+00', 10, 'applied', 'evt_connected', 'stripe/acct_1');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:00.029952+00', 11, 'applied', 'evt_connected', 'stripe/acct_1');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:01.066979+00', 9, 'applied', 'snapshot:sub_settled:1798566360995483', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:03.641205+00', 2, 'discarded', 'paid_discarded', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:05.174499+00', 5, 'applied', 'packed_busy', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:05.394183+00', 5, 'applied', 'packed_slow', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:05.624425+00', 5, 'applied', 'packed_queued', 'shop');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:05.843082+00', 9, 'applied', 'evt_tied_a', 'stripe');
INSERT INTO hookonce.ledger VALUES ('2026-12-29 17:46:06.034034+00', 9, 'applied', 'evt_tied_b', 'stripe');

INSERT INTO hookonce.log VALUES ('stripe', 0, '2026-12-29 17:45:45.902954+00', '\x7375625f706f6c6c6564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000a6576745f706f6c6c65640000000963655f736f75726365000000067374726970650000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e637265617465640000000a63655f7375626a6563740000000a7375625f706f6c6c65640000000763655f74696d6500000014323032362d30312d30315430303a30303a35305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a34352e3930323935345a0000000763655f72616e6b00000007637265617465640000000663655f76696100000004706f6c6c0000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d31633936353931303864323536383564303363373965356665616563333535632d643265656239326533373139386664652d3030', '\x7b226964223a226576745f706f6c6c6564222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e63726561746564222c2263726561746564223a313736373232353635302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f706f6c6c6564222c22737461747573223a22616374697665222c22706c616e223a2273696c766572227d7d7d');
INSERT INTO hookonce.log VALUES ('stripe.hints', 0, '2026-12-29 17:45:46.196593+00', '\x7375625f6f70656e', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000087375625f6f70656e0000000963655f736f757263650000000c7374726970652e68696e74730000000763655f747970650000000361736b0000000a63655f7375626a656374000000087375625f6f70656e0000000763655f74696d650000001b323032362d31322d32395431373a34353a34362e3139363539335a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a34362e3139363539335a0000000763655f72616e6b000000056f746865720000000663655f7669610000000361736b0000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e', '\x7b7d');
INSERT INTO hookonce.log VALUES ('shop', 1, '2026-12-29 17:45:55.159741+00', '\x6f72645f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000009637265617465645f310000000963655f736f757263650000000473686f700000000763655f747970650000000d6f726465722e637265617465640000000a63655f7375626a656374000000056f72645f310000000763655f74696d6500000014323032362d30312d30315431303a30313a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35352e3135393734315a0000000763655f72616e6b00000007637265617465640000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d38316434666263396134643036366562613763353735613731666665623232322d303965383033653335303831666162342d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22637265617465645f31222c2274797065223a226f726465722e63726561746564222c226174223a22323032362d30312d30315431303a30313a30305a222c226f72646572223a226f72645f31227d');
INSERT INTO hookonce.log VALUES ('shop', 2, '2026-12-29 17:45:55.417473+00', '\x6f72645f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000006706169645f310000000963655f736f757263650000000473686f700000000763655f747970650000000a6f726465722e706169640000000a63655f7375626a656374000000056f72645f310000000763655f74696d6500000014323032362d30312d30315431303a30323a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35352e3431373437335a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d38333532353863643163396233353063353636626662383062316530353165612d633930333037396635373237363866392d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22706169645f31222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a30323a30305a222c226f72646572223a226f72645f31222c226c696e6573223a5b7b22736b75223a226d7567222c227175616e74697479223a317d5d7d');
INSERT INTO hookonce.log VALUES ('shop', 3, '2026-12-29 17:45:55.581828+00', '\x6f72645f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000006706169645f310000000963655f736f757263650000000473686f700000000763655f747970650000000a6f726465722e706169640000000a63655f7375626a656374000000056f72645f310000000763655f74696d6500000014323032362d30312d30315431303a30323a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35352e3538313832385a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d36663262306164316238663032343838636539393639326362333030366664352d343537336363393136313039333563312d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22706169645f31222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a30323a30305a222c226f72646572223a226f72645f31222c226c696e6573223a5b7b22736b75223a226d7567222c227175616e74697479223a317d5d7d');
INSERT INTO hookonce.log VALUES ('shop', 4, '2026-12-29 17:45:55.695504+00', '\x6f72645f6561726c79', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000a706169645f6561726c790000000963655f736f757263650000000473686f700000000763655f747970650000000a6f726465722e706169640000000a63655f7375626a656374000000096f72645f6561726c790000000763655f74696d6500000014323032362d30312d30315431303a30343a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35352e3639353530345a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d38336439356237613239653166613235653363653061643732396632323062362d646435306133316438336662623738652d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22706169645f6561726c79222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a30343a30305a222c226f72646572223a226f72645f6561726c79222c226c696e6573223a5b7b22736b75223a226d7567222c227175616e74697479223a327d5d7d');
INSERT INTO hookonce.log VALUES ('shop', 5, '2026-12-29 17:45:55.840094+00', '\x6f72645f32', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000009637265617465645f320000000963655f736f757263650000000473686f700000000763655f747970650000000d6f726465722e637265617465640000000a63655f7375626a656374000000056f72645f320000000763655f74696d6500000014323032362d30312d30315431303a30353a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35352e3834303039345a0000000763655f72616e6b00000007637265617465640000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d37646163623363333832616336326436643837396366343065666430393961632d323733363130616462653130323730642d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22637265617465645f32222c2274797065223a226f726465722e63726561746564222c226174223a22323032362d30312d30315431303a30353a30305a222c226f72646572223a226f72645f32227d');
INSERT INTO hookonce.log VALUES ('shop', 6, '2026-12-29 17:45:56.014396+00', '\x6f72645f32', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000010706169645f756e6b6e6f776e5f736b750000000963655f736f757263650000000473686f700000000763655f747970650000000a6f726465722e706169640000000a63655f7375626a656374000000056f72645f320000000763655f74696d6500000014323032362d30312d30315431303a30363a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35362e3031343339365a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d37653233346666343937643835303636366534343232623063643036623861302d343663316565363766646337646534382d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22706169645f756e6b6e6f776e5f736b75222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a30363a30305a222c226f72646572223a226f72645f32222c226c696e6573223a5b7b22736b75223a22746561706f74222c227175616e74697479223a337d5d7d');
INSERT INTO hookonce.log VALUES ('shop', 7, '2026-12-29 17:45:56.206082+00', '\x6f72645f33', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000009637265617465645f330000000963655f736f757263650000000473686f700000000763655f747970650000000d6f726465722e637265617465640000000a63655f7375626a656374000000056f72645f330000000763655f74696d6500000014323032362d30312d30315431303a30353a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35362e3230363038325a0000000763655f72616e6b00000007637265617465640000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d30373931663431626636653931366135363232323433386261626164376333302d333330666631613734363466336266322d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22637265617465645f33222c2274797065223a226f726465722e63726561746564222c226174223a22323032362d30312d30315431303a30353a30305a222c226f72646572223a226f72645f33227d');
INSERT INTO hookonce.log VALUES ('shop', 8, '2026-12-29 17:45:56.419637+00', '\x6f72645f33', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000e706169645f6469736361726465640000000963655f736f757263650000000473686f700000000763655f747970650000000a6f726465722e706169640000000a63655f7375626a656374000000056f72645f330000000763655f74696d6500000014323032362d30312d30315431303a30363a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35362e3431393633375a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d36623532303931346263616566326631636663633836663365663931366235322d343130386636326232656362313838382d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22706169645f646973636172646564222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a30363a30305a222c226f72646572223a226f72645f33222c226c696e6573223a5b7b22736b75223a2267686f7374222c227175616e74697479223a317d5d7d');
INSERT INTO hookonce.log VALUES ('shop', 9, '2026-12-29 17:45:56.596547+00', '\x6f72645f696d706f72746564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000009637265617465645f340000000963655f736f757263650000000473686f700000000763655f747970650000000d6f726465722e637265617465640000000a63655f7375626a6563740000000c6f72645f696d706f727465640000000763655f74696d6500000014323032362d30312d30315431303a30373a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35362e3539363534375a0000000763655f72616e6b00000007637265617465640000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d31363361353639363336376263653134326236626164626339323264636464372d363330376163353963373338366661372d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22637265617465645f34222c2274797065223a226f726465722e63726561746564222c226174223a22323032362d30312d30315431303a30373a30305a222c226f72646572223a226f72645f696d706f72746564227d');
INSERT INTO hookonce.log VALUES ('shop', 10, '2026-12-29 17:45:56.822813+00', '\x6f72645f696d706f72746564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000d706169645f696d706f727465640000000963655f736f757263650000000473686f700000000763655f747970650000000a6f726465722e706169640000000a63655f7375626a6563740000000c6f72645f696d706f727465640000000763655f74696d6500000014323032362d30312d30315431303a30383a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35362e3832323831335a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d35613434633836396537363436396563626237306138363061396635313364322d346364366163336665646631336633642d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22706169645f696d706f72746564222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a30383a30305a222c226f72646572223a226f72645f696d706f72746564222c226c696e6573223a5b7b22736b75223a226d7567222c227175616e74697479223a35307d5d7d');
INSERT INTO hookonce.log VALUES ('shop', 11, '2026-12-29 17:45:56.973132+00', '\x6d6f7665645f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000076d6f7665645f310000000963655f736f757263650000000473686f700000000763655f747970650000000e637573746f6d65722e6d6f7665640000000763655f74696d6500000014323032362d30312d30315431303a30393a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35362e3937333133325a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d32353166623831333236363030326539376532336539303732393965393761642d646439636365633830323038343963332d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226d6f7665645f31222c2274797065223a22637573746f6d65722e6d6f766564222c226174223a22323032362d30312d30315431303a30393a30305a222c22637573746f6d6572223a226375735f31222c2263697479223a225ac3bc72696368227d');
INSERT INTO hookonce.log VALUES ('shop', 12, '2026-12-29 17:45:57.151618+00', '\x70726963655f32', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000770726963655f320000000963655f736f757263650000000473686f700000000763655f747970650000000970726963652e7365740000000763655f74696d6500000014323032362d30312d30315431303a31353a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35372e3135313631385a0000000763655f72616e6b000000056f746865720000000a63655f6163636f756e74000000056e6f7274680000000b63655f73657175656e636500000001350000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d32613537323631666463653535326239356435343139393634306430663135302d373535303637366239626636343734612d303000000008782d726567696f6e0000000465617374', '\x7b226964223a2270726963655f32222c2274797065223a2270726963652e736574222c226174223a22323032362d30312d30315431303a31353a30305a222c2273746f7265223a226e6f727468222c22736b75223a226d7567222c2276657273696f6e223a322c227265766973696f6e223a352c227072696365223a31322e357d');
INSERT INTO hookonce.log VALUES ('shop', 13, '2026-12-29 17:45:57.295898+00', '\x70726963655f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000770726963655f310000000963655f736f757263650000000473686f700000000763655f747970650000000970726963652e7365740000000763655f74696d6500000014323032362d30312d30315431303a31353a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35372e3239353839385a0000000763655f72616e6b000000056f746865720000000a63655f6163636f756e74000000056e6f7274680000000b63655f73657175656e636500000001390000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d33346532363030336266383736663230646165313266613938303934663732382d616466326338306237633037613739322d303000000008782d726567696f6e0000000465617374', '\x7b226964223a2270726963655f31222c2274797065223a2270726963652e736574222c226174223a22323032362d30312d30315431303a31353a30305a222c2273746f7265223a226e6f727468222c22736b75223a226d7567222c2276657273696f6e223a312c227265766973696f6e223a392c227072696365223a392e357d');
INSERT INTO hookonce.log VALUES ('shop', 14, '2026-12-29 17:45:57.422247+00', '\x64643636336134346332656263616235373466346235396536393336303735356435353937363864343962656165366638393130396261363265653639633236', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000040646436363361343463326562636162353734663462353965363933363037353564353539373638643439626561653666383931303962613632656536396332360000000963655f736f757263650000000473686f700000000763655f7479706500000013686f6f6b6f6e63652e756e7265616461626c650000000763655f74696d650000001b323032362d31322d32395431373a34353a35372e3432323234375a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35372e3432323234375a0000000763655f72616e6b000000056f746865720000000d63655f756e7265616461626c650000003774686520626f6479206973206e6f74204a534f4e3a206578706563746564206964656e74206174206c696e65203120636f6c756d6e20320000000b7472616365706172656e740000003730302d32613738346662393636376264613934306239343530383063623734356630662d656663623837613839636332623932342d303000000008782d726567696f6e0000000465617374', '\x74686973206973207369676e65642c20627574206973206e6f74204a534f4e');
INSERT INTO hookonce.log VALUES ('shop', 15, '2026-12-29 17:45:57.52513+00', '\x6f72645f73656e74', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000b7061636b65645f73656e740000000963655f736f757263650000000473686f700000000763655f747970650000000d70617263656c2e7061636b65640000000a63655f7375626a656374000000086f72645f73656e740000000763655f74696d6500000014323032362d30312d30315431303a32303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35372e3532353133305a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d66376365306661316332313936306239393737663765383437356565633435312d626464636563663734386263656365662d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227061636b65645f73656e74222c2274797065223a2270617263656c2e7061636b6564222c226174223a22323032362d30312d30315431303a32303a30305a222c226f72646572223a226f72645f73656e74222c2270617263656c223a2273656e74222c226772616d73223a3235307d');
INSERT INTO hookonce.log VALUES ('shop', 16, '2026-12-29 17:45:57.776155+00', '\x6f72645f72656675736564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000e7061636b65645f726566757365640000000963655f736f757263650000000473686f700000000763655f747970650000000d70617263656c2e7061636b65640000000a63655f7375626a6563740000000b6f72645f726566757365640000000763655f74696d6500000014323032362d30312d30315431303a32303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35372e3737363135355a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d32656161393838373362346664336661386566656363643631626335636164322d346132396665653635353566633166382d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227061636b65645f72656675736564222c2274797065223a2270617263656c2e7061636b6564222c226174223a22323032362d30312d30315431303a32303a30305a222c226f72646572223a226f72645f72656675736564222c2270617263656c223a2272656675736564222c226772616d73223a3235307d');
INSERT INTO hookonce.log VALUES ('shop', 17, '2026-12-29 17:45:57.986983+00', '\x6f72645f646973636172646564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000107061636b65645f6469736361726465640000000963655f736f757263650000000473686f700000000763655f747970650000000d70617263656c2e7061636b65640000000a63655f7375626a6563740000000d6f72645f6469736361726465640000000763655f74696d6500000014323032362d30312d30315431303a32303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35372e3938363938335a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d38356131393930376538663830616434653862623366373138663764313765382d393138646361306165396166383662332d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227061636b65645f646973636172646564222c2274797065223a2270617263656c2e7061636b6564222c226174223a22323032362d30312d30315431303a32303a30305a222c226f72646572223a226f72645f646973636172646564222c2270617263656c223a22646973636172646564222c226772616d73223a3235307d');
INSERT INTO hookonce.log VALUES ('shop', 18, '2026-12-29 17:45:58.239878+00', '\x6f72645f706f7374706f6e6564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000107061636b65645f706f7374706f6e65640000000963655f736f757263650000000473686f700000000763655f747970650000000d70617263656c2e7061636b65640000000a63655f7375626a6563740000000d6f72645f706f7374706f6e65640000000763655f74696d6500000014323032362d30312d30315431303a32303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35382e3233393837385a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d32306431613632356132303636343562396661343930333734393332343730612d633037346166626365616132353435352d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227061636b65645f706f7374706f6e6564222c2274797065223a2270617263656c2e7061636b6564222c226174223a22323032362d30312d30315431303a32303a30305a222c226f72646572223a226f72645f706f7374706f6e6564222c2270617263656c223a22706f7374706f6e6564222c226772616d73223a3235307d');
INSERT INTO hookonce.log VALUES ('shop', 19, '2026-12-29 17:45:58.361221+00', '\x7072696e7465645f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000097072696e7465645f310000000963655f736f757263650000000473686f700000000763655f747970650000000d6c6162656c2e7072696e7465640000000763655f74696d6500000014323032362d30312d30315431303a32313a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35382e3336313232315a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d35356438623061343765363133316135393264363330383731303530316336352d303937353965333334633236313238392d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227072696e7465645f31222c2274797065223a226c6162656c2e7072696e746564222c226174223a22323032362d30312d30315431303a32313a30305a222c226c6162656c223a226669727374227d');
INSERT INTO hookonce.log VALUES ('shop', 20, '2026-12-29 17:45:58.640133+00', '\x626f6f6b65645f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000008626f6f6b65645f310000000963655f736f757263650000000473686f700000000763655f747970650000000d7069636b75702e626f6f6b65640000000763655f74696d6500000014323032362d30312d30315431303a32323a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35382e3634303133335a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d34396161306431653133353861636534656237626466393465343364643036312d383166333336613839393066316231662d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22626f6f6b65645f31222c2274797065223a227069636b75702e626f6f6b6564222c226174223a22323032362d30312d30315431303a32323a30305a222c22646179223a226d6f6e646179227d');
INSERT INTO hookonce.log VALUES ('stripe', 1, '2026-12-29 17:45:58.90849+00', '\x7375625f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000076576745f6e65770000000963655f736f75726365000000067374726970650000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e757064617465640000000a63655f7375626a656374000000057375625f310000000763655f74696d6500000014323032362d30312d30315430303a30333a32305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35382e3930383439305a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d30316539343661666139613165643036313035623231346136663036366431332d316538323738323663333330623866642d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f6e6577222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e75706461746564222c2263726561746564223a313736373232353830302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f31222c22737461747573223a22616374697665222c22706c616e223a22676f6c64227d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 2, '2026-12-29 17:45:58.972833+00', '\x7375625f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000076576745f6f6c640000000963655f736f75726365000000067374726970650000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e637265617465640000000a63655f7375626a656374000000057375625f310000000763655f74696d6500000014323032362d30312d30315430303a30313a34305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35382e3937323833335a0000000763655f72616e6b00000007637265617465640000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d63353431656366333466323164316261343763646331373338363536363463622d376261653131666336363635363831652d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f6f6c64222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e63726561746564222c2263726561746564223a313736373232353730302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f31222c22737461747573223a22747269616c696e67222c22706c616e223a2266726565227d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 3, '2026-12-29 17:45:59.126058+00', '\x7375625f676f6e65', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000086576745f676f6e650000000963655f736f75726365000000067374726970650000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e64656c657465640000000a63655f7375626a656374000000087375625f676f6e650000000763655f74696d6500000014323032362d30312d30315430303a30333a32305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35392e3132363035385a0000000763655f72616e6b0000000764656c657465640000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d66326261623163303436326335323137623334663733386362303234626461332d643732373837393666396665633230382d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f676f6e65222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e64656c65746564222c2263726561746564223a313736373232353830302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f676f6e65222c22737461747573223a22616374697665222c22706c616e223a22676f6c64227d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 4, '2026-12-29 17:45:59.325648+00', '\x7375625f736574746c6564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000d6576745f736574746c65645f610000000963655f736f75726365000000067374726970650000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e757064617465640000000a63655f7375626a6563740000000b7375625f736574746c65640000000763655f74696d6500000014323032362d30312d30315430303a30353a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35392e3332353634385a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d61663430356438326637363564386638373566393234623533376566353732642d316632393732653539633262346631622d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f736574746c65645f61222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e75706461746564222c2263726561746564223a313736373232353930302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f736574746c6564222c22737461747573223a22616374697665222c22706c616e223a2261227d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 5, '2026-12-29 17:45:59.500215+00', '\x7375625f736574746c6564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000d6576745f736574746c65645f620000000963655f736f75726365000000067374726970650000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e757064617465640000000a63655f7375626a6563740000000b7375625f736574746c65640000000763655f74696d6500000014323032362d30312d30315430303a30353a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35392e3530303231355a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d35383761313332633337376664626664346636613334383430663038356463302d386130373430346263336637623930622d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f736574746c65645f62222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e75706461746564222c2263726561746564223a313736373232353930302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f736574746c6564222c22737461747573223a22616374697665222c22706c616e223a2262227d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 6, '2026-12-29 17:45:59.663217+00', '\x63685f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f6964000000086576745f706169640000000963655f736f75726365000000067374726970650000000763655f74797065000000106368617267652e7375636365656465640000000a63655f7375626a6563740000000463685f310000000763655f74696d6500000014323032362d30312d30315430303a30363a34305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35392e3636333231375a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d32633966646434613935353533633437303837636530373462383439376236652d313265386636333633396439656565662d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f70616964222c2274797065223a226368617267652e737563636565646564222c2263726561746564223a313736373232363030302c2264617461223a7b226f626a656374223a7b226964223a2263685f31222c2270616964223a747275652c2263757272656e6379223a22657572222c22616d6f756e74223a3130307d7d7d');
INSERT INTO hookonce.log VALUES ('stripe.hints', 1, '2026-12-29 17:45:59.500215+00', '\x7375625f736574746c6564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000d6576745f736574746c65645f620000000963655f736f757263650000000c7374726970652e68696e74730000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e757064617465640000000a63655f7375626a6563740000000b7375625f736574746c65640000000763655f74696d6500000014323032362d30312d30315430303a30353a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35392e3530303231355a0000000763655f72616e6b000000056f746865720000000663655f766961000000037469650000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e', '\x7b226964223a226576745f736574746c65645f62222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e75706461746564222c2263726561746564223a313736373232353930302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f736574746c6564222c22737461747573223a22616374697665222c22706c616e223a2262227d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 7, '2026-12-29 17:45:59.866625+00', '\x63685f31', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000c6576745f63617074757265640000000963655f736f75726365000000067374726970650000000763655f747970650000000f6368617267652e63617074757265640000000a63655f7375626a6563740000000463685f310000000763655f74696d6500000014323032362d30312d30315430303a30363a34315a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35392e3836363632355a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d32363435613262306136326238613165386436303730623138646230346237302d346233353163643639343632626433322d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f6361707475726564222c2274797065223a226368617267652e6361707475726564222c2263726561746564223a313736373232363030312c2264617461223a7b226f626a656374223a7b226964223a2263685f31222c2270616964223a747275652c2263757272656e6379223a22657572222c22616d6f756e74223a3130307d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 8, '2026-12-29 17:45:59.961661+00', '\x63685f636f6e6e6563746564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000d6576745f636f6e6e65637465640000000963655f736f75726365000000067374726970650000000763655f74797065000000106368617267652e7375636365656465640000000a63655f7375626a6563740000000c63685f636f6e6e65637465640000000763655f74696d6500000014323032362d30312d30315430303a30363a34325a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34353a35392e3936313636315a0000000763655f72616e6b000000056f746865720000000a63655f6163636f756e7400000006616363745f310000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d37323035633632376531643139663232653135366639653637623234313934392d616137313762633864323665353331302d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f636f6e6e6563746564222c2274797065223a226368617267652e737563636565646564222c2263726561746564223a313736373232363030322c226163636f756e74223a22616363745f31222c2264617461223a7b226f626a656374223a7b226964223a2263685f636f6e6e6563746564222c2270616964223a747275652c2263757272656e6379223a22657572222c22616d6f756e74223a32307d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 9, '2026-12-29 17:46:00.995548+00', '\x7375625f736574746c6564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000025736e617073686f743a7375625f736574746c65643a313739383536363336303939353438330000000963655f736f75726365000000067374726970650000000763655f747970650000001e637573746f6d65722e737562736372697074696f6e2e736e617073686f740000000a63655f7375626a6563740000000b7375625f736574746c65640000000763655f74696d6500000014323032362d30312d30315430303a30353a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30302e3939353534385a0000000763655f72616e6b00000008736e617073686f740000000b63655f73657175656e63650000001b323032362d31322d32395431373a34363a30302e3939353737315a0000000663655f7669610000000566657463680000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d65343138663434323063366232653938666537386439623730333561393131382d303265366638633836623166306635322d3030', '\x7b226964223a22736e617073686f743a7375625f736574746c65643a31373938353636333630393935343833222c226f626a656374223a226576656e74222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e736e617073686f74222c2263726561746564223a313736373232353930302c226c6976656d6f6465223a747275652c226163636f756e74223a6e756c6c2c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f736574746c6564222c22737461747573223a22616374697665222c22706c616e223a2266657463686564227d7d7d');
INSERT INTO hookonce.log VALUES ('shop', 21, '2026-12-29 17:46:05.140059+00', '\x6f72645f62757379', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000b7061636b65645f627573790000000963655f736f757263650000000473686f700000000763655f747970650000000d70617263656c2e7061636b65640000000a63655f7375626a656374000000086f72645f627573790000000763655f74696d6500000014323032362d30312d30315431303a32303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30352e3134303035395a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d64363334646633313633313237353332393865646337373564323433393333332d323230653464316132306435393836622d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227061636b65645f62757379222c2274797065223a2270617263656c2e7061636b6564222c226174223a22323032362d30312d30315431303a32303a30305a222c226f72646572223a226f72645f62757379222c2270617263656c223a2262757379222c226772616d73223a3235307d');
INSERT INTO hookonce.log VALUES ('shop', 22, '2026-12-29 17:46:05.351625+00', '\x6f72645f736c6f77', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000b7061636b65645f736c6f770000000963655f736f757263650000000473686f700000000763655f747970650000000d70617263656c2e7061636b65640000000a63655f7375626a656374000000086f72645f736c6f770000000763655f74696d6500000014323032362d30312d30315431303a32303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30352e3335313632355a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d30353430333764616236326538303236316563643530656561663231326133622d643039653439396236343436313965332d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227061636b65645f736c6f77222c2274797065223a2270617263656c2e7061636b6564222c226174223a22323032362d30312d30315431303a32303a30305a222c226f72646572223a226f72645f736c6f77222c2270617263656c223a22736c6f77222c226772616d73223a3235307d');
INSERT INTO hookonce.log VALUES ('shop', 23, '2026-12-29 17:46:05.589052+00', '\x6f72645f736c6f77', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000d7061636b65645f7175657565640000000963655f736f757263650000000473686f700000000763655f747970650000000d70617263656c2e7061636b65640000000a63655f7375626a656374000000086f72645f736c6f770000000763655f74696d6500000014323032362d30312d30315431303a32303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30352e3538393035325a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d64653366616663613935323231663033346139376436653332363364303365322d313536376235336630393464636566652d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227061636b65645f717565756564222c2274797065223a2270617263656c2e7061636b6564222c226174223a22323032362d30312d30315431303a32303a30305a222c226f72646572223a226f72645f736c6f77222c2270617263656c223a22717565756564222c226772616d73223a3235307d');
INSERT INTO hookonce.log VALUES ('stripe', 10, '2026-12-29 17:46:05.831555+00', '\x7375625f74696564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000a6576745f746965645f610000000963655f736f75726365000000067374726970650000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e757064617465640000000a63655f7375626a656374000000087375625f746965640000000763655f74696d6500000014323032362d30312d30315430303a30383a32305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30352e3833313535355a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d62343431633565386438366532396664616366343431333933626661333266382d643466646230336139363034626239352d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f746965645f61222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e75706461746564222c2263726561746564223a313736373232363130302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f74696564222c22737461747573223a22616374697665222c22706c616e223a2261227d7d7d');
INSERT INTO hookonce.log VALUES ('stripe', 11, '2026-12-29 17:46:06.01713+00', '\x7375625f74696564', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000a6576745f746965645f620000000963655f736f75726365000000067374726970650000000763655f747970650000001d637573746f6d65722e737562736372697074696f6e2e757064617465640000000a63655f7375626a656374000000087375625f746965640000000763655f74696d6500000014323032362d30312d30315430303a30383a32305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30362e3031373133305a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d37376538613934306563383036326134343732356437663131376165323937612d623466666334386262623163613634652d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f746965645f62222c2274797065223a22637573746f6d65722e737562736372697074696f6e2e75706461746564222c2263726561746564223a313736373232363130302c2264617461223a7b226f626a656374223a7b226f626a656374223a22737562736372697074696f6e222c226964223a227375625f74696564222c22737461747573223a22616374697665222c22706c616e223a2262227d7d7d');
INSERT INTO hookonce.log VALUES ('shop', 24, '2026-12-29 17:46:06.920064+00', '\x6f72645f756e72656164', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f696400000009637265617465645f350000000963655f736f757263650000000473686f700000000763655f747970650000000d6f726465722e637265617465640000000a63655f7375626a6563740000000a6f72645f756e726561640000000763655f74696d6500000014323032362d30312d30315431303a33303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30362e3932303036345a0000000763655f72616e6b00000007637265617465640000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d30316234656164343039303735653634326530346433393036633365623435312d393039323338336631383362666561662d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22637265617465645f35222c2274797065223a226f726465722e63726561746564222c226174223a22323032362d30312d30315431303a33303a30305a222c226f72646572223a226f72645f756e72656164227d');
INSERT INTO hookonce.log VALUES ('shop', 25, '2026-12-29 17:46:07.073228+00', '\x6f72645f756e72656164', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000b706169645f756e726561640000000963655f736f757263650000000473686f700000000763655f747970650000000a6f726465722e706169640000000a63655f7375626a6563740000000a6f72645f756e726561640000000763655f74696d6500000014323032362d30312d30315431303a33313a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30372e3037333232385a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d31393964313730306564376636363764363433306666306438336232616538382d666636393466363765303435376630312d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22706169645f756e72656164222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a33313a30305a222c226f72646572223a226f72645f756e72656164222c226c696e6573223a5b7b22736b75223a226d7567222c227175616e74697479223a347d5d7d');
INSERT INTO hookonce.log VALUES ('shop', 26, '2026-12-29 17:46:07.190153+00', '\x6f72645f756e72656164', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000b706169645f756e726561640000000963655f736f757263650000000473686f700000000763655f747970650000000a6f726465722e706169640000000a63655f7375626a6563740000000a6f72645f756e726561640000000763655f74696d6500000014323032362d30312d30315431303a33313a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30372e3139303135335a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d32636132363932353535616166633034636433383335323231396535633839322d333236633939646666393930343832362d303000000008782d726567696f6e0000000465617374', '\x7b226964223a22706169645f756e72656164222c2274797065223a226f726465722e70616964222c226174223a22323032362d30312d30315431303a33313a30305a222c226f72646572223a226f72645f756e72656164222c226c696e6573223a5b7b22736b75223a226d7567222c227175616e74697479223a347d5d7d');
INSERT INTO hookonce.log VALUES ('shop', 27, '2026-12-29 17:46:07.299782+00', '\x6f72645f756e72656164', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000d7061636b65645f756e726561640000000963655f736f757263650000000473686f700000000763655f747970650000000d70617263656c2e7061636b65640000000a63655f7375626a6563740000000a6f72645f756e726561640000000763655f74696d6500000014323032362d30312d30315431303a32303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30372e3239393738325a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d31393438393337393461336331353865613233343562343230393564306263652d356433386238663335343433313064312d303000000008782d726567696f6e0000000465617374', '\x7b226964223a227061636b65645f756e72656164222c2274797065223a2270617263656c2e7061636b6564222c226174223a22323032362d30312d30315431303a32303a30305a222c226f72646572223a226f72645f756e72656164222c2270617263656c223a22756e72656164222c226772616d73223a3235307d');
INSERT INTO hookonce.log VALUES ('stripe', 12, '2026-12-29 17:46:07.37929+00', '\x63685f756e72656164', '\x0000000e63655f7370656376657273696f6e00000003312e300000000563655f69640000000a6576745f756e726561640000000963655f736f75726365000000067374726970650000000763655f74797065000000106368617267652e7375636365656465640000000a63655f7375626a6563740000000963685f756e726561640000000763655f74696d6500000014323032362d30312d30315430303a31303a30305a0000001263655f686f6f6b6f6e636576657273696f6e00000001310000000d63655f726563656976656461740000001b323032362d31322d32395431373a34363a30372e3337393239305a0000000763655f72616e6b000000056f746865720000000c636f6e74656e742d74797065000000106170706c69636174696f6e2f6a736f6e0000000b7472616365706172656e740000003730302d36363335386431343636343462306661343138343739306536323032356338392d623461303533343166323166303664662d303000000008782d726567696f6e0000000465617374', '\x7b226964223a226576745f756e72656164222c2274797065223a226368617267652e737563636565646564222c2263726561746564223a313736373232363230302c2264617461223a7b226f626a656374223a7b226964223a2263685f756e72656164222c2270616964223a747275652c2263757272656e6379223a22657572222c22616d6f756e74223a337d7d7d');

INSERT INTO hookonce.log_lease VALUES (true, 5432987776132407559, '2026-12-29 17:46:06.943661+00');

INSERT INTO hookonce.log_offsets VALUES ('warehouse', 'shop', 24, 0);
INSERT INTO hookonce.log_offsets VALUES ('billing', 'stripe', 12, 0);

INSERT INTO hookonce.log_sources VALUES ('shop.hints', '5622bbb4-480d-4115-865e-6b5d11efb5fb', '876600:00:00', 0, '1970-01-01 00:00:00+00', NULL);
INSERT INTO hookonce.log_sources VALUES ('stripe.hints', '8ec71f19-a888-4c52-a0bc-4189bbdcc789', '876600:00:00', 2, '2026-12-29 17:45:59.500215+00', NULL);
INSERT INTO hookonce.log_sources VALUES ('shop', '1130e98a-a46a-4f62-b366-fef47e7e951c', '876600:00:00', 28, '2026-12-29 17:46:07.299782+00', NULL);
INSERT INTO hookonce.log_sources VALUES ('stripe', '946ad697-47c8-4186-8f8f-6d7574642ab8', '876600:00:00', 13, '2026-12-29 17:46:07.37929+00', NULL);

INSERT INTO hookonce.migrations VALUES ('log', 1, '2026-12-29 17:45:45.38183+00');
INSERT INTO hookonce.migrations VALUES ('consumer', 1, '2026-12-29 17:45:45.525586+00');
INSERT INTO hookonce.migrations VALUES ('consumer', 2, '2026-12-29 17:45:45.525586+00');
INSERT INTO hookonce.migrations VALUES ('consumer', 3, '2026-12-29 17:45:45.525586+00');
INSERT INTO hookonce.migrations VALUES ('reconcile', 1, '2026-12-29 17:45:45.590197+00');

INSERT INTO hookonce.outbox VALUES (7, 1, 1, NULL, NULL, NULL, '2026-12-29 17:45:57.776155+00', '2026-12-29 17:45:58.035256+00', 422, true, false, true, 'ord_refused', 'parcel.packed', 'the receiver answered 422', 'the receiver answered 422: {"error":"no such address"}', '{"error":"no such address"}', 'PUT', '/parcels/refused', '[["content-type","application/json"]]', '{"grams":250}', '{"parcel":"refused","grams":250}');
INSERT INTO hookonce.outbox VALUES (9, 1, 1, '2122-01-22 23:05:58.496136+00', NULL, '2126-12-30 17:45:58.350227+00', '2026-12-29 17:45:58.239878+00', '2026-12-29 17:45:58.492258+00', 503, false, false, false, 'ord_postponed', 'parcel.packed', 'the receiver answered 503', 'the receiver answered 503: {}', '{}', 'PUT', '/parcels/postponed', '[["content-type","application/json"]]', '{"grams":250}', '{"parcel":"postponed","grams":250}');
INSERT INTO hookonce.outbox VALUES (14, 1, 1, '2026-12-29 17:46:15.609387+00', NULL, '2126-12-30 17:46:05.225187+00', '2026-12-29 17:46:05.140059+00', '2026-12-29 17:46:05.599241+00', 503, false, false, false, 'ord_busy', 'parcel.packed', 'the receiver answered 503', 'the receiver answered 503: {}', '{}', 'PUT', '/parcels/busy', '[["content-type","application/json"]]', '{"grams":250}', '{"parcel":"busy","grams":250}');
INSERT INTO hookonce.outbox VALUES (16, 1, 0, NULL, NULL, NULL, '2026-12-29 17:46:05.589052+00', NULL, NULL, false, false, false, 'ord_slow', 'parcel.packed', NULL, NULL, NULL, 'PUT', '/parcels/queued', '[["content-type","application/json"]]', '{"grams":250}', '{"parcel":"queued","grams":250}');
INSERT INTO hookonce.outbox VALUES (15, 1, 1, '2026-12-29 17:46:13.254591+00', -1344124975843836150, '2126-12-30 17:46:05.511313+00', '2026-12-29 17:46:05.351625+00', NULL, NULL, false, false, false, 'ord_slow', 'parcel.packed', NULL, NULL, NULL, 'PUT', '/parcels/slow', '[["content-type","application/json"]]', '{"grams":250}', '{"parcel":"slow","grams":250}');

INSERT INTO hookonce.positions VALUES ('warehouse', 'shop', 0, 'built-in:1130e98a-a46a-4f62-b366-fef47e7e951c', 24, 8628392542045215225, 0);
INSERT INTO hookonce.positions VALUES ('billing', 'stripe', 0, 'built-in:946ad697-47c8-4186-8f8f-6d7574642ab8', 12, -4615395968515941808, 0);

INSERT INTO hookonce.reconcilers VALUES ('stripe', 421191329162634533, false, '2026-12-29 17:46:15.080337+00');

INSERT INTO hookonce.team_migrations VALUES ('warehouse', '001_tables.sql', '57000d224200d22603bc0f9110fc92fe00a30f8d78dd5a9584af8d7f59be20c6', '2026-12-29 17:45:45.525586+00');
INSERT INTO hookonce.team_migrations VALUES ('billing', '002_spellings.sql', 'aeaf0b87e96236f8e102ef5a90ac5d77b723ff3fc761638c9e75d3a22f4e18f2', '2026-12-29 17:45:45.551093+00');

INSERT INTO public."odd; ""name""" VALUES ('a ''quote''; a \');
INSERT INTO public."odd; ""name""" VALUES ('two '' and -- no comment');
INSERT INTO public."odd; ""name""" VALUES ('A; it''s $1 -- kept café');
INSERT INTO public."odd; ""name""" VALUES ('A;');
INSERT INTO public."odd; ""name""" VALUES ('B;');
INSERT INTO public."odd; ""name""" VALUES ('back\');
INSERT INTO public."odd; ""name""" VALUES ('{:y}');

INSERT INTO public.orders VALUES ('ord_1', 'paid');
INSERT INTO public.orders VALUES ('ord_2', 'paid');
INSERT INTO public.orders VALUES ('ord_3', 'paid');
INSERT INTO public.orders VALUES ('ord_imported', 'paid');

INSERT INTO public.points VALUES ('ch_1', 100);
INSERT INTO public.points VALUES ('ch_connected', 20);

INSERT INTO public.prices VALUES ('price_2', 12.5);

INSERT INTO public.refused VALUES ('refused', 422);
INSERT INTO public.refused VALUES ('discarded', 422);

INSERT INTO public.sent VALUES ('sent');
INSERT INTO public.sent VALUES ('first');
INSERT INTO public.sent VALUES ('monday');
INSERT INTO public.sent VALUES ('ch_1');
INSERT INTO public.sent VALUES ('ch_connected');

INSERT INTO public.stock VALUES ('mug', 97);

INSERT INTO public.subscriptions VALUES ('sub_polled', 'active', 'silver', '2026-01-01 00:00:50+00');
INSERT INTO public.subscriptions VALUES ('sub_1', 'active', 'gold', '2026-01-01 00:03:20+00');
INSERT INTO public.subscriptions VALUES ('sub_settled', 'active', 'fetched', '2026-01-01 00:05:00+00');
INSERT INTO public.subscriptions VALUES ('sub_tied', 'active', 'b', '2026-01-01 00:08:20+00');

SELECT pg_catalog.setval('hookonce.actions_id_seq', 2, true);

SELECT pg_catalog.setval('hookonce.destinations_id_seq', 2, true);

SELECT pg_catalog.setval('hookonce.handlers_id_seq', 12, true);

SELECT pg_catalog.setval('hookonce.held_id_seq', 16, true);

SELECT pg_catalog.setval('hookonce.hints_id_seq', 2, true);

ALTER TABLE ONLY hookonce.actions
    ADD CONSTRAINT actions_pkey PRIMARY KEY (id);

ALTER TABLE ONLY hookonce.asks
    ADD CONSTRAINT asks_pkey PRIMARY KEY (consumer, source);

ALTER TABLE ONLY hookonce.calls
    ADD CONSTRAINT calls_key_destination_key UNIQUE (key, destination);

ALTER TABLE ONLY hookonce.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);

ALTER TABLE ONLY hookonce.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (key, scope, consumer);

ALTER TABLE ONLY hookonce.consumers
    ADD CONSTRAINT consumers_pkey PRIMARY KEY (name);

ALTER TABLE ONLY hookonce.counts
    ADD CONSTRAINT counts_pkey PRIMARY KEY (handler, shard);

ALTER TABLE ONLY hookonce.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (source, stream);

ALTER TABLE ONLY hookonce.destinations
    ADD CONSTRAINT destinations_consumer_name_key UNIQUE (consumer, name);

ALTER TABLE ONLY hookonce.destinations
    ADD CONSTRAINT destinations_pkey PRIMARY KEY (id);

ALTER TABLE ONLY hookonce.guards
    ADD CONSTRAINT guards_pkey PRIMARY KEY (entity, handler);

ALTER TABLE ONLY hookonce.handlers
    ADD CONSTRAINT handlers_pkey PRIMARY KEY (id);

ALTER TABLE ONLY hookonce.held
    ADD CONSTRAINT held_once UNIQUE (event_id, handler, source);

ALTER TABLE ONLY hookonce.held
    ADD CONSTRAINT held_pkey PRIMARY KEY (id);

ALTER TABLE ONLY hookonce.hint_positions
    ADD CONSTRAINT hint_positions_pkey PRIMARY KEY (source, partition);

ALTER TABLE ONLY hookonce.hints
    ADD CONSTRAINT hints_pkey PRIMARY KEY (id);

ALTER TABLE ONLY hookonce.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (event_id, handler, source);

ALTER TABLE ONLY hookonce.log_lease
    ADD CONSTRAINT log_lease_pkey PRIMARY KEY (is_only);

ALTER TABLE ONLY hookonce.log_offsets
    ADD CONSTRAINT log_offsets_pkey PRIMARY KEY (consumer, source);

ALTER TABLE ONLY hookonce.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (source, number);

ALTER TABLE ONLY hookonce.log_sources
    ADD CONSTRAINT log_sources_pkey PRIMARY KEY (source);

ALTER TABLE ONLY hookonce.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (role, version);

ALTER TABLE ONLY hookonce.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);

ALTER TABLE ONLY hookonce.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (consumer, source, partition);

ALTER TABLE ONLY hookonce.reconcilers
    ADD CONSTRAINT reconcilers_pkey PRIMARY KEY (source);

ALTER TABLE ONLY hookonce.team_migrations
    ADD CONSTRAINT team_migrations_pkey PRIMARY KEY (consumer, name);

ALTER TABLE ONLY public.customers
    ADD CONSTRAINT customers_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.stock
    ADD CONSTRAINT stock_pkey PRIMARY KEY (sku);

ALTER TABLE ONLY public.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (id);

CREATE INDEX calls_entity ON hookonce.calls USING btree (entity, destination, id) WHERE (entity IS NOT NULL);

CREATE INDEX calls_event ON hookonce.calls USING btree (event_id);

CREATE INDEX held_counts ON hookonce.held USING btree (handler, state);

CREATE INDEX held_due ON hookonce.held USING btree (due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX held_entity ON hookonce.held USING btree (entity);

CREATE INDEX held_wakes ON hookonce.held USING btree (wakes_with, handler) WHERE (wakes_with IS NOT NULL);

CREATE INDEX log_source_latest_at_number_idx ON hookonce.log USING btree (source, latest_at, number);

CREATE INDEX outbox_due ON hookonce.outbox USING btree (destination, due_at, id) WHERE (due_at IS NOT NULL);

CREATE INDEX outbox_leased ON hookonce.outbox USING btree (destination) WHERE (lease IS NOT NULL);

CREATE INDEX outbox_line ON hookonce.outbox USING btree (entity, destination, id) WHERE ((entity IS NOT NULL) AND (NOT dead));


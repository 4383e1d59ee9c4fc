-- What a consumer keeps beside the team's own tables. Several consumers may share one database.

CREATE TABLE hookonce.consumers (
    name        text PRIMARY KEY,
    -- Raised by a start with other handlers. A process of an earlier generation stands aside.
    generation  bigint NOT NULL,
    fingerprint text NOT NULL,
    handlers    int[] NOT NULL,
    -- Why the consumer is holding its position, and when it last said so.
    trouble     text,
    trouble_at  timestamptz,
    -- When any of its processes last reached the database.
    seen_at     timestamptz NOT NULL DEFAULT now()
);

-- Other tables name a handler by its ID, which keeps their keys narrow and survives a rename.
CREATE TABLE hookonce.handlers (
    id        int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer  text NOT NULL,
    name      text NOT NULL,
    -- Every name that it has had, the first one first.
    names     text[] NOT NULL,
    -- What its claims and its guards are made from, in words.
    of_claims text,
    of_guards text
);

-- Those that the live consumer runs.
CREATE VIEW hookonce.current_handlers AS
SELECT handlers.id, consumer, handlers.name
FROM hookonce.handlers LEFT JOIN hookonce.consumers ON consumers.name = consumer
WHERE handlers.name = '(unreadable)' OR coalesce(handlers.id = ANY(consumers.handlers), true);

CREATE TYPE hookonce.outcome AS ENUM ('applied', 'stale', 'skipped', 'waiting', 'dead', 'discarded');

-- The dedup rows, kept for ever. The event ID leads the key so that an event can be looked up.
CREATE TABLE hookonce.ledger (
    decided_at timestamptz NOT NULL DEFAULT now(),
    handler    int NOT NULL,
    outcome    hookonce.outcome NOT NULL DEFAULT 'applied',
    event_id   text COLLATE "C" NOT NULL,
    -- Here and in other tables: with a slash and the account, if the event has one.
    source     text COLLATE "C" NOT NULL,
    PRIMARY KEY (event_id, handler, source)
);

-- The last event applied to each entity. A row is created and locked before any decision about its entity,
-- and outlives a delete. It is empty if no event has been applied.
CREATE TABLE hookonce.guards (
    -- A hash of the event's values, to tell a real tie from a repeat.
    digest   bigint,
    handler  int NOT NULL,
    rank     smallint,
    entity   text COLLATE "C" NOT NULL,
    -- In billionths: nanoseconds since 1970, for a time.
    version  numeric,
    tie      text,
    sequence numeric,
    event_id text,
    PRIMARY KEY (entity, handler)
) WITH (fillfactor = 70);

-- The once_per values whose effect has run.
CREATE TABLE hookonce.claims (
    key      text COLLATE "C" NOT NULL,
    scope    text COLLATE "C" NOT NULL,
    consumer text COLLATE "C" NOT NULL,
    PRIMARY KEY (key, scope, consumer)
);

-- Waiting events and dead letters, each with its whole record, so that they outlive the log.
CREATE TABLE hookonce.held (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    handler       int NOT NULL,
    source        text COLLATE "C" NOT NULL,
    event_id      text COLLATE "C" NOT NULL,
    event_type    text NOT NULL,
    entity        text COLLATE "C",
    state         hookonce.outcome NOT NULL CONSTRAINT held_is_waiting_or_dead CHECK (state IN ('waiting', 'dead')),
    -- The error less anything from the payload, so that like failures group together.
    cause         text NOT NULL,
    error         text NOT NULL,
    -- It is tried again when an event for this entity is applied, even after it waited too long.
    wakes_with    text COLLATE "C",
    attempts      int NOT NULL DEFAULT 1,
    held_at       timestamptz NOT NULL DEFAULT now(),
    due_at        timestamptz CONSTRAINT waiting_is_due CHECK (state = 'dead' OR due_at IS NOT NULL),
    -- An operator made it due.
    replaying     boolean NOT NULL DEFAULT false,
    received_at   timestamptz NOT NULL,
    key           bytea,
    header_names  bytea[] NOT NULL,
    header_values bytea[] NOT NULL,
    body          bytea NOT NULL,
    CONSTRAINT held_once UNIQUE (event_id, handler, source)
);
CREATE INDEX held_due ON hookonce.held (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX held_wakes ON hookonce.held (wakes_with, handler) WHERE wakes_with IS NOT NULL;
CREATE INDEX held_entity ON hookonce.held (entity);
-- So that counting them reads no bodies.
CREATE INDEX held_counts ON hookonce.held (handler, state);

-- The truth about how far a consumer has read. Kafka's own offsets only show it.
CREATE TABLE hookonce.positions (
    consumer    text NOT NULL,
    source      text NOT NULL,
    partition   int NOT NULL,
    topic_id    text NOT NULL,
    next_offset bigint NOT NULL,
    -- Of the record before next_offset, to notice a log that was written anew.
    fingerprint bigint,
    -- The offset at which the consumer first began.
    origin      bigint NOT NULL,
    PRIMARY KEY (consumer, source, partition)
) WITH (fillfactor = 30);

-- What the log lost before it was read. Without offsets: the log was replaced, and the loss is unknown.
CREATE TABLE hookonce.gaps (
    consumer     text NOT NULL,
    source       text NOT NULL,
    partition    int NOT NULL,
    first_offset bigint,
    records      bigint,
    noticed_at   timestamptz NOT NULL DEFAULT now()
);

-- Running totals, in shards so that processes seldom wait for each other.
CREATE TABLE hookonce.counts (
    handler    int NOT NULL,
    shard      int NOT NULL,
    applied    bigint NOT NULL DEFAULT 0,
    stale      bigint NOT NULL DEFAULT 0,
    skipped    bigint NOT NULL DEFAULT 0,
    duplicates bigint NOT NULL DEFAULT 0,
    ties       bigint NOT NULL DEFAULT 0,
    reconciled bigint NOT NULL DEFAULT 0,
    discarded  bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (handler, shard)
) WITH (fillfactor = 30);

CREATE VIEW hookonce.totals AS
SELECT id, consumer, name, counted.*, coalesce(waiting, 0) AS waiting, coalesce(dead, 0) AS dead
FROM hookonce.handlers
LEFT JOIN (
    SELECT handler AS id, count(*) FILTER (WHERE state = 'waiting') AS waiting, count(*) FILTER (WHERE state = 'dead') AS dead
    FROM hookonce.held GROUP BY handler) held USING (id),
LATERAL (
    SELECT coalesce(sum(applied), 0)::bigint AS applied, coalesce(sum(duplicates), 0)::bigint AS duplicates,
           coalesce(sum(stale), 0)::bigint AS stale, coalesce(sum(skipped), 0)::bigint AS skipped,
           coalesce(sum(ties), 0)::bigint AS ties, coalesce(sum(discarded), 0)::bigint AS discarded,
           coalesce(sum(reconciled), 0)::bigint AS reconciled
    FROM hookonce.counts WHERE handler = id) counted;

-- Who did what.
CREATE TABLE hookonce.actions (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer  text NOT NULL,
    done_at   timestamptz NOT NULL DEFAULT now(),
    actor     text NOT NULL,
    action    text NOT NULL,
    selection text NOT NULL,
    count     bigint NOT NULL,
    event_ids text[] NOT NULL
);

CREATE TABLE hookonce.team_migrations (
    consumer   text NOT NULL,
    name       text NOT NULL,
    checksum   text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (consumer, name)
);

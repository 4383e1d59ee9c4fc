-- What the console keeps in the top-level database. None of it is needed for an event to take effect.

-- The index of one topic. It can be made anew from the log, which stays the only copy of a body.
CREATE TABLE hookonce.event_topics (
    id         int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name       text NOT NULL,
    topic_id   text NOT NULL,
    -- The selectors whose values were indexed.
    search_by  text[] NOT NULL,
    -- Put off for as long as a console keeps it. After that nobody reads it, and it is deleted bit by bit.
    kept_until timestamptz NOT NULL
);

CREATE TABLE hookonce.event_positions (
    topic       int NOT NULL REFERENCES hookonce.event_topics ON DELETE CASCADE,
    partition   int NOT NULL,
    next_offset bigint NOT NULL,
    PRIMARY KEY (topic, partition)
) WITH (fillfactor = 30);

CREATE TABLE hookonce.event_types (
    id    int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic int NOT NULL REFERENCES hookonce.event_topics ON DELETE CASCADE,
    name  text COLLATE "C" NOT NULL,
    UNIQUE (topic, name)
);

-- One row for each record in the log.
CREATE TABLE hookonce.event_deliveries (
    received_at timestamptz NOT NULL,
    number      bigint NOT NULL,
    topic       int NOT NULL,
    partition   int NOT NULL,
    type        int NOT NULL,
    -- The log holds no earlier delivery of its event.
    is_first    boolean NOT NULL,
    id          text COLLATE "C" NOT NULL,
    entity      text COLLATE "C",
    account     text COLLATE "C",
    -- As text, since a provider may give nanoseconds.
    time        text NOT NULL,
    via         text NOT NULL,
    -- Hashes of the values that it is searched by.
    terms       bigint[],
    PRIMARY KEY (topic, partition, number)
);
-- Any listing is a merge of the types that it covers, so a rare type is as quick as a common one.
CREATE INDEX event_deliveries_listed ON hookonce.event_deliveries (type, received_at, partition, number) WHERE is_first;
-- By hashes, which take less than half the room.
CREATE INDEX event_deliveries_id ON hookonce.event_deliveries (hashtext(id));
CREATE INDEX event_deliveries_entity ON hookonce.event_deliveries (hashtext(entity), received_at) WHERE entity IS NOT NULL;
CREATE INDEX event_deliveries_terms ON hookonce.event_deliveries USING gin (terms) WHERE terms IS NOT NULL;

-- A job that one console at a time does, and what it leaves to the next.
CREATE TABLE hookonce.console_leases (
    name       text PRIMARY KEY,
    holder     bigint NOT NULL,
    held_until timestamptz NOT NULL,
    state      text
) WITH (fillfactor = 10);

CREATE TABLE hookonce.console_sessions (
    -- Of the cookie, which cannot be made from it.
    hash    text PRIMARY KEY,
    ends_at timestamptz NOT NULL
);

-- What the reconciler keeps in the top-level database. All of it can be lost: events are then asked for again.

-- The one process that works on a source.
CREATE TABLE hookonce.reconcilers (
    source     text PRIMARY KEY,
    holder     bigint NOT NULL,
    -- `reconcile --once` takes over from a standing reconciler, and gives way to nobody.
    is_once    boolean NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE TABLE hookonce.cursors (
    source    text NOT NULL,
    -- One list of the API, such as a connected account's events.
    stream    text NOT NULL,
    -- Nothing older is asked for.
    since     timestamptz NOT NULL,
    -- All that the API had before this is in the log.
    until     timestamptz NOT NULL,
    -- Seconds between polls, for whoever has no api settings to read.
    every     float8 NOT NULL,
    tried_at  timestamptz,
    polled_at timestamptz,
    failures  int NOT NULL DEFAULT 0,
    error     text,
    PRIMARY KEY (source, stream)
);

-- Every hint before it has been dealt with.
CREATE TABLE hookonce.hint_positions (
    source      text NOT NULL,
    partition   int NOT NULL,
    topic_id    text NOT NULL,
    next_offset bigint NOT NULL,
    PRIMARY KEY (source, partition)
);

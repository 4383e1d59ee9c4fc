-- What a change of config must not confuse.

-- Versions that were read from different places do not compare. An entity version names its place by a hash,
-- or by NULL for the place that its handler began with.
ALTER TABLE hookonce.handlers ADD first_version text;
ALTER TABLE hookonce.guards ADD definition bigint;

-- Every source that it has read. NULL for a handler that has not run since this column was added.
ALTER TABLE hookonce.handlers ADD sources text[];
-- Those that its handlers read now, likewise.
ALTER TABLE hookonce.consumers ADD sources text[];

-- A source that a running consumer has taken on, until its positions are set to that moment.
CREATE TABLE hookonce.added_sources (
    consumer text NOT NULL,
    source   text NOT NULL,
    added_at timestamptz NOT NULL,
    PRIMARY KEY (consumer, source)
);

-- The built-in log: one partition for each source.
CREATE TABLE hookonce.log_sources (
    source      text COLLATE "C" PRIMARY KEY,
    id          uuid NOT NULL DEFAULT gen_random_uuid(),
    retention   interval NOT NULL,
    -- A writer keeps this row locked until it commits, so records become visible in the order of their offsets.
    next_offset bigint NOT NULL DEFAULT 0,
    latest_at   timestamptz NOT NULL DEFAULT 'epoch',
    -- The first offset that was moved to Kafka.
    moved_from  bigint
) WITH (fillfactor = 10);

CREATE TABLE hookonce.log (
    source    text COLLATE "C" NOT NULL,
    number    bigint NOT NULL,
    -- The latest time of receipt up to this record, which never goes back as a clock can.
    latest_at timestamptz NOT NULL,
    key       bytea,
    -- A name, its value, the next name, and so on, each after its length in four bytes, big-endian.
    headers   bytea NOT NULL,
    body      bytea NOT NULL,
    PRIMARY KEY (source, number)
);
CREATE INDEX ON hookonce.log (source, latest_at, number);

-- What Kafka keeps for a group. It tells a consumer in another database that it has been restored.
CREATE TABLE hookonce.log_offsets (
    consumer    text NOT NULL,
    source      text NOT NULL,
    next_offset bigint NOT NULL,
    origin      bigint NOT NULL,
    PRIMARY KEY (consumer, source)
) WITH (fillfactor = 10);

-- The one process that runs on this log. A row, since a session's lock does not pass through a pooler.
CREATE TABLE hookonce.log_lease (
    is_only    boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    holder     bigint NOT NULL,
    renewed_at timestamptz NOT NULL
) WITH (fillfactor = 10);

-- Several times faster than the default, where the server has it.
DO $$ BEGIN
    ALTER TABLE hookonce.log ALTER body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN END $$;

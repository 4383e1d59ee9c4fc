-- How each mirror last compared with its provider, and whose turn it is to compare it.
CREATE TABLE hookonce.verifications (
    consumer    text NOT NULL,
    mirror      text NOT NULL,
    -- The end of the last try, or else when the schedule began.
    tried_at    timestamptz NOT NULL DEFAULT now(),
    -- Put off for as long as a process is at it.
    busy_until  timestamptz NOT NULL DEFAULT '-infinity',
    -- Of the last try that got through: its end, the objects that it left wrong, and whether it left any out.
    verified_at timestamptz,
    wrong       bigint NOT NULL DEFAULT 0,
    is_partial  boolean NOT NULL DEFAULT false,
    -- Of the last try, if it failed.
    error       text,
    PRIMARY KEY (consumer, mirror)
);

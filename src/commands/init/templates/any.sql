CREATE TABLE events (
    id          text NOT NULL,
    type        text NOT NULL,
    entity      text,
    happened_at timestamptz NOT NULL,
    body        jsonb NOT NULL
);

CREATE TABLE event_counts (
    type  text PRIMARY KEY,
    total bigint NOT NULL
);

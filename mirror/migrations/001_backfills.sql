-- How far an unfinished backfill has come. If it is lost, the next one begins anew.
CREATE TABLE hookonce.backfills (
    source text PRIMARY KEY,
    state  text NOT NULL
);

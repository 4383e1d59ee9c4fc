-- A source whose hints are failing to be fetched, for `status`.
CREATE TABLE hookonce.fetch_troubles (
    source text PRIMARY KEY,
    error  text NOT NULL
);

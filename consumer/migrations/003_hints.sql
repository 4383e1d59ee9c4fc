-- What a consumer wants the reconciler to fetch.

-- Ties, on their way to the log. Each is written in the transaction that met it, as a line of an export.
CREATE TABLE hookonce.hints (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer text NOT NULL,
    line     text NOT NULL
);

-- When each `ask` query last ran, in whichever process.
CREATE TABLE hookonce.asks (
    consumer text NOT NULL,
    source   text NOT NULL,
    asked_at timestamptz NOT NULL,
    PRIMARY KEY (consumer, source)
);

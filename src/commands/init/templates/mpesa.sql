CREATE TABLE payments (
    id        text PRIMARY KEY,
    reference text,
    amount    numeric NOT NULL,
    paid_at   timestamptz NOT NULL
);

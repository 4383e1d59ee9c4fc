CREATE TABLE payments (
    id        text PRIMARY KEY,
    reference text NOT NULL,
    amount    bigint NOT NULL,
    currency  text NOT NULL
);

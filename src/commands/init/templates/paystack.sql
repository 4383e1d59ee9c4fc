CREATE TABLE charges (
    id        bigint PRIMARY KEY,
    reference text NOT NULL,
    amount    bigint NOT NULL,
    currency  text NOT NULL
);

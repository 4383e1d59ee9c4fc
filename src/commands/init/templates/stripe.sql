CREATE TABLE charges (
    id       text PRIMARY KEY,
    status   text NOT NULL,
    amount   bigint NOT NULL,
    refunded bigint NOT NULL,
    currency text NOT NULL
);

CREATE TABLE charges (
    id       text PRIMARY KEY,
    status   text NOT NULL,
    amount   bigint NOT NULL,
    refunded bigint NOT NULL,
    currency text NOT NULL
);

CREATE TABLE subscriptions (
    id       text PRIMARY KEY,
    customer text NOT NULL,
    status   text NOT NULL
);

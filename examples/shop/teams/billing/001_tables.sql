CREATE TABLE charges (
    id              text PRIMARY KEY,
    customer        text,
    amount          bigint NOT NULL,
    amount_refunded bigint NOT NULL,
    currency        text NOT NULL,
    status          text NOT NULL
);

CREATE TABLE subscriptions (
    id         text PRIMARY KEY,
    customer   text NOT NULL,
    status     text NOT NULL,
    changed_at timestamptz NOT NULL
);

CREATE TABLE invoices (
    id       text PRIMARY KEY,
    customer text,
    total    bigint NOT NULL,
    status   text
);

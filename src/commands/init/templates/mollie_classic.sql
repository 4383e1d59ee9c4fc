CREATE TABLE payments (
    id       text PRIMARY KEY,
    status   text NOT NULL,
    amount   numeric NOT NULL,
    refunded numeric,
    currency text NOT NULL
);

CREATE TABLE payments (
    id       bigint PRIMARY KEY,
    state    text NOT NULL,
    amount   bigint NOT NULL,
    currency text NOT NULL
);

CREATE TABLE orders (
    id               bigint PRIMARY KEY,
    name             text NOT NULL,
    financial_status text,
    total            numeric NOT NULL,
    currency         text NOT NULL
);

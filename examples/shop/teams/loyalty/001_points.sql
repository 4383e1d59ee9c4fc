CREATE TABLE points (
    customer text PRIMARY KEY,
    total    bigint NOT NULL
);

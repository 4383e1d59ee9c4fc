CREATE TABLE issues (
    id         bigint PRIMARY KEY,
    repository text NOT NULL,
    number     int NOT NULL,
    title      text NOT NULL,
    state      text
);

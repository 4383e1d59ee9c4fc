-- The rows that a waiting event and a dead letter lack.
INSERT INTO customers (id) VALUES ('cus_1');
INSERT INTO stock VALUES ('teapot', 10);

CREATE TABLE payments (order_id text PRIMARY KEY, paid bigint NOT NULL, refunded bigint NOT NULL DEFAULT 0);

-- Events that a handler had to order by their time of receipt.
ALTER TABLE hookonce.counts ADD COLUMN untimed bigint NOT NULL DEFAULT 0;

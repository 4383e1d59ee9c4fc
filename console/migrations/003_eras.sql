-- An index that has no positions is begun anew, from the log.
TRUNCATE hookonce.event_positions, hookonce.event_deliveries;

-- Logged, they add over half to the WAL. A crash empties both together.
ALTER TABLE hookonce.event_positions SET UNLOGGED;
ALTER TABLE hookonce.event_deliveries SET UNLOGGED;

-- These two begin with the era, which is a stretch of offsets; a term has it in its first bits. So new rows touch few
-- pages, however long the log is.
DROP INDEX hookonce.event_deliveries_entity, hookonce.event_deliveries_terms;
CREATE INDEX event_deliveries_entity ON hookonce.event_deliveries ((number >> 14), hashtext(entity), received_at) WHERE entity IS NOT NULL;
-- A search asks for a term in every era, and each would be compared with a whole pending list.
CREATE INDEX event_deliveries_terms ON hookonce.event_deliveries USING gin (terms) WITH (fastupdate = off) WHERE terms IS NOT NULL;

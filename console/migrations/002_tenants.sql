-- As `event_deliveries_listed`, for one tenant. An event with no account costs nothing here.
CREATE INDEX event_deliveries_of_tenant
ON hookonce.event_deliveries (split_part(account, '/', 1), type, received_at, partition, number) WHERE is_first AND account IS NOT NULL;

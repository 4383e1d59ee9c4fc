-- Those of a handler's sources that it has started with as having tenants.
ALTER TABLE hookonce.handlers ADD sources_with_tenants text[] NOT NULL DEFAULT '{}';

-- A database for each team. This is for psql, and can be run again.
SELECT format('CREATE DATABASE %I', team) FROM unnest(ARRAY['billing', 'loyalty', 'warehouse']) team
WHERE team NOT IN (SELECT datname FROM pg_database) \gexec

-- A checksum rests on how the file is cut into statements; so here's all that makes cutting hard.
BEGIN;
/* A comment; /* with another inside */ and a lone ' */
CREATE TABLE "odd; ""name""" (said text); -- it's after a statement

CREATE FUNCTION shout(words text) RETURNS text LANGUAGE plpgsql AS $body$
BEGIN
    -- Inside the quotes; so it counts.
    RETURN upper($1) || $$; it's $1 -- kept$$;
END $body$;

INSERT INTO "odd; ""name""" VALUES
	(E'a \'quote\'; a \\'),   ('two '' and -- no comment'),
	(shout('a')/**/|| ' café'), (e'\x41;'), (U&'\0042;'), ('back\'), ((ARRAY['x', ':y'])[2:2]::text);
COMMIT;

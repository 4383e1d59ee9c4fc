-- A row for each time that it runs.
INSERT INTO prices VALUES (:event, :price);

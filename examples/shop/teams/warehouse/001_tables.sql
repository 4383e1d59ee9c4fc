CREATE TABLE orders (
    id     text PRIMARY KEY,
    status text NOT NULL
);

CREATE TABLE stock (
    sku     text PRIMARY KEY,
    on_hand int NOT NULL
);

INSERT INTO stock VALUES ('mug', 100), ('tea', 100);

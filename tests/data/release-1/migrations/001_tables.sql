-- The tables of effects have no key, so that a repeat shows.
CREATE TABLE points (charge text, amount bigint);
CREATE TABLE prices (event text, price numeric);
CREATE TABLE sent (what text);
CREATE TABLE refused (parcel text, status int);

CREATE TABLE subscriptions (id text PRIMARY KEY, status text, plan text, changed_at timestamptz);
CREATE TABLE orders (id text PRIMARY KEY, status text);
CREATE TABLE customers (id text PRIMARY KEY, city text, region text);
CREATE TABLE stock (sku text PRIMARY KEY, on_hand int NOT NULL);
INSERT INTO stock VALUES ('mug', 100);

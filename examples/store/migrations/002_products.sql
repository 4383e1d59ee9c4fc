-- The application keeps its products. These are the ones in events/.
INSERT INTO store_product (sku, on_hand) VALUES ('mug', 100), ('tea', 100), ('pot', 100);

CREATE TABLE customers (id integer PRIMARY KEY, ssn varchar(20), name varchar(40), email varchar(40), country varchar(20), created_at timestamp);
CREATE TABLE products (id integer PRIMARY KEY, title varchar(40), category varchar(20), price numeric(10, 2));
CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer, product_id integer, quantity integer, total numeric(10, 2), status varchar(20), placed_at timestamp);
CREATE TABLE payroll (id integer);
INSERT INTO payroll VALUES (1), (2), (3), (4), (5), (6);
INSERT INTO customers SELECT a.id * 6 + b.id, 'synthetic', 'Synthetic', 'a@example.com', 'PT', '2026-01-02 03:04:05' FROM payroll a, payroll b;
INSERT INTO products SELECT id, 'Synthetic', 'tools', id FROM customers;
INSERT INTO orders SELECT id, id, id, 2, id * 2, 'paid', created_at FROM customers;

-- Keys of GROUP BY, DISTINCT and ORDER BY that an optimiser might take for needless, and the orders
-- that PostgreSQL keeps without being asked.

-- case: computed-column-before-a-key
WITH firsts AS (SELECT date_trunc('month', min(ordered_at)) AS month, product_id FROM sales.orders GROUP BY product_id),
sold AS (SELECT month, product_id, sum(quantity) AS units FROM firsts JOIN sales.orders USING (product_id) GROUP BY 1, 2)
SELECT month, count(*), sum(units) FROM sold GROUP BY month ORDER BY month;
SELECT * FROM (SELECT sum(quantity) % 2 AS odd, product_id FROM sales.orders GROUP BY 2) t ORDER BY odd, product_id DESC;
SELECT odd, count(*) FROM (SELECT DISTINCT * FROM (SELECT sum(quantity) % 2 AS odd, product_id FROM sales.orders GROUP BY 2) t) d GROUP BY odd;

-- case: key-of-one-side-of-a-join
SELECT s.segment, p.id % 3, count(*) FROM (SELECT DISTINCT segment FROM customers) s, sales.products p GROUP BY 1, 2 ORDER BY 1, 2 DESC;

-- case: key-repeated-by-a-set
SELECT status, n FROM (SELECT status, min(quantity) + 2 AS top FROM sales.orders GROUP BY 1) s, generate_series(1, top) n ORDER BY 1, 2 DESC;
SELECT country, row_number() OVER (ORDER BY country) AS n
FROM (SELECT country FROM customers EXCEPT ALL SELECT 'DE') t ORDER BY 1, 2 DESC;

-- case: constant-only-within-each-branch
SELECT 'b' AS source, id FROM sales.products UNION ALL SELECT 'a', id + 500 FROM sales.orders ORDER BY 1, 2 LIMIT 4;
SELECT source, count(*) FROM (SELECT 1 AS source, id FROM customers UNION ALL SELECT 2, id FROM customers) t GROUP BY source;

-- case: constant-only-before-padding
SELECT c.id, p.one FROM customers c LEFT JOIN (SELECT id, 1 AS one FROM sales.products WHERE id % 2 = 0) p USING (id) ORDER BY p.one, c.id;

-- case: offset-alone
SELECT id FROM (SELECT id FROM customers ORDER BY name DESC, id OFFSET 33) t WHERE id > 0 ORDER BY id;

-- case: join-of-sorted-inputs
SELECT c.segment, p.id FROM (SELECT * FROM customers ORDER BY segment LIMIT 99) c
JOIN (SELECT * FROM sales.products ORDER BY id LIMIT 99) p ON c.id % 2 = p.id % 2 ORDER BY 1, 2;

-- case: distinct-with-a-limit
SELECT DISTINCT segment, count(*) OVER (PARTITION BY segment) FROM customers LIMIT 50;
SELECT count(*) FROM (SELECT DISTINCT customer_id FROM sales.orders LIMIT 7 OFFSET 2) t;

-- case: windows-over-constants
SELECT n, count(*) OVER (PARTITION BY n), rank() OVER (ORDER BY id DESC) FROM (SELECT id, (SELECT max(id) FROM customers) AS n FROM sales.products) t;

-- case: windows-that-differ-only-by-clause
SELECT id, rank() OVER (PARTITION BY segment), rank() OVER (ORDER BY segment) FROM customers;

-- case: ties-on-a-window
SELECT min(weight_kg) OVER (PARTITION BY id % 3) FROM sales.products ORDER BY 1 FETCH FIRST 2 ROWS WITH TIES;

-- case: sets-follow-the-sort
SELECT id, generate_series(3, 1, -1) FROM customers ORDER BY name, id LIMIT 8;
SELECT id, unnest(tags), generate_series(1, (SELECT 2)) FROM customers ORDER BY id DESC;
SELECT array(SELECT generate_series(id, id + 20) FROM (SELECT id FROM customers ORDER BY id DESC) t);
SELECT id, generate_series(1, 3) AS n FROM customers ORDER BY n DESC, id;

-- case: sets-follow-distinct-on
SELECT DISTINCT ON (segment) segment, id, generate_series(1, 2) FROM customers ORDER BY segment, id;
SELECT DISTINCT ON (segment) segment, generate_series(1, 1) FROM customers;

-- case: sorted-subquery-breaks-ties
SELECT DISTINCT ON (segment) segment, id FROM (SELECT * FROM customers ORDER BY segment, id DESC) t ORDER BY segment;
SELECT id, first_value(id) OVER w, array_agg(id) OVER w FROM (SELECT * FROM customers ORDER BY segment, id DESC) t WINDOW w AS (PARTITION BY segment);

-- case: using-a-pattern-operator
SELECT name FROM customers ORDER BY name USING ~>~;

-- case: volatile-values-are-drawn-once
SELECT count(*) FROM sales.orders WHERE floor(random() * 3) IN (0, 1, 2);
SELECT count(*) FROM sales.orders WHERE (floor(random() * 2), 0) < (1, 1);
SELECT count(DISTINCT n) <= 2, max(n) > 200 FROM (SELECT count(*) OVER (PARTITION BY floor(random() * 2)) AS n FROM sales.orders) t;
SELECT bool_and(r >= before) FROM (SELECT r, lag(r) OVER () AS before FROM (SELECT nullif(random(), 2) AS r FROM customers ORDER BY nullif(random(), 2)) s) t;

-- case: sorted-subquery-feeds-any-json-aggregate
SELECT json_agg_strict(referrer_id), json_object_agg_unique(id, segment) FROM (SELECT * FROM customers ORDER BY name DESC, id) t;

-- case: volatile-value-beside-a-set
SELECT count(DISTINCT r), count(DISTINCT s) FROM (SELECT generate_series(1, 3), random() AS r, nullif(random(), 2) AS s) t;
SELECT count(DISTINCT u) FROM (SELECT id, generate_series(1, 3), gen_random_uuid() AS u FROM customers ORDER BY id) t;
SELECT count(DISTINCT r) FROM (SELECT generate_series(1, 3), random() AS r FROM customers ORDER BY r) t;

-- case: sets-with-ties
SELECT g, generate_series(1, 2) FROM (VALUES (1), (2), (1)) t(g) ORDER BY g FETCH FIRST 1 ROW WITH TIES;

-- case: sorted-sets-in-subqueries
SELECT sum(n) FROM generate_series(1, 50000) i, LATERAL (SELECT generate_series(1, 2) AS n ORDER BY i) l;
SELECT id, array(SELECT generate_series(o.quantity, 8, -1) FROM sales.orders o WHERE o.customer_id = c.id ORDER BY o.id) FROM customers c;
SELECT id, n FROM customers c, LATERAL (SELECT generate_series(o.quantity, 1, -1) AS n FROM sales.orders o WHERE o.customer_id = c.id ORDER BY o.id LIMIT 3) l;
SELECT * FROM (SELECT id, generate_series(3, 1, -1) FROM customers ORDER BY name, id) t WHERE id = 7;

-- case: sorted-rows-without-columns
SELECT sum(r), count(*) FROM (SELECT dense_rank() OVER (ORDER BY NULL::bool = (SELECT true)) AS r FROM (SELECT FROM customers UNION ALL SELECT FROM generate_series(1, 30000)) t) w;
SELECT sum(r) FROM (SELECT row_number() OVER (PARTITION BY NULL::bool = (SELECT true)) AS r FROM (SELECT FROM customers UNION ALL SELECT FROM generate_series(1, 30000)) t) w;
SELECT sum(r) FROM (SELECT count(*) OVER (ORDER BY NULL::int + (SELECT id FROM customers WHERE id = 1)) AS r FROM (SELECT FROM customers UNION ALL SELECT FROM generate_series(1, 30000)) t) w;
SELECT count(*) FROM (SELECT FROM (SELECT FROM customers UNION ALL SELECT FROM generate_series(1, 30000)) t ORDER BY NULL::bool = (SELECT true) LIMIT 50 OFFSET 3) s;
SELECT count(DISTINCT r) FROM (SELECT rank() OVER (ORDER BY random()) AS r FROM (SELECT FROM customers UNION ALL SELECT FROM customers) t) w;

-- Subqueries in every position, with NULLs, empty inputs and deep correlation.

-- case: not-in-null-or
SELECT id FROM customers WHERE id NOT IN (SELECT referrer_id FROM customers) OR id = 3;

-- case: not-in-null
SELECT id FROM customers WHERE id NOT IN (SELECT referrer_id FROM customers);

-- case: null-not-in-empty
SELECT id FROM customers WHERE referrer_id NOT IN (SELECT id FROM empty_events);

-- case: in-as-value
SELECT id, referrer_id IN (SELECT id FROM customers WHERE id < 9) AS a, id IN (SELECT referrer_id FROM customers) AS b, referrer_id IN (SELECT id FROM empty_events) AS c FROM customers;

-- case: correlated-not-in
SELECT id FROM customers c WHERE referrer_id NOT IN (SELECT referrer_id FROM customers d WHERE d.country = c.country AND d.id <> c.id);

-- case: correlated-in-as-value
SELECT id, referrer_id IN (SELECT referrer_id FROM customers d WHERE d.country = c.country AND d.id > c.id) AS a FROM customers c;

-- case: row-in
SELECT id, (country, segment) IN (SELECT country, segment FROM customers WHERE id < 6) AS a FROM customers;

-- case: row-not-in
SELECT id FROM customers WHERE (country, referrer_id) NOT IN (SELECT country, referrer_id FROM customers WHERE id < 9);

-- case: all-and-any
SELECT id, credit_limit > ALL (SELECT credit_limit FROM customers WHERE id < 5) AS a, credit_limit < ANY (SELECT credit_limit FROM customers) AS b, id <> ALL (SELECT id FROM empty_events) AS c FROM customers;

-- case: like-any
SELECT id FROM customers WHERE name LIKE ANY (SELECT left(name, 1) || '%' FROM customers WHERE id < 3);

-- case: count-of-nothing
SELECT id FROM customers c WHERE (SELECT count(*) FROM sales.orders o WHERE o.customer_id = c.id AND amount > 1200) = 0;

-- case: count-plus-outer
SELECT id, (SELECT count(*) + c.id FROM sales.orders o WHERE o.customer_id = c.id AND amount > 1200) AS n FROM customers c;

-- case: coalesced-sum
SELECT id FROM customers c WHERE 10 > (SELECT coalesce(sum(quantity), 0) FROM sales.orders o WHERE o.customer_id = c.id AND amount > 1000);

-- case: having-hides-row
SELECT id, (SELECT count(*) FROM sales.orders o WHERE o.customer_id = c.id HAVING count(*) < 15) AS n FROM customers c;

-- case: grouped-inner
SELECT id, (SELECT count(*) FROM sales.orders o WHERE o.customer_id = c.id GROUP BY customer_id) AS n FROM customers c;

-- case: running-total
SELECT id, (SELECT sum(price) FROM sales.products q WHERE q.id <= p.id) AS total FROM sales.products p;

-- case: outer-in-aggregate
SELECT id, (SELECT sum(q.price * p.id) FROM sales.products q WHERE q.category = p.category) AS total FROM sales.products p;

-- case: duplicate-outer-rows
SELECT country, (SELECT count(*) FROM customers d WHERE d.country < c.country) AS n FROM (SELECT country FROM customers) c;

-- case: exists-or
SELECT id FROM customers c WHERE id < 3 OR EXISTS (SELECT FROM customers d WHERE d.referrer_id = c.id AND d.credit_limit > c.credit_limit);

-- case: exists-of-aggregate
SELECT id FROM customers c WHERE EXISTS (SELECT max(id) FROM empty_events e WHERE e.id = c.id);

-- case: exists-limit-zero
SELECT id FROM customers c WHERE NOT EXISTS (SELECT 1 FROM customers d WHERE d.id = c.id LIMIT 0) AND id < 4;

-- case: exists-offset
SELECT id FROM customers c WHERE EXISTS (SELECT 1 FROM sales.orders o WHERE o.customer_id = c.id OFFSET 18);

-- case: exists-union
SELECT id FROM customers c WHERE EXISTS (SELECT 1 FROM customers d WHERE d.referrer_id = c.id UNION ALL SELECT 1 WHERE c.id = 40);

-- case: two-levels
SELECT id FROM customers c WHERE EXISTS (SELECT FROM sales.orders o WHERE o.customer_id = c.id AND o.amount > (SELECT max(price) * 4 FROM sales.products p WHERE p.id = o.product_id AND p.id < c.id));

-- case: skipped-level
SELECT id, (SELECT (SELECT c.id + 1)) AS a, (SELECT max(x) FROM (SELECT p.id + c.id AS x FROM sales.products p) s) AS b FROM customers c;

-- case: guarded-by-case
SELECT id, CASE WHEN id > 100 THEN (SELECT o.id FROM sales.orders o WHERE o.customer_id = c.id) END AS a FROM customers c;

-- case: too-many-rows
-- error
SELECT (SELECT o.id FROM sales.orders o WHERE o.customer_id = c.id) FROM customers c;

-- case: in-having
SELECT customer_id FROM sales.orders GROUP BY 1 HAVING count(*) IN (SELECT id FROM sales.products) AND sum(amount) > (SELECT credit_limit FROM customers c WHERE c.id = customer_id);

-- case: in-aggregate-argument
SELECT country, sum((SELECT count(*) FROM sales.orders o WHERE o.customer_id = c.id)) AS n FROM customers c GROUP BY 1;

-- case: as-group-key
SELECT (SELECT country FROM customers c WHERE c.id = o.customer_id) AS country, count(*) AS n FROM sales.orders o GROUP BY 1;

-- case: ungrouped-outer-column
-- error
SELECT (SELECT name FROM customers d WHERE d.id = c.id) FROM customers c GROUP BY country;

-- case: in-order-by
SELECT id FROM customers c ORDER BY (SELECT max(amount) FROM sales.orders o WHERE o.customer_id = c.id), id;

-- case: in-window
SELECT id, rank() OVER (ORDER BY (SELECT count(*) FROM sales.orders o WHERE o.customer_id = c.id)) AS r FROM customers c;

-- case: in-limit
SELECT id FROM customers ORDER BY id LIMIT (SELECT count(*) FROM sales.products) OFFSET (SELECT 2);

-- case: in-values
VALUES ((SELECT max(id) FROM customers), 'a'), (2, (SELECT min(name) FROM customers));

-- case: in-left-join
SELECT c.id, o.id FROM customers c LEFT JOIN sales.orders o ON o.id = (SELECT max(id) FROM sales.orders l WHERE l.customer_id = c.id);

-- case: in-left-join-both-sides
SELECT c.id, p.id FROM customers c LEFT JOIN sales.products p ON EXISTS (SELECT FROM sales.orders o WHERE o.customer_id = c.id AND o.product_id = p.id AND o.amount > 1000);

-- case: in-full-join
SELECT c.id, p.id FROM customers c FULL JOIN sales.products p ON p.id = c.id AND p.id IN (SELECT product_id FROM sales.orders WHERE amount > 1200);

-- case: row-equals-subquery
SELECT id FROM customers WHERE (country, segment) = (SELECT country, segment FROM customers WHERE id = 2);

-- case: over-unnest
SELECT id, (SELECT sum(x) FROM unnest(c_ints) x) AS a, EXISTS (SELECT FROM unnest(c_texts) t WHERE t > 'a') AS b, ARRAY(SELECT x FROM unnest(c_ints) x ORDER BY 1 DESC) AS c FROM all_types;

-- case: exists-over-unnest
SELECT id FROM customers WHERE EXISTS (SELECT FROM unnest(tags) t WHERE t LIKE 'v%');

-- case: array-keeps-order
SELECT id, ARRAY(SELECT t FROM unnest(tags) t) AS a, (SELECT string_agg(t, '+') FROM unnest(tags) t) AS b FROM customers;

-- case: lateral-left-limit
SELECT c.id, o.id FROM customers c LEFT JOIN LATERAL (SELECT id, amount FROM sales.orders WHERE customer_id = c.id ORDER BY amount DESC, id LIMIT 2 OFFSET 1) o ON o.amount > 800;

-- case: lateral-constant
SELECT c.id, s.one, s.own FROM customers c LEFT JOIN LATERAL (SELECT 1 AS one, c.id AS own FROM customers d WHERE d.referrer_id = c.id) s ON true;

-- case: lateral-values
SELECT p.id, v.k, v.x FROM sales.products p, LATERAL (VALUES ('price', price::float8), ('weight', weight_kg)) v(k, x);

-- case: lateral-window
SELECT p.id, s.r FROM sales.products p, LATERAL (SELECT rank() OVER (ORDER BY q.price) AS r FROM sales.products q WHERE q.category = p.category) s;

-- case: lateral-limit-by-row
SELECT p.id, s.id FROM sales.products p, LATERAL (SELECT id FROM customers ORDER BY id LIMIT p.id % 3) s;

-- case: lateral-unnest-on
SELECT c.id, t FROM customers c LEFT JOIN unnest(c.tags) t ON t = 'vip';

-- case: lateral-ordinality
SELECT a.id, u.* FROM all_types a LEFT JOIN LATERAL unnest(a.c_ints, a.c_texts) WITH ORDINALITY u ON true;

-- case: not-lateral
-- error
SELECT * FROM customers c, (SELECT c.id) s;

-- case: lateral-right-join
-- error
SELECT * FROM customers c RIGHT JOIN LATERAL (SELECT c.id) s ON true;

-- case: correlated-cte
SELECT id, (WITH mine AS (SELECT amount FROM sales.orders WHERE customer_id = c.id) SELECT count(*) FROM mine a, mine b WHERE a.amount < b.amount) AS n FROM customers c WHERE id < 6;

-- case: too-many-columns
-- error
SELECT 1 WHERE 1 IN (SELECT 1, 2);

-- case: spelt-again-as-key
SELECT DISTINCT (SELECT country FROM customers c WHERE c.id = o.customer_id) AS country, count(*) AS n FROM sales.orders o
WHERE (SELECT country FROM customers c WHERE c.id = o.customer_id) <> 'US'
GROUP BY (SELECT country FROM customers c WHERE c.id = o.customer_id) ORDER BY (select country from customers c where c.id = o.customer_id);

-- case: an-aggregate-of-the-outer-query
SELECT (SELECT max(c.id)) FROM customers c;
SELECT country, (SELECT name FROM customers WHERE id = max(c.id)), (SELECT count(*) + sum(c.id) FILTER (WHERE c.active) FROM sales.products) FROM customers c GROUP BY 1;
SELECT country FROM customers c GROUP BY 1 HAVING EXISTS (SELECT FROM sales.orders WHERE customer_id IN (SELECT max(c.id)));
SELECT id, (SELECT sum(c.id) FILTER (WHERE p.id < 3) FROM sales.products p) FROM customers c;

-- case: an-aggregate-of-the-outer-query-obeys-its-clause
-- error
SELECT id FROM customers c WHERE id = (SELECT max(c.id));
-- error
SELECT id, (SELECT max(c.id)) FROM customers c;

-- case: grouped-by-a-membership
SELECT (id, active) NOT IN (SELECT id, true FROM sales.products), count(*) FROM customers GROUP BY (id, active) NOT IN (SELECT id, true FROM sales.products);
SELECT id IN (SELECT referrer_id FROM customers), id + 1 IN (SELECT referrer_id FROM customers) FROM customers WHERE id IN (SELECT referrer_id FROM customers) OR id < 9;

-- case: right-join-on-both-sides
SELECT c.id, p.id FROM customers c RIGHT JOIN sales.products p ON EXISTS (SELECT FROM sales.orders WHERE customer_id = c.id AND product_id = p.id AND quantity = 9);

-- case: volatile-table-runs-once-for-all-rows
WITH drawn AS (SELECT id, random() AS r FROM customers)
SELECT count(*) FROM drawn a WHERE r = (SELECT r FROM drawn b WHERE b.id >= a.id ORDER BY id LIMIT 1) AND id < 30;
WITH drawn AS (SELECT id, random() AS r FROM customers)
SELECT count(DISTINCT (SELECT r FROM drawn WHERE drawn.id > -p.id ORDER BY id LIMIT 1)) FROM sales.products p;
WITH RECURSIVE drawn AS (SELECT random() AS r), steps(n, r) AS (SELECT 0, NULL::float8 UNION ALL SELECT n + 1, drawn.r FROM steps, drawn WHERE n < 5)
SELECT count(DISTINCT r) FROM steps;
WITH drawn AS NOT MATERIALIZED (SELECT random() AS r) SELECT a.r = b.r FROM drawn a, drawn b;

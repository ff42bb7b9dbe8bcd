-- Grouping, DISTINCT, set operations and common tables.

-- case: rollup-of-nothing
SELECT kind, count(*) AS n, sum(id) AS s, grouping(kind) AS g FROM empty_events GROUP BY ROLLUP (kind);

-- case: repeated-sets
SELECT country, count(*) AS n FROM customers GROUP BY GROUPING SETS (country, country, (), ());

-- case: distinct-sets
SELECT country, segment, count(*) AS n FROM customers GROUP BY DISTINCT ROLLUP (country, segment), ROLLUP (country);

-- case: key-also-aggregated
SELECT quantity, sum(quantity) AS s, count(quantity) AS n FROM sales.orders GROUP BY ROLLUP (quantity);

-- case: having-on-total
SELECT country, count(*) AS n FROM customers GROUP BY CUBE (country) HAVING country IS NULL;

-- case: filtered-then-rolled-up
SELECT country, count(*) AS n FROM customers WHERE country = 'US' GROUP BY ROLLUP (country) ORDER BY country;

-- case: composite-rollup
SELECT country, segment, active, count(*) AS n, grouping(active, country) AS g FROM customers GROUP BY active, ROLLUP ((country, segment));

-- case: empty-group
SELECT 1 AS one FROM empty_events GROUP BY ();

-- case: having-alone
SELECT 1 AS one FROM customers HAVING count(*) > 100;

-- case: constant-key-of-nothing
SELECT 'a' AS k, count(*) AS n FROM empty_events GROUP BY 1;

-- case: constant-key
SELECT 'a' AS k, 5 AS five, count(*) AS n FROM customers GROUP BY 1, 2;

-- case: equal-numerics
SELECT count(*) AS n FROM (VALUES (1.0), (1.00), (1), (2.5)) v(x) GROUP BY x;

-- case: zeros
SELECT count(*) AS n, count(DISTINCT x) AS d FROM (VALUES (0::float8), ('-0'), ('NaN'), ('NaN')) v(x) GROUP BY x;

-- case: zeros-join
SELECT count(*) AS n FROM (VALUES (0::float8), ('NaN')) a(x) JOIN (VALUES ('-0'::float8), ('NaN')) b(x) USING (x);

-- case: equal-intervals
SELECT count(*) AS n FROM (SELECT INTERVAL '1 day' UNION SELECT INTERVAL '24 hours') s;

-- case: set-as-key
SELECT unnest(tags) AS tag, count(*) AS n FROM customers GROUP BY 1;

-- case: input-before-alias
SELECT id % 2 AS id, count(*) AS n FROM customers GROUP BY id;

-- case: alias-before-input
SELECT -id AS id FROM customers ORDER BY id LIMIT 3;

-- case: aggregate-as-key
-- error
SELECT count(*) FROM customers GROUP BY 1;

-- case: nested-aggregates
-- error
SELECT sum(count(*)) FROM customers;

-- case: window-over-aggregates
SELECT status, sum(sum(amount)) OVER (ORDER BY count(*), status) AS a, lag(max(amount)) OVER (ORDER BY status) AS b, avg(avg(quantity)) OVER () AS c FROM sales.orders GROUP BY status;

-- case: distinct-order-not-selected
-- error
SELECT DISTINCT country FROM customers ORDER BY id;

-- case: distinct-expression-order
SELECT DISTINCT lower(country) FROM customers ORDER BY lower(country) DESC LIMIT 3;

-- case: distinct-constants
SELECT DISTINCT 'a' AS a, NULL AS b FROM customers;

-- case: distinct-on-mismatch
-- error
SELECT DISTINCT ON (country) id FROM customers ORDER BY id;

-- case: distinct-on-with-aggregate
SELECT DISTINCT ON (status) status, customer_id, count(*) AS n FROM sales.orders GROUP BY 1, 2 ORDER BY 1, 3 DESC, 2;

-- case: sorted-subquery
SELECT array_agg(id) AS a, string_agg(name, ',') AS b FROM (SELECT id, name FROM customers ORDER BY name DESC, id) s;

-- case: numbered-subquery
SELECT id, row_number() OVER () AS n FROM (SELECT id FROM sales.products ORDER BY price DESC, id) s;

-- case: limited-subquery
SELECT id FROM (SELECT id FROM sales.orders ORDER BY amount DESC, id) s LIMIT 3;

-- case: intersect-all
SELECT country FROM customers INTERSECT ALL SELECT country FROM customers WHERE id > 20 INTERSECT ALL SELECT country FROM customers WHERE active;

-- case: except-chain
SELECT country FROM customers EXCEPT ALL SELECT 'US' EXCEPT ALL SELECT NULL EXCEPT SELECT 'JP';

-- case: set-precedence
SELECT 1 UNION SELECT 2 INTERSECT SELECT 3 UNION ALL SELECT 1;

-- case: union-types
SELECT '2024-01-01', NULL, 1::int2 UNION ALL SELECT signup_date, id, credit_limit FROM customers WHERE id = 1;

-- case: union-limits
(SELECT id FROM customers ORDER BY id DESC LIMIT 2) UNION ALL (SELECT id FROM customers ORDER BY id LIMIT 2) ORDER BY 1 LIMIT 3;

-- case: no-columns
SELECT FROM customers UNION SELECT FROM customers;

-- case: shared-is-stable
WITH r AS (SELECT random() AS x FROM generate_series(1, 5)) SELECT count(*) AS n FROM r a JOIN r b USING (x);

-- case: shared-readers-differ
WITH t AS (SELECT country, count(*) AS n FROM customers GROUP BY 1) SELECT * FROM (SELECT 1 AS k, * FROM t UNION ALL SELECT 2, * FROM t) u WHERE k = 2 AND n > 3;

-- case: hides-its-table
WITH customers AS (SELECT id FROM customers WHERE id < 3) SELECT * FROM customers;

-- case: nested-with
WITH a AS (SELECT 1 AS x), b AS (WITH a AS (SELECT x + 1 AS x FROM a) SELECT x FROM a) SELECT * FROM a, b;

-- case: recursive-distinct
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n * 2 % 7 FROM r) SELECT * FROM r;

-- case: recursive-null
WITH RECURSIVE r(n, m) AS (SELECT 1, 0 UNION ALL SELECT n + 1, NULL FROM r WHERE n < 3) SELECT n, m, m IS NULL AS missing FROM r;

-- case: recursive-numeric
WITH RECURSIVE r(n, f) AS (SELECT 1, 1::numeric UNION ALL SELECT n + 1, f * (n + 1) FROM r WHERE n < 40) SELECT max(f) FROM r;

-- case: recursive-endless
WITH RECURSIVE r(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM r) SELECT n FROM r LIMIT 5;

-- case: recursive-path
WITH RECURSIVE up AS (SELECT id, referrer_id, ARRAY[id] AS path, name::text AS chain FROM customers UNION ALL SELECT u.id, c.referrer_id, path || c.id, chain || '>' || c.name FROM up u JOIN customers c ON c.id = u.referrer_id WHERE c.id <> ALL (path)) SELECT id, path, chain FROM up;

-- case: recursive-not-in
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n NOT IN (SELECT id + 5 FROM sales.products)) SELECT * FROM r;

-- case: recursive-read-twice
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT a.n, b.n FROM r a JOIN r b ON a.n < b.n;

-- case: recursive-in-name-only
WITH RECURSIVE r AS (SELECT 1 AS n UNION SELECT 2.5 ORDER BY 1 LIMIT 1) SELECT * FROM r;

-- case: recursive-type-mismatch
-- error
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 0.5 FROM r WHERE n < 3) SELECT * FROM r;

-- case: recursive-without-union
-- error
WITH RECURSIVE r AS (SELECT * FROM r) SELECT * FROM r;

-- case: ties-with-offset
SELECT category FROM sales.products ORDER BY category OFFSET 1 FETCH FIRST 3 ROWS WITH TIES;

-- case: aggregate-that-is-never-read
SELECT CASE WHEN true THEN 1 ELSE count(*) END AS one FROM customers;

-- case: a-key-within-a-condition
SELECT coalesce(credit_limit, 0), CASE WHEN coalesce(credit_limit, 0) > 1000 THEN 'high' END, count(*) FROM customers GROUP BY coalesce(credit_limit, 0) HAVING coalesce(credit_limit, 0) < 3000;

-- case: a-key-within-an-extraction
SELECT profile::jsonb ->> 'plan' FROM customers GROUP BY profile::jsonb;
SELECT profile::jsonb -> 'address' ->> 'city', count(*) FROM customers GROUP BY profile::jsonb -> 'address';

-- case: a-constant-key-is-null-in-a-total
SELECT 'all' AS scope, 'all' AS label, country, count(*) FROM customers GROUP BY ROLLUP (label, country);
SELECT 1 + 1, grouping(segment), count(*) FROM customers GROUP BY CUBE (1 + 1, segment);

-- case: equal-keys-in-different-sets
SELECT segment::varchar AS label, segment, count(*), grouping(segment::varchar, segment) FROM customers GROUP BY CUBE (1, 2);
SELECT segment AS kept, segment AS rolled, upper(segment), count(*) FROM customers GROUP BY kept, ROLLUP (rolled);

-- case: keys-that-fold-to-constants
SELECT CASE WHEN 1 = 2 THEN country ELSE 'all' END, grouping(CASE WHEN 1 = 2 THEN country ELSE 'all' END), count(*) FROM customers GROUP BY ROLLUP (1) ORDER BY 1;
SELECT CASE WHEN 1 = 2 THEN id END, grouping(active, CASE WHEN 1 = 2 THEN id END) FROM customers
GROUP BY GROUPING SETS ((CASE WHEN 1 = 2 THEN id END), (active, CASE WHEN 1 = 2 THEN id END), ());

-- case: merged-column-of-grouped-ones
SELECT id, count(*) FROM customers c LEFT JOIN sales.orders o USING (id) GROUP BY c.id;
SELECT id + 1 FROM customers c FULL JOIN sales.products p USING (id) GROUP BY c.id, p.id;
-- error
SELECT id FROM customers c FULL JOIN sales.products p USING (id) GROUP BY c.id;

-- case: grouping-of-an-outer-query
SELECT segment, (SELECT grouping(segment) + count(*) FROM sales.products) FROM customers GROUP BY ROLLUP (segment);
-- error
SELECT id FROM customers WHERE (SELECT grouping(id)) = 0;

-- case: row-as-one-key
SELECT ROW(segment, active), count(*) FROM customers GROUP BY ROLLUP ((ROW(segment, active)));

-- What is evaluated for which rows, and how often.

-- case: or-guards-a-division
SELECT count(*) FROM sales.orders WHERE discount = 0 OR 1 / discount > 3;
SELECT count(*) FROM sales.orders WHERE NOT (discount = 0 OR 1 / discount > 3);
SELECT id, discount <> 0 AND 1 / discount > 3 AS a, discount = 0 OR quantity = 1 OR id < 0 OR 9 / discount / (quantity - 1) > 9 AS b FROM sales.orders;

-- case: and-guards-a-cast
SELECT x::int FROM (VALUES ('1'), ('a'), ('22'), (NULL)) v(x) WHERE x ~ '^\d+$' AND x::int > 1;
SELECT id FROM customers, jsonb_each_text(profile::jsonb) WHERE key = 'seats' AND value::int > 15;
SELECT e FROM jsonb_array_elements('[{"n": "5"}, {"n": "x"}, {"n": 1}]') e WHERE e ->> 'n' ~ '^\d+$' AND (e ->> 'n')::int > 1;

-- case: having-guards-a-division
SELECT status FROM sales.orders GROUP BY 1 HAVING count(ship_date) > 0 AND sum(quantity) / count(ship_date) < 50;

-- case: guards-in-a-join
SELECT count(*) FROM sales.orders o JOIN customers c ON (c.id = o.customer_id AND o.discount = 0) OR (c.id = o.customer_id AND c.id / o.discount > 90);

-- case: filter-guards-the-argument
SELECT status, sum(1 / discount) FILTER (WHERE discount > 0) AS a, array_agg(9 / (quantity - 1) ORDER BY id) FILTER (WHERE quantity > 1) AS b FROM sales.orders GROUP BY 1;
SELECT id, sum(1 / discount) FILTER (WHERE discount > 0) OVER (ORDER BY id ROWS 2 PRECEDING) FROM sales.orders;

-- case: what-is-not-guarded-fails
-- error
SELECT count(*) FROM sales.orders WHERE discount > 0.2 OR 1 / discount > 3;

-- case: case-guards-a-subquery
SELECT j, CASE WHEN jsonb_typeof(j) = 'array' THEN (SELECT count(*) FROM jsonb_array_elements(j)) END AS a,
  CASE WHEN j = '[1]' THEN (SELECT count(*) FROM jsonb_array_elements(j)) ELSE -1 END AS b,
  CASE jsonb_typeof(j) WHEN 'number' THEN NULL WHEN 'array' THEN EXISTS (SELECT FROM jsonb_array_elements(j) e WHERE e = '2') ELSE EXISTS (SELECT FROM jsonb_each(j)) END AS c
FROM (VALUES ('[1]'::jsonb), ('1'), ('[2, 3]'), ('{"a": 1}'), (NULL)) v(j);
SELECT sum(CASE WHEN discount > 0 THEN (SELECT max(id / o.discount) FROM sales.products) END) FROM sales.orders o;

-- case: a-random-operand-is-drawn-once
SELECT count(*) FILTER (WHERE a = 1) AS a, count(b) AS b, count(c) AS c, min(d) >= 0.5 AS d
FROM (SELECT nullif(random(0, 1), 1) a, CASE random(0, 1) WHEN 0 THEN 'x' WHEN 1 THEN 'y' END b, coalesce(nullif(random(0, 1), 1), n + 5) c,
  greatest(random(), 0.5) d FROM generate_series(1, 200) n) s;

-- case: a-number-keeps-its-scale-as-text
SELECT count(*) FROM customers WHERE coalesce(credit_limit, 0)::text = '0';
SELECT count(*) FROM customers WHERE CASE WHEN active THEN 1 ELSE 2.50 END || '' = '1';
SELECT sum(scale(coalesce(credit_limit, 0))), sum(length(concat(greatest(credit_limit, 5000)))) FROM customers;

-- case: subquery-runs-only-for-outer-rows
SELECT id, (SELECT sum(60 / (p.id - 3)) FROM sales.products p WHERE p.id = c.id) FROM customers c WHERE id <> 3;
SELECT id, (SELECT count(*) FROM sales.products p WHERE p.id = c.id AND 60 / (p.id - 3) > 5) FROM customers c WHERE id <> 3;
SELECT id, (SELECT 60 / (p.id - 3) FROM sales.products p WHERE p.id = c.id), (SELECT 60 / (p.id - 2) FROM sales.products p WHERE p.id = c.id)
FROM (SELECT id FROM customers ORDER BY id OFFSET 3 LIMIT 5) c;
SELECT c.id, l.* FROM (SELECT * FROM customers WHERE id > 3) c,
    LATERAL (SELECT 60 / (o.product_id - 3) AS share FROM sales.orders o WHERE o.product_id = c.id ORDER BY o.id LIMIT 2) l;

-- case: null-keys-are-no-empty-group
SELECT id FROM customers c WHERE 2 < (SELECT avg(id) FROM customers r WHERE r.referrer_id = c.id);
SELECT id FROM customers c, LATERAL (SELECT avg(id) AS mean, max(id) AS last FROM customers r WHERE r.referrer_id = c.id) l WHERE mean > 2 AND last > 0;

-- case: fences-guard-a-cast
WITH known AS MATERIALIZED (SELECT code::int AS n FROM (VALUES ('7'), ('seven')) v(code) WHERE code IN (SELECT id::text FROM customers))
SELECT n FROM known WHERE n > 1;
WITH known AS (SELECT code FROM (VALUES ('7'), ('seven')) v(code) JOIN customers ON code = id::text)
SELECT a.code FROM known a, known b WHERE a.code::int > 1;
SELECT code FROM (SELECT code FROM (VALUES ('7'), ('seven')) v(code) JOIN customers ON code = id::text OFFSET 0) k WHERE code::int > 1;

-- case: guard-that-spans-a-join
SELECT count(*) FROM customers c JOIN sales.products p ON c.id <> p.id AND 60 / (c.id - p.id) > 5;
SELECT count(*) FROM customers c LEFT JOIN sales.products p USING (id) WHERE coalesce(p.id, 0) <> 0 AND 60 / coalesce(p.id, 0) > 5;

-- case: case-guards-a-subquery-that-fails-by-itself
SELECT id, CASE WHEN id <> 3 THEN (SELECT 60 / (p.id - 3) FROM sales.products p WHERE p.id = c.id) END FROM customers c;

-- case: subquery-that-may-fail-sees-every-outer-value
SELECT c.id, (SELECT sum(60 / quantity) FROM sales.orders WHERE product_id = coalesce(p.id, 1)) FROM customers c LEFT JOIN sales.products p USING (id);
SELECT segment, (SELECT sum(60 / quantity) FROM sales.orders WHERE customer_id = max(c.id)) FROM customers c GROUP BY ROLLUP (segment);
SELECT referrer_id, (SELECT sum(60 / quantity) FROM sales.orders WHERE customer_id = coalesce(referrer_id, 2)) FROM customers GROUP BY ROLLUP (referrer_id);
SELECT count(*) FROM generate_series(1, 70000) a, generate_series(1, 70000) b,
    LATERAL (SELECT id FROM sales.orders o WHERE o.id = b AND 60 / quantity > 7) l WHERE a = b;
SELECT id, (SELECT sum(60 / quantity) FROM sales.orders WHERE customer_id = c.id) FROM customers c, unnest(tags) tag WHERE tag <> 'beta';

-- case: subquery-that-may-fail-on-a-padded-or-computed-value
SELECT c.id, (SELECT sum(60 / (q.id - 3)) FROM sales.products q WHERE q.id = p.id) FROM customers c LEFT JOIN (SELECT * FROM sales.products WHERE id <> 3) p USING (id);
SELECT c.id, (SELECT sum(60 / (q.id - 3)) FROM sales.products q WHERE q.id = coalesce(p.id, 1)) FROM (SELECT * FROM sales.products WHERE id <> 3) p FULL JOIN customers c ON c.id = p.id;
SELECT n, (SELECT sum(60 / (q.id - 3)) FROM sales.products q WHERE q.id = n) FROM (SELECT row_number() OVER (ORDER BY id) AS n FROM customers WHERE id < 3) w;
SELECT n, (SELECT sum(60 / (q.id - 3)) FROM sales.products q WHERE q.id = n) FROM (SELECT min(id) AS n FROM customers UNION ALL SELECT 2) u;

-- Recursive queries: which rows are new, the order of their definitions, SEARCH and CYCLE.

-- case: equal-values-in-other-forms
WITH RECURSIVE r(n) AS (SELECT 1.0 UNION SELECT n * 1.0 FROM r) SELECT n FROM r;
WITH RECURSIVE r(n) AS (SELECT 0::float8 UNION SELECT -n FROM r) SELECT n FROM r;
WITH RECURSIVE r(span) AS (SELECT interval '24 hours' UNION SELECT justify_hours(span) FROM r) SELECT span FROM r;

-- case: null-in-a-later-round
WITH RECURSIVE r(id) AS (SELECT id FROM customers WHERE id > 35 UNION SELECT referrer_id FROM customers JOIN r USING (id)) SELECT id FROM r;

-- case: last-round-read-twice
WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL (WITH l AS (SELECT n FROM r) SELECT a.n + b.n FROM l a JOIN l b USING (n) WHERE n < 50)) SELECT n FROM r;

-- case: last-round-read-laterally
WITH RECURSIVE r(n) AS (
    SELECT 1 UNION ALL SELECT l.n FROM (VALUES (1), (2)) v(step), LATERAL (SELECT n + step AS n FROM r WHERE n + step < 5 ORDER BY n + step LIMIT 9) l)
SELECT n FROM r;

-- case: one-within-another
WITH RECURSIVE o(n) AS (
    SELECT 1 UNION ALL SELECT n + (WITH RECURSIVE i(m) AS (SELECT 1 UNION ALL SELECT m + 1 FROM i WHERE m < n) SELECT max(m) FROM i) FROM o WHERE n < 20)
SELECT n FROM o;

-- case: defined-after-its-reader
WITH RECURSIVE doubled AS (SELECT n * 2 AS n FROM counted), counted(n) AS (SELECT low FROM bounds UNION ALL SELECT n + 1 FROM counted WHERE n < 5),
bounds(low) AS (VALUES (2)) SELECT n FROM doubled;
-- error
WITH RECURSIVE a(n) AS (SELECT 1 UNION SELECT n FROM b), b(n) AS (SELECT n FROM a) SELECT n FROM a;

-- case: search-depth-first
WITH RECURSIVE tree AS (
    SELECT id, referrer_id FROM customers WHERE referrer_id IS NULL
    UNION ALL SELECT c.id, c.referrer_id FROM customers c JOIN tree t ON c.referrer_id = t.id
) SEARCH DEPTH FIRST BY id SET place
SELECT * FROM tree ORDER BY place;

-- case: search-breadth-first
WITH RECURSIVE tree(id, name) AS (
    SELECT id, name FROM customers WHERE referrer_id IS NULL
    UNION SELECT c.id, c.name FROM tree, customers c WHERE c.referrer_id = tree.id
) SEARCH BREADTH FIRST BY name, id SET place
SELECT *, to_json(place) FROM tree ORDER BY place;

-- case: cycle
WITH RECURSIVE edges(source, target) AS (VALUES (1, 2), (2, 3), (3, 1), (3, 4), (4, NULL)),
walk AS (SELECT * FROM edges WHERE source = 1 UNION ALL SELECT e.* FROM edges e, walk w WHERE e.source = w.target)
CYCLE source, target SET looped USING path
SELECT * FROM walk;
WITH RECURSIVE r(n) AS (SELECT NULL::int UNION ALL SELECT * FROM r) CYCLE n SET looped TO 'yes' DEFAULT 'no' USING path SELECT * FROM r;
WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT (n + 1) % 4 FROM r WHERE cardinality(path) < 3)
SEARCH DEPTH FIRST BY n SET place CYCLE n SET looped USING path SELECT * FROM r ORDER BY place;

-- case: search-and-cycle-errors
-- error
WITH RECURSIVE r(n) AS (SELECT 1) CYCLE n SET looped USING path SELECT * FROM r;
-- error
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n FROM r) SEARCH DEPTH FIRST BY m SET place SELECT * FROM r;
-- error
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n FROM r) SEARCH DEPTH FIRST BY n, n SET place SELECT * FROM r;
-- error
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n FROM r) CYCLE n SET path USING path SELECT * FROM r;
-- error
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n FROM r) CYCLE n SET looped TO true DEFAULT 0 USING path SELECT * FROM r;
-- error
WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n FROM (SELECT * FROM r) s) CYCLE n SET looped USING path SELECT * FROM r;

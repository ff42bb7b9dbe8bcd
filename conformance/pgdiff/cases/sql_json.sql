-- The SQL standard's JSON functions.

-- case: value-of-a-text-column
SELECT id, JSON_VALUE(profile, '$.plan'), JSON_VALUE(profile, '$.seats' RETURNING int2) AS seats, JSON_VALUE(profile, '$.address.city') AS city FROM customers WHERE id <= 12;

-- case: value-by-a-path-of-each-row
SELECT k, JSON_VALUE(profile::jsonb, '$.' || k DEFAULT 'none' ON EMPTY DEFAULT 'compound' ON ERROR) FROM customers, unnest(ARRAY['plan', 'scores', 'nope', NULL]) k WHERE id = 2;

-- case: value-that-does-not-convert
SELECT n, JSON_VALUE(j, '$.v' RETURNING int DEFAULT -1 ON EMPTY DEFAULT -2 ON ERROR) FROM unnest(ARRAY['{"v":1}', '{"v":"x"}', '{}', '{"v":null}', NULL, '{"v":1.5}', '{"v":"7"}', '{"v":[1]}', '{"v":3000000000}', '{"v":9}']) WITH ORDINALITY t(j, n);

-- case: value-types
SELECT JSON_VALUE('true', '$') AS a, JSON_VALUE('1.255', '$' RETURNING numeric(5,2)) AS b, JSON_VALUE('"abc"', '$' RETURNING varchar(2)) AS c, JSON_VALUE('"a"', '$' RETURNING char(3)) AS d, JSON_VALUE('"a"', '$' RETURNING jsonb) AS e, JSON_VALUE('"{1,2}"', '$' RETURNING int[]) AS f, JSON_VALUE('"2031-02-03 04:05:06+02"', '$.datetime()') AS g, JSON_VALUE('1.50', '$' RETURNING numeric) AS h;

-- case: value-keeps-a-mixed-scale
SELECT id FROM customers WHERE id < 5 AND JSON_VALUE('1', '$v' PASSING CASE WHEN id > 2 THEN 1.5 ELSE 2.25 END AS v) = '1.5';

-- case: value-error-on-empty
-- error
SELECT JSON_VALUE(profile, '$.nope' ERROR ON EMPTY) FROM customers;

-- case: value-of-several-items
-- error
SELECT JSON_VALUE('[1,2]', '$[*]' ERROR ON ERROR);

-- case: value-of-an-array
-- error
SELECT JSON_VALUE('[1,2]', '$' ERROR ON ERROR);

-- case: value-too-long
-- error
SELECT JSON_VALUE('"abc"', '$' RETURNING varchar(2) ERROR ON ERROR);

-- case: value-of-a-bad-document
-- error
SELECT JSON_VALUE(name, '$' NULL ON ERROR) FROM customers;

-- case: value-behind-a-guard
SELECT j FROM unnest(ARRAY['{"a":1}', 'oops', '{"a":2}']) j WHERE j IS JSON AND JSON_VALUE(j, '$.a' RETURNING int) > 1;

-- case: value-in-group-by
SELECT JSON_VALUE(profile, '$.plan'), count(*), count(JSON_VALUE(profile, '$.seats')) AS n FROM customers GROUP BY JSON_VALUE(profile, '$.plan');

-- case: values-that-differ-in-one-clause
SELECT id, JSON_QUERY(profile, '$.plan' RETURNING text) AS a, JSON_QUERY(profile, '$.plan' RETURNING text OMIT QUOTES) AS b, JSON_VALUE(profile, '$x' PASSING 1 AS x, 2 AS y) AS c, JSON_VALUE(profile, '$x' PASSING 1 AS y, 2 AS x) AS d FROM customers WHERE id <= 2;

-- case: default-reads-a-column
-- error
SELECT JSON_VALUE(profile, '$.nope' DEFAULT name ON EMPTY) FROM customers;

-- case: behavior-of-another-function
-- error
SELECT JSON_VALUE('1', '$' EMPTY ARRAY ON EMPTY);

-- case: path-of-another-type
-- error
SELECT JSON_VALUE('1', 1);

-- case: passing
SELECT id, JSON_QUERY(profile, '$.scores[*] ? (@ >= $least)' PASSING id AS least WITH WRAPPER), JSON_EXISTS(profile, '$ ? ($day > "2022-01-01".date())' PASSING signup_date AS day) FROM customers WHERE id <= 12;

-- case: passing-of-each-type
SELECT JSON_QUERY('0', '$v' PASSING 0.1::float8 AS v) AS a, JSON_QUERY('0', '$v.type()' PASSING time '10:00' AS v) AS b, JSON_QUERY('0', '$v' PASSING NULL::int AS v) AS c, JSON_QUERY('0', '$v[1]' PASSING ARRAY[3, 4] AS v) AS d, JSON_QUERY('0', '$v.k' PASSING '{"k":5}' FORMAT JSON AS v) AS e, JSON_QUERY('0', '$v' PASSING timestamptz '2031-01-01 10:00+03' AS v) AS f, JSON_QUERY('0', '$"V"' PASSING 1 AS "V", 2 AS "V") AS g;

-- case: variable-that-is-not-passed
-- error
SELECT JSON_EXISTS('1', '$ ? (@ > $x)' PASSING 1 AS y);

-- case: exists
SELECT JSON_EXISTS('{}', 'strict $.a') AS a, JSON_EXISTS('{}', 'strict $.a' TRUE ON ERROR) AS b, JSON_EXISTS('{}', 'strict $.a' UNKNOWN ON ERROR) AS c, JSON_EXISTS(NULL::jsonb, '$') AS d, JSON_EXISTS('{"a":null}', '$.a');

-- case: query-wrappers
SELECT id, JSON_QUERY(profile, '$.scores[*]') AS a, JSON_QUERY(profile, '$.scores[*]' WITH CONDITIONAL ARRAY WRAPPER) AS b, JSON_QUERY(profile, '$.scores[*]' WITH UNCONDITIONAL WRAPPER EMPTY ARRAY ON EMPTY) AS c, JSON_QUERY(profile, '$.scores[*]' WITHOUT WRAPPER EMPTY OBJECT ON ERROR) AS d FROM customers WHERE id <= 12;

-- case: query-quotes
SELECT JSON_QUERY('"[1]"', '$' OMIT QUOTES ON SCALAR STRING) AS a, JSON_QUERY('"x"', '$' OMIT QUOTES) AS b, JSON_QUERY('"5"', '$' RETURNING int KEEP QUOTES) AS c, JSON_QUERY('"5"', '$' RETURNING int OMIT QUOTES) AS d, JSON_QUERY('null', '$' RETURNING text) AS e;

-- case: query-as-arrays
SELECT id, JSON_QUERY(profile, '$.scores' RETURNING int[]) AS a, JSON_QUERY(profile, '$.plan' RETURNING text[] EMPTY ON ERROR) AS b, JSON_QUERY('[[1,2],[3,null]]', '$' RETURNING numeric(3,1)[]) AS c FROM customers WHERE id <= 9;

-- case: query-of-bytes
SELECT JSON_QUERY(convert_to('{"é":1}', 'UTF8') FORMAT JSON ENCODING UTF8, '$' RETURNING bytea FORMAT JSON);

-- case: quotes-with-a-wrapper
-- error
SELECT JSON_QUERY('1', '$' WITH WRAPPER OMIT QUOTES);

-- case: fallback-that-does-not-convert
-- error
SELECT JSON_QUERY('1', '$.a' RETURNING int EMPTY OBJECT ON EMPTY);

-- case: table-of-each-row
SELECT c.id, t.* FROM customers c, JSON_TABLE(c.profile, '$' COLUMNS (plan varchar(4), seats numeric(4,1), address jsonb, has_city bool EXISTS PATH '$.address.city ? (@ != null)', NESTED PATH '$.scores[*]' COLUMNS (n FOR ORDINALITY, score int PATH '$'))) t;

-- case: table-keeps-rows-in-a-left-join
SELECT c.id, t.n, t.score FROM customers c LEFT JOIN JSON_TABLE(c.profile, '$.scores[*] ? (@ > $id)' PASSING c.id AS id COLUMNS (n FOR ORDINALITY, score int PATH '$')) t ON true WHERE c.id <= 12;

-- case: table-joined-on-a-condition
SELECT c.id, s FROM customers c LEFT JOIN LATERAL JSON_TABLE(c.profile, '$.scores[*]' COLUMNS (score int PATH '$')) t(s) ON s > 5 WHERE c.id <= 12;

-- case: table-in-a-subquery
SELECT id, (SELECT sum(s) FROM JSON_TABLE(profile, '$.scores[*]' COLUMNS (s int PATH '$'))) FROM customers WHERE id <= 12;

-- case: table-with-sibling-paths
SELECT * FROM JSON_TABLE('[{"k":"a","x":[1,2],"y":[{"z":[7,8]},{}]},{"k":"b"},{"k":"c","y":[{"z":[9]}]}]', '$[*]' AS top COLUMNS (NESTED '$.x[*]' AS xs COLUMNS (x int PATH '$'), k text, NESTED '$.y[*]' COLUMNS (yn FOR ORDINALITY, NESTED '$.z[*]' COLUMNS (z int PATH '$')), nested FOR ORDINALITY));

-- case: table-column-clauses
SELECT json_table.* FROM JSON_TABLE('[1, "two", [3, 4], null, {"v": 5}]', 'strict $[*]' COLUMNS (a int PATH '$' DEFAULT 0 ON ERROR, b text FORMAT JSON PATH '$', c text PATH '$' OMIT QUOTES, d json PATH '$[*]' WITH WRAPPER, e int EXISTS PATH '$.v', f text EXISTS PATH 'strict $.v' UNKNOWN ON ERROR, g int[] PATH '$', v int DEFAULT 6 ON EMPTY));

-- case: table-hides-an-error-of-its-path
SELECT * FROM JSON_TABLE('[{"a":1},2]', 'strict $[*].a' COLUMNS (a int PATH '$') EMPTY ON ERROR) t;

-- case: table-error-on-error
-- error
SELECT * FROM JSON_TABLE('[{"a":1},2]', 'strict $[*].a' COLUMNS (a int PATH '$') ERROR ON ERROR) t;

-- case: table-repeats-a-name
-- error
SELECT * FROM JSON_TABLE('1', '$' AS a COLUMNS (NESTED '$' COLUMNS (a int))) t;

-- case: table-outside-from
-- error
SELECT JSON_TABLE('1', '$' COLUMNS (a int));

-- case: parse-scalar-and-serialize
SELECT JSON('{"a" : 1, "a":2}'), JSON('[1]'::bytea FORMAT JSON) AS b, JSON_SCALAR(1.50), JSON_SCALAR('x') AS d, JSON_SCALAR(NULL) AS e, JSON_SERIALIZE('{"a" :1}'), JSON_SERIALIZE('[1]' RETURNING bytea) AS g, JSON_SERIALIZE('1' RETURNING char(3)) AS h;

-- case: parse-with-unique-keys
-- error
SELECT JSON('[{"a":1,"a":2}]' WITH UNIQUE KEYS);

-- case: object
SELECT JSON_OBJECT('id' VALUE id, 'mail': email ABSENT ON NULL WITH UNIQUE), JSON_OBJECT('p': profile FORMAT JSON RETURNING jsonb) AS b, JSON_OBJECT('long': 1, 'p': profile::jsonb) AS c, JSON_OBJECT(id: tags RETURNING text) AS d, JSON_OBJECT(RETURNING bytea) AS e FROM customers WHERE id <= 12;

-- case: object-of-jsonb-drops-json-nulls
SELECT JSON_OBJECT('a': 'null'::jsonb, 'b': 1 ABSENT ON NULL) AS a, JSON_OBJECT('a': 'null'::json ABSENT ON NULL) AS b, jsonb_object_agg_strict('a', 'null'::jsonb);

-- case: object-repeats-an-absent-key
-- error
SELECT JSON_OBJECT(1: 1, '1': NULL ABSENT ON NULL WITH UNIQUE KEYS RETURNING jsonb);

-- case: object-too-long
-- error
SELECT JSON_OBJECT('a': 1 RETURNING varchar(3));

-- case: format-of-a-number
-- error
SELECT JSON_ARRAY(1 FORMAT JSON);

-- case: array
SELECT JSON_ARRAY(1, NULL, 'a'), JSON_ARRAY(1, NULL NULL ON NULL RETURNING jsonb) AS b, JSON_ARRAY('[1]' FORMAT JSON, '[1]', JSON_ARRAY()) AS c, JSON_ARRAY((SELECT 1), 2) AS d;

-- case: array-of-a-query
SELECT JSON_ARRAY(SELECT email FROM customers WHERE id < 9 ORDER BY id DESC), JSON_ARRAY(SELECT 1 WHERE false) AS b, JSON_ARRAY((SELECT 2) UNION SELECT 1 ORDER BY 1 RETURNING jsonb) AS c, JSON_ARRAY(VALUES (ARRAY[1]), (ARRAY[2, 3])) AS d;

-- case: array-of-a-correlated-query
SELECT id, JSON_ARRAY(SELECT r.id FROM customers r WHERE r.referrer_id = c.id ORDER BY r.id) FROM customers c WHERE id <= 8;

-- case: array-of-two-columns
-- error
SELECT JSON_ARRAY(SELECT 1, 2);

-- case: array-aggregate
SELECT segment, JSON_ARRAYAGG(referrer_id ORDER BY id), JSON_ARRAYAGG(referrer_id ORDER BY id DESC NULL ON NULL RETURNING jsonb) AS b, JSON_ARRAYAGG(profile::jsonb -> 'plan' ORDER BY id) FILTER (WHERE id > 3) AS c, JSON_ARRAYAGG(profile FORMAT JSON ORDER BY id RETURNING text) AS d FROM customers WHERE id <= 12 GROUP BY 1;

-- case: object-aggregate
SELECT JSON_OBJECTAGG(id: referrer_id ABSENT ON NULL WITH UNIQUE KEYS), JSON_OBJECTAGG(id VALUE referrer_id RETURNING jsonb) AS b FROM (SELECT * FROM customers WHERE id <= 8 ORDER BY id) c;

-- case: aggregates-over-a-window
SELECT n, JSON_ARRAYAGG(n RETURNING text) OVER (ORDER BY n), JSON_OBJECTAGG(n: to_jsonb(n)) OVER (ORDER BY n) FROM generate_series(1, 3) n;

-- case: object-aggregate-repeats-a-key
-- error
SELECT JSON_OBJECTAGG(n % 2: n WITH UNIQUE) FROM generate_series(1, 3) n;

-- case: is-json
SELECT j, j IS JSON "any", j IS NOT JSON SCALAR AS b, j::bytea IS JSON OBJECT WITH UNIQUE KEYS AS c, j IS JSON ARRAY WITHOUT UNIQUE FROM unnest(ARRAY['1', '[]', '{"a":1,"a":1}', '{"a":{}}', '{', NULL]) j;

-- case: is-json-of-a-number
-- error
SELECT 1 IS JSON;

-- case: array-of-a-query-of-documents
SELECT JSON_ARRAY(SELECT '[1]' FORMAT JSON) AS a, JSON_ARRAY(SELECT j FROM (VALUES ('{}')) v(j) FORMAT JSON RETURNING jsonb) AS b;

-- case: passing-numbers-that-are-not-finite
SELECT json_exists('1', '$ ? (@ < $x)' PASSING x AS x), json_value('1', '$x' PASSING x AS x) FROM (VALUES ('Infinity'::numeric), ('-Infinity'), (2.50)) v(x);

-- case: validity-of-nothing
SELECT jsonb_populate_record_valid(NULL::sales.products, NULL), jsonb_populate_record_valid(p, NULL) FROM sales.products p WHERE id = 1;

-- case: conditions-guard-keys-and-variadic-calls
SELECT k FROM (VALUES ('a'), (NULL)) v(k) WHERE k IS NULL OR json_object(k: 1)::text > '';
SELECT words FROM (VALUES ('{a}'::text[]), ('{}')) v(words) WHERE cardinality(words) > 0 AND format('%s', VARIADIC words) = 'a';

-- VARIADIC passes the elements of any array as arguments.

-- case: columns
SELECT id, concat(VARIADIC c_ints), concat_ws(c_text, VARIADIC c_texts), num_nulls(VARIADIC c_ints), num_nonnulls(VARIADIC c_texts), json_build_array(VARIADIC c_ints), jsonb_build_array(VARIADIC c_texts) FROM all_types;
SELECT format(repeat('<%s>', count(*)::int), VARIADIC array_agg(price ORDER BY id)) FROM sales.products;

-- case: empty-and-null
SELECT concat(VARIADIC a), concat_ws(',', VARIADIC a), format('none', VARIADIC a), num_nulls(VARIADIC a), json_build_object(VARIADIC a), jsonb_build_array(VARIADIC a), json_extract_path('{"a": {"b": 1}}', VARIADIC a) FROM (VALUES ('{}'::text[]), (NULL), ('{a,b}'), ('{a,NULL}')) v(a);
SELECT concat(VARIADIC '{}'::date[]) AS a, concat(VARIADIC NULL::date[]) AS b, jsonb_extract_path_text('{"a": "x"}', VARIADIC '{a}') AS c;

-- case: elements-keep-their-type
SELECT concat_ws(' ', VARIADIC ARRAY[[true, false], [NULL, true]]) AS a, json_build_object(VARIADIC ARRAY[1, 2.50]) AS b, json_build_array(VARIADIC ARRAY[ROW(1, 'a')]) AS c, concat(VARIADIC '1 2'::int2vector) AS d;

-- case: parameter
-- bind: ["{x,y}"]
SELECT concat_ws('+', VARIADIC $1::text[]);

-- case: plain-function-takes-the-array-whole
SELECT cardinality(VARIADIC ARRAY[7, 8]);

-- case: misuse
-- error
SELECT concat(VARIADIC id) FROM customers;
-- error
SELECT concat('first', VARIADIC tags) FROM customers;
-- error
SELECT json_extract_path('[1]', VARIADIC ARRAY[0]);
-- error
SELECT json_build_object(VARIADIC a) FROM (VALUES ('{a,b}'::text[]), ('{a}')) v(a);
-- error
SELECT rank(VARIADIC ARRAY[1]) WITHIN GROUP (ORDER BY id) FROM customers;

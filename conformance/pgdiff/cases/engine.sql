-- Shapes of query that the optimiser's rules, the operators or Arrow's kernels could get wrong.

-- case: equality_stated_from_both_sides
SELECT count(*) FROM (SELECT id, 1 AS wanted FROM customers) t WHERE id = 1 AND wanted = id;
SELECT count(*) FROM (SELECT country, 'US' AS wanted FROM customers WHERE country = 'US') t
WHERE wanted = country;
SELECT count(*) FROM (SELECT id, 3 AS wanted FROM customers UNION ALL SELECT id, 4 FROM sales.products) t
WHERE id = 3 AND wanted = id;

-- case: null_bound_beside_another
SELECT count(*) FROM (SELECT id, NULL::int AS least FROM customers) t WHERE id > 1 AND id > least;
SELECT count(*) FROM (SELECT id, NULL::int AS most FROM customers) t WHERE id < 10 AND id < most;

-- case: equal_bounds_of_which_one_is_strict
SELECT count(*) FROM (SELECT id, 5 AS edge FROM customers) t WHERE id >= 5 AND edge < id;
SELECT count(*) FROM (SELECT id, 5 AS edge FROM customers) t WHERE id <= 5 AND edge > id;
SELECT count(*) FROM (SELECT id, 5 AS edge FROM customers UNION ALL SELECT id, NULL FROM customers) t
WHERE id >= 5 AND edge < id;

-- case: two_bounds_on_arrays_and_floats
SELECT count(*) FROM all_types WHERE c_ints >= '{1,NULL}' AND c_ints >= '{1,2}';
SELECT count(*) FROM all_types WHERE c_float8 >= 0 AND c_float8 > '-0';
SELECT count(*) FROM all_types WHERE c_float8 >= 'NaN' AND c_float8 > 1;

-- case: redundant_bound_still_guards_a_division
SELECT count(*) FROM sales.orders WHERE quantity > 1 AND quantity > 0 AND 100 / (quantity - 1) > 1;
SELECT count(*) FROM generate_series(0, 5) n WHERE n > 0 AND n > -5 AND 100 / n > 1;

-- case: equality_beside_a_join_that_matches_nulls
SELECT count(*) FROM customers a LEFT JOIN customers b ON a.country IS NOT DISTINCT FROM b.country
WHERE a.referrer_id = b.referrer_id;
SELECT count(*) FROM customers a JOIN customers b ON a.country IS NOT DISTINCT FROM b.country
WHERE a.referrer_id = b.referrer_id;
SELECT count(*) FROM customers a WHERE a.referrer_id IS NULL AND NOT EXISTS
    (SELECT FROM customers b WHERE a.referrer_id IS NOT DISTINCT FROM b.referrer_id);

-- case: volatile_join_condition_is_drawn_for_each_pair
SELECT count(x) BETWEEN 300 AND 700 FROM generate_series(1, 1000) LEFT JOIN (VALUES (1)) one (x) ON random() < 0.5;
SELECT count(x) BETWEEN 300 AND 700 FROM (VALUES (1)) one (x) RIGHT JOIN generate_series(1, 1000) ON random() < 0.5;
SELECT count(x) BETWEEN 300 AND 700 FROM generate_series(1, 1000) JOIN (VALUES (1)) one (x) ON random() < 0.5;

-- case: volatile_join_key_is_drawn_for_each_pair
SELECT count(x) BETWEEN 300 AND 700
FROM (SELECT 0 AS k FROM generate_series(1, 1000)) zeros LEFT JOIN (VALUES (0)) one (x) ON x + floor(random() * 2)::int = k;

-- case: condition_on_a_volatile_grouping_key
SELECT count(*) FROM (SELECT floor(random() * 3)::int AS k FROM generate_series(1, 1000) GROUP BY 1) t WHERE k = 1;
SELECT count(*) FROM (SELECT r AS a, r + 0 AS b FROM (SELECT random() AS r FROM generate_series(1, 1000)) s) t WHERE a <> b;

-- case: cast_of_a_join_key_is_not_tried_on_the_other_side
SELECT count(*) FROM (VALUES ('1'), ('2')) a (k) LEFT JOIN (VALUES ('x'), ('1')) b (k) ON a.k = b.k
WHERE a.k::int > 0 AND b.k IS NOT NULL;
SELECT count(*) FROM (VALUES (1), (2)) a (k) JOIN (VALUES (0), (1)) b (k) ON a.k = b.k WHERE 10 / a.k > 1;

-- case: equal_join_keys_that_print_differently
SELECT count(*) FROM (VALUES (1.0), (1.00)) a (x) LEFT JOIN (VALUES (1.000)) b (x) ON a.x = b.x
WHERE a.x::text = '1.0' AND b.x IS NOT NULL;

-- case: conditions_that_padded_rows_pass
SELECT count(*) FROM customers a LEFT JOIN customers b ON a.referrer_id = b.id WHERE ((b.id > 3) IS TRUE) = false;
SELECT count(*) FROM customers a LEFT JOIN customers b ON a.referrer_id = b.id WHERE (b.id > 3 AND a.id > 100) IS FALSE;
SELECT count(*) FROM customers a LEFT JOIN customers b ON a.referrer_id = b.id WHERE b.id <> ALL ('{}'::int[]);
SELECT count(*) FROM customers a LEFT JOIN customers b ON a.referrer_id = b.id WHERE num_nulls(b.id) = 1;
SELECT count(*) FROM customers a FULL JOIN customers b ON a.referrer_id = b.id WHERE coalesce(b.id, 0) < 3;

-- case: greatest_limit_with_an_offset
SELECT count(*) FROM (SELECT id FROM customers UNION ALL SELECT id FROM customers LIMIT 9223372036854775807 OFFSET 1) t;
SELECT count(*) FROM (SELECT a.id FROM customers a LEFT JOIN customers b USING (id) LIMIT 9223372036854775807 OFFSET 1) t;
SELECT count(*) FROM (SELECT a.id FROM customers a, customers b LIMIT 9223372036854775807 OFFSET 1) t;
SELECT id FROM customers ORDER BY id LIMIT 9223372036854775807 OFFSET 38;
SELECT count(*) FROM (SELECT * FROM (SELECT id FROM customers OFFSET 9223372036854775807) a OFFSET 9223372036854775807) t;

-- case: nested_limits_and_offsets
SELECT * FROM (SELECT * FROM (SELECT id FROM customers ORDER BY id LIMIT 10 OFFSET 2) a ORDER BY id DESC LIMIT 5 OFFSET 1) b
ORDER BY id OFFSET 1;
SELECT count(*) FROM ((SELECT id FROM customers LIMIT 5 OFFSET 2) UNION ALL (SELECT id FROM customers OFFSET 37) OFFSET 3) t;

-- case: one_instant_with_and_without_a_zone
SELECT ARRAY[CASE WHEN active THEN timestamp '2020-01-01' END], ARRAY[CASE WHEN active THEN timestamptz '2020-01-01' END]
FROM customers;
SELECT CASE WHEN active THEN timestamp '2020-01-01' END, CASE WHEN active THEN timestamptz '2020-01-01' END FROM customers
UNION ALL SELECT NULL, NULL;

-- case: constants_that_are_equal_but_not_the_same
SELECT CASE WHEN active THEN 0::float8 END, CASE WHEN active THEN '-0'::float8 END,
    CASE WHEN active THEN 1.0 END, CASE WHEN active THEN 1.00 END,
    CASE WHEN active THEN ARRAY[NULL::int] END, CASE WHEN active THEN ARRAY[0] END
FROM customers;

-- case: case_with_a_volatile_condition_may_be_null
SELECT DISTINCT CASE WHEN random() < 0.01 THEN nothing ELSE 0 END
FROM (SELECT nullif(n, n) AS nothing FROM generate_series(1, 20000) n) t;

-- case: case_that_seems_never_null
SELECT CASE WHEN x IS NOT NULL THEN x::bigint ELSE 0 END, CASE WHEN x::bigint IS NULL THEN x ELSE 0 END,
    CASE WHEN (x > 0) IS NOT TRUE THEN x ELSE 0 END, x IS DISTINCT FROM 1
FROM (VALUES (1), (NULL)) t (x) UNION ALL SELECT 1, 2, 3, NULL;

-- case: list_with_a_case_among_its_items
SELECT id FROM customers WHERE id IN (CASE WHEN referrer_id > 0 THEN 1 ELSE 2 END, 5, 7, 9);

-- case: filter_guards_an_aggregate_from_division
SELECT country, sum(10 / (id - 1)) FILTER (WHERE id > 1), max(10 / (id - 1)) FILTER (WHERE id > 2) FROM customers GROUP BY 1;

-- case: filter_guards_an_aggregate_from_other_errors
SELECT country, sum(id * 100000000) FILTER (WHERE id < 10) FROM customers GROUP BY 1;
SELECT country, max(substr('abc', 1, id - 5)) FILTER (WHERE id >= 5) FROM customers GROUP BY 1;
SELECT max((id * 10000)::int2) FILTER (WHERE id < 3), min((id * 10000)::int2) FILTER (WHERE id < 3) FROM customers;
SELECT id, sum(id * 100000000) FILTER (WHERE id < 10) OVER () FROM customers;

-- case: order_within_aggregates_that_need_none
SELECT country, count(id ORDER BY name), avg(id ORDER BY name, name), string_agg(name, ',' ORDER BY id, id DESC)
FROM customers GROUP BY 1;

-- case: repeated_window_calls
SELECT id, row_number() OVER (ORDER BY id) + row_number() OVER (ORDER BY id), sum(id) OVER (), sum(id) OVER () + 1 FROM customers;

-- case: union_whose_first_branch_is_empty
SELECT * FROM (SELECT id, name FROM customers WHERE false UNION ALL SELECT NULL, 'x') t;
SELECT count(a), count(*) FROM (SELECT 1 AS a FROM customers WHERE false UNION ALL SELECT referrer_id FROM customers) t;

-- case: outer_join_to_an_empty_side
SELECT a.id, b.* FROM customers a
LEFT JOIN (SELECT id, tags, ROW(1, 2) AS pair, interval '1 day' AS span FROM customers WHERE false) b ON a.id = b.id;
SELECT count(*), count(k) FROM customers a FULL JOIN (SELECT nullif(id, id) AS k FROM customers) b ON a.referrer_id = b.k;

-- case: recursion_reads_a_column_that_the_query_does_not
WITH RECURSIVE r (n, m) AS (SELECT 1, 1 UNION SELECT n, m + 1 FROM r WHERE m < 5) SELECT n FROM r;

-- case: each_round_of_a_recursion_has_its_own_filters
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL (SELECT c.id FROM r JOIN customers c ON c.id > r.n ORDER BY c.id LIMIT 1))
SELECT count(*) FROM r;
WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT c.id FROM r JOIN customers c ON c.id = r.n + 1) SELECT count(*) FROM r;

-- case: top_rows_by_a_nested_key
SELECT ARRAY[nullif(n % 7, 3), n] AS k FROM generate_series(1, 30000) n ORDER BY k DESC LIMIT 3;
SELECT c_ints FROM all_types ORDER BY c_ints LIMIT 3;

-- case: records_with_no_fields
SELECT ROW(), count(*) FROM customers GROUP BY 1;
SELECT DISTINCT ON (country) country, ROW() FROM customers ORDER BY country, id;

-- case: join_keys_at_the_ends_of_their_range
SELECT count(*) FROM (VALUES (-9223372036854775807 - 1), (9223372036854775807), (NULL)) a (k)
JOIN (VALUES (9223372036854775807), (0), (NULL)) b (k) ON a.k IS NOT DISTINCT FROM b.k;

-- case: choice_between_a_long_and_a_short_string
SELECT CASE WHEN id % 2 = 0 THEN (SELECT max(name) || ' and a good deal more' FROM customers)
    ELSE (SELECT min(left(name, 7)) FROM customers) END
FROM customers;

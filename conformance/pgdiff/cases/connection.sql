-- The corners of settings, transactions, cursors, prepared statements and COPY.

-- case: setting-spellings
SET SESSION TIME ZONE LOCAL;
SET SCHEMA 'sales';
SHOW search_path;
SET search_path = "Mixed Case", 'it''s', "$user", public, 'a,b';
SHOW search_path;
SET search_path = '';
SHOW search_path;
SET enable_seqscan TO f;
SHOW enable_seqscan;
SET synchronous_commit = true;
SHOW synchronous_commit;
SET extra_float_digits = -2;
SELECT 1 / 3::float8 AS third;
SET "TimeZone" = 'UTC';
SET ROLE NONE;
RESET ROLE;
RESET SESSION AUTHORIZATION;
SET SESSION AUTHORIZATION DEFAULT;
SET NAMES;
SET work_mem FROM CURRENT;

-- case: setting-units
SET work_mem = '1.5GB';
SHOW work_mem;
SET work_mem = 1025;
SHOW work_mem;
SET statement_timeout = '1.5 min';
SHOW statement_timeout;
SET lock_timeout = '2500us';
SHOW lock_timeout;
SET temp_buffers = '16MB';
SELECT setting, unit, source, reset_val FROM pg_settings WHERE name = 'temp_buffers';
SET random_page_cost = 1.10;
SHOW random_page_cost;

-- case: setting-refusals
-- error
SET work_mem = '1 fortnight';
-- error
SET work_mem = 1;
-- error
SET work_mem = 1, 2;
-- error
SET statement_timeout = -1;
-- error
SET enable_sort = o;
-- error
SET bytea_output = base64;
-- error
SET datestyle = 'iso, german';
-- error
SET ROLE nobody;
-- error
SELECT set_config('search_path', '"open', false);
-- error
SELECT set_config('a.1', 'x', false);
-- error
SELECT set_config(NULL, 'x', false);
-- error
RESET server_version;

-- case: date-style-changes-in-parts
-- reports: DateStyle
SET datestyle = dmy;
SELECT '01/02/2024'::date AS d;
-- reports: DateStyle
SET datestyle = sql;
SELECT DATE '2024-02-01' AS d;
-- reports: DateStyle
SET datestyle = iso, ymd;

-- case: time-zone-as-interval
-- reports: TimeZone
SET TIME ZONE INTERVAL '+05:30' HOUR TO MINUTE;
SELECT TIMESTAMPTZ '2024-01-01 00:00+00' AS t;

-- case: application-name-is-printable
-- reports: application_name
SET application_name = 'café';

-- case: custom-settings-stay-known
BEGIN;
SET App.Tenant = 'a';
SHOW app.tenant;
ROLLBACK;
SELECT current_setting('app.tenant') AS tenant;
SELECT set_config('app.tenant', 'b', false) AS b;
SELECT set_config('app.tenant', NULL, false) AS reset;

-- case: set-config-per-row
SELECT set_config('app.n', n::text, false) AS written, current_setting('app.n') AS seen FROM (VALUES (1)) AS t (n);

-- case: set-after-set-local
BEGIN;
SET LOCAL work_mem = '1MB';
SET work_mem = '2MB';
SET LOCAL work_mem = '3MB';
SHOW work_mem;
COMMIT;
SHOW work_mem;

-- case: savepoints-nest
BEGIN;
SAVEPOINT a;
SET work_mem = '1MB';
SAVEPOINT b;
SET work_mem = '2MB';
SAVEPOINT a;
SET work_mem = '3MB';
ROLLBACK TO a;
SHOW work_mem;
RELEASE b;
SHOW work_mem;
-- error
RELEASE b;
ROLLBACK TO a;
SHOW work_mem;
COMMIT;

-- case: chains-keep-modes
BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE;
COMMIT AND CHAIN;
SHOW transaction_isolation;
ROLLBACK AND CHAIN;
SHOW transaction_deferrable;
-- error
SELECT 1 / 0;
COMMIT AND CHAIN;
COMMIT;
SHOW transaction_read_only;
-- error
COMMIT AND CHAIN;

-- case: modes-come-before-queries
BEGIN READ ONLY;
SELECT 1 AS n;
-- error
SET TRANSACTION ISOLATION LEVEL SERIALIZABLE;
ROLLBACK;
BEGIN READ ONLY;
SELECT 1 AS n;
-- error
SET TRANSACTION READ WRITE;
ROLLBACK;

-- case: default-modes
-- reports: default_transaction_read_only
SET default_transaction_read_only = on;
SHOW transaction_read_only;
-- error
DELETE FROM customers WHERE false;
BEGIN READ WRITE;
SHOW transaction_read_only;
COMMIT;

-- case: lock-for-reading
-- error
LOCK TABLE customers IN ACCESS SHARE MODE;
BEGIN;
LOCK TABLE customers, ONLY sales.orders IN ACCESS SHARE MODE NOWAIT;
SET CONSTRAINTS ALL IMMEDIATE;
-- error
LOCK missing IN ACCESS SHARE MODE;
ROLLBACK;

-- case: scroll-off-both-ends
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT n FROM generate_series(1, 5) AS n;
FETCH PRIOR FROM c;
FETCH 0 FROM c;
FETCH ABSOLUTE 9 FROM c;
FETCH PRIOR FROM c;
FETCH RELATIVE 0 FROM c;
MOVE 0 IN c;
FETCH RELATIVE -2 FROM c;
FETCH -1 FROM c;
FETCH BACKWARD -2 FROM c;
MOVE BACKWARD ALL IN c;
FETCH RELATIVE 2 FROM c;
FETCH RELATIVE -9 FROM c;
FETCH ABSOLUTE -2 FROM c;
FETCH ABSOLUTE -9 FROM c;
FETCH 5 FROM c;
FETCH BACKWARD 1 FROM c;
MOVE ALL IN c;
FETCH BACKWARD ALL FROM c;
MOVE LAST IN c;
FETCH ABSOLUTE 0 FROM c;
FETCH c;
COMMIT;

-- case: scroll-across-batches
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT n FROM generate_series(1, 40000) AS n;
MOVE 20000 IN c;
FETCH BACKWARD 12000 FROM c;
FETCH LAST FROM c;
FETCH ABSOLUTE 8192 FROM c;
FETCH 2 FROM c;
COMMIT;

-- case: undeclared-cursor-rewinds
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM customers ORDER BY id;
FETCH 3 FROM c;
MOVE ABSOLUTE 0 IN c;
FETCH 2 FROM c;
COMMIT;

-- case: no-scroll-only-advances
BEGIN;
DECLARE c NO SCROLL CURSOR FOR SELECT n FROM generate_series(1, 9) AS n;
FETCH ABSOLUTE 3 FROM c;
FETCH RELATIVE 2 FROM c;
-- error
FETCH PRIOR FROM c;
ROLLBACK;
-- error
DECLARE c SCROLL NO SCROLL CURSOR WITH HOLD FOR SELECT 1;

-- case: cursors-and-rollbacks
DECLARE held CURSOR WITH HOLD FOR SELECT n FROM generate_series(1, 9) AS n;
BEGIN;
DECLARE unheld CURSOR WITH HOLD FOR SELECT 1;
SAVEPOINT s;
DECLARE nested CURSOR FOR SELECT 1;
FETCH 2 FROM held;
ROLLBACK TO s;
SELECT name, is_holdable FROM pg_cursors WHERE name <> '' ORDER BY name;
ROLLBACK;
FETCH held;
-- error
FETCH unheld;
DISCARD ALL;
-- error
CLOSE held;

-- case: failed-cursor-stays-failed
BEGIN;
DECLARE c CURSOR FOR SELECT 1 / (n - 1) FROM generate_series(1, 3) AS n;
SAVEPOINT s;
-- error
FETCH c;
ROLLBACK TO s;
-- error
FETCH c;
ROLLBACK;

-- case: fetch-prints-by-current-settings
BEGIN;
DECLARE c CURSOR FOR SELECT ordered_at FROM sales.orders ORDER BY id;
FETCH c;
SET LOCAL timezone = 'Asia/Tokyo';
FETCH c;
COMMIT;

-- case: prepared-outlives-rollback
BEGIN;
PREPARE p (numeric, text[]) AS SELECT $1 * 2 AS n, $2 AS a;
ROLLBACK;
EXECUTE p(1 + 1, ARRAY['x']);
EXECUTE p(NULL, '{}');
SELECT name, parameter_types, result_types, from_sql FROM pg_prepared_statements WHERE name = 'p';
-- error
EXECUTE p(true, NULL);
DEALLOCATE PREPARE p;
-- error
DEALLOCATE p;

-- case: copy-quoting
COPY (SELECT id, c_text, c_bytea FROM all_types ORDER BY id) TO STDOUT (FORMAT csv, QUOTE '''', ESCAPE '\', NULL 'NULL');
COPY (SELECT id, c_text FROM all_types ORDER BY id) TO STDOUT (FORMAT csv, FORCE_QUOTE *);
COPY (SELECT id, c_text FROM all_types ORDER BY id) TO STDOUT CSV FORCE QUOTE id;
COPY (SELECT -1.50, 0, DATE '2020-01-02', true) TO STDOUT (DELIMITER '-');
COPY (SELECT -1.50, 0, DATE '2020-01-02', true) TO STDOUT (FORMAT csv, DELIMITER '.', NULL '0');
COPY (SELECT -1.50, 0, DATE '2020-01-02', true) TO STDOUT (FORMAT csv, NULL 't');
COPY (SELECT -1.50, 0, DATE '2020-01-02', true) TO STDOUT (FORMAT csv, QUOTE '0');
COPY (SELECT id, c_texts FROM all_types ORDER BY id) TO STDOUT (DELIMITER ',', NULL '', ENCODING 'UTF8');
COPY (VALUES ('\.'), (E'\r\b\f\x0b\x01')) TO STDOUT (FORMAT csv);
COPY (VALUES ('\.'), (E'\r\b\f\x0b\x01')) TO STDOUT;

-- case: copy-refusals
-- error
COPY customers TO STDOUT (FORMAT xml);
-- error
COPY customers TO STDOUT (FORMAT csv, FORMAT csv);
-- error
COPY customers TO STDOUT (COLOUR 'red');
-- error
COPY customers TO STDOUT (DELIMITER '||');
-- error
COPY customers TO STDOUT (DELIMITER 'a');
-- error
COPY customers TO STDOUT (DELIMITER '-', NULL '-');
-- error
COPY customers TO STDOUT (QUOTE '"');
-- error
COPY customers TO STDOUT (FORMAT binary, NULL '');
-- error
COPY customers TO STDOUT (FORMAT binary, HEADER);
-- error
COPY customers TO STDOUT (HEADER match);
-- error
COPY customers TO STDOUT (FORMAT csv, FORCE_QUOTE (missing));
-- error
COPY customers TO STDOUT (FORMAT csv, FORCE_NULL (id));
-- error
COPY customers (missing) TO STDOUT;
-- error
COPY customers (id, id) TO STDOUT;

-- case: explain-refusals
-- error
EXPLAIN (COLOUR) SELECT 1;
-- error
EXPLAIN (ANALYZE maybe) SELECT 1;
-- error
EXPLAIN (FORMAT pdf) SELECT 1;
-- error
EXPLAIN EXECUTE missing;

-- Every string, binary string and pattern function.

-- case: concatenation
SELECT 'a' || 1.50 || true AS a, 1 || 'a' AS b, 'a' || NULL AS c, 'a'::char(3) || 'b' AS d, 'x' || date '2024-01-01' AS e, 'a'::varchar || 'b'::name AS f;
SELECT 'a' || 'b' AS a, concat('a'::char(3), true, NULL, 1.5, ARRAY[1, 2]) AS b, concat(NULL) AS c, concat_ws(NULL, 'a') AS d;
SELECT concat_ws('-', NULL, 'a', NULL, '', 2) AS a, concat(VARIADIC ARRAY['a', 'b']) AS b, '\x01'::bytea || '\x02' AS c, 'a'::text || '{"a": 1}'::jsonb AS d;
-- error
SELECT 1 || 2;

-- case: padded-characters
SELECT length('a '::char(4)) AS a, octet_length('a'::char(4)) AS b, bit_length('é') AS c, 'a'::char(3) LIKE 'a' AS d, 'a'::char(3) LIKE 'a__' AS e;
SELECT 'a'::char(3) ~ 'a$' AS a, upper('a'::char(3)) || '|' AS b, rpad('a'::char(3), 4, 'x') AS c, character_length('日本') AS d, length('abc'::name) AS e;

-- case: format
SELECT format('%1$s %s %%', 1, 2) AS a, format('|%5s|%-5s|%*s|%-*s|', 'a', 'é', -3, 'c', 3, 'd') AS b, format('|%1$*2$s|', 'a', 4) AS c;
SELECT format('%3$s %2$s %s', 1, 2, 3) AS a, format('%L %L %s %I', NULL, 'a\b', NULL, 'A b') AS b, format(NULL) AS c, format('plain') AS d;
SELECT format('%s %s', VARIADIC ARRAY[1, 2]) AS a, format('%L', true) AS b;
-- error
SELECT format('%s');
-- error
SELECT format('%d', 1);
-- error
SELECT format('%', 1);
-- error
SELECT format('%I', NULL);
-- error
SELECT format('%0$s', 1);
-- error
SELECT format('%*s', 'x', 1);
-- error
SELECT format('%.2f', 1);

-- case: quoting
SELECT quote_literal(42.5) AS a, quote_literal(true) AS b, quote_literal(NULL) AS c, quote_nullable(1) AS d, quote_ident('') AS e, quote_ident('a"b') AS f;
SELECT parse_ident('"Some""Schema" . someTable') AS a, parse_ident('a.f(int)', false) AS b, parse_ident('a.f(int)', strict => false) AS c;
SELECT unistr('d\0061t\+000061 \u00e9\U0001F600 \D83D\DE00 \\') AS a;
-- error
SELECT parse_ident('a.');
-- error
SELECT parse_ident('a b');
-- error
SELECT parse_ident('""');
-- error
SELECT parse_ident('"a');
-- error
SELECT unistr('\12');
-- error
SELECT unistr('\D83D');
-- error
SELECT unistr('\0000');
-- error
SELECT unistr('\+FFFFFF');

-- case: case-mapping
SELECT upper('straße ǆ ᾳ ŉ') AS a, lower('İSTANBUL ΟΔΟΣ') AS b, initcap('o''neil mc-DONALD 1st é_a ǆa') AS c, 'İ' ILIKE 'i' AS d, 'ſ' ILIKE 's' AS e;

-- case: parts
SELECT substring('abc' FOR 2) AS a, substring('abc' FROM -1 FOR 3) AS b, substring('abc' FROM 2 FOR 2147483647) AS c, substr('abc', -2147483647) AS d;
SELECT left('abc', -2147483647) AS a, substring('a long enough string to be shared' FROM 3) AS b, trim(BOTH FROM ' a ') AS c, trim(TRAILING 'x' FROM 'xax') AS d;
SELECT ltrim('  a') AS a, position('' IN 'a') AS b, split_part('aaa', 'aa', -1) AS c, split_part('a', '', -1) AS d, lpad('hi', 5) AS e, rpad('hi', -1) AS f;
SELECT lpad('hi', 5, '') AS a, repeat('a', -1) AS b, replace('a', '', 'b') AS c, overlay('Txxxxas' PLACING 'hom' FROM 2 FOR 4) AS d, 'alphabet' ^@ 'alph' AS e;
SELECT starts_with('a%b', 'a%') AS a, 'a' ~<~ 'b' AS b, substring('abc', '2') AS c, substr('abc', '2') AS d;
-- error
SELECT substr('abc', 1, -1);
-- error
SELECT split_part('a', ',', 0);
-- error
SELECT overlay('a' PLACING 'b' FROM 0);
-- error
SELECT repeat('ab', 1000000000);
-- error
SELECT lpad('a', 2000000000);

-- case: code-points
SELECT ascii('') AS a, to_hex(-1) AS b, to_hex(-1::bigint) AS c, to_bin(5) AS d, to_oct(-8) AS e, normalize(U&'a\0308') AS f, normalize('ﬁ', NFKD) AS g;
SELECT U&'a\0308' IS NFD NORMALIZED AS a, U&'a\0308' IS NORMALIZED AS b, unicode_assigned('a') AS c;
-- error
SELECT chr(0);
-- error
SELECT chr(-1);
-- error
SELECT chr(55296);
-- error
SELECT chr(1114112);
-- error
SELECT to_ascii('a');

-- case: binary-strings
SELECT length('\x0102'::bytea) AS a, bit_length('\x01'::bytea) AS b, bit_count('\x1234'::bytea) AS c, position('\x56'::bytea IN '\x123456'::bytea) AS d;
SELECT substring('\x123456'::bytea FROM 0 FOR 3) AS a, substr('\x123456'::bytea, 2) AS b, overlay('\x1234567890'::bytea PLACING '\x02'::bytea FROM 2 FOR 3) AS c;
SELECT trim('\x9012'::bytea FROM '\x1234567890'::bytea) AS a, ltrim('\x1234'::bytea, '\x12') AS b, rtrim('\x1234'::bytea, '\x1234') AS c;
SELECT get_bit('\x1234567890'::bytea, 30) AS a, get_byte('\x1234'::bytea, 1) AS b, set_bit('\x1234567890'::bytea, 30, 0) AS c;
SELECT set_byte('\x1234'::bytea, 1, 300) AS a, md5('\x00'::bytea) AS b, sha224('a') AS c, sha384('a') AS d, sha512('a') AS e, '\xc3a9'::bytea LIKE '__' AS f;
-- error
SELECT get_byte('\x12'::bytea, 1);
-- error
SELECT set_bit('\x12'::bytea, 0, 2);

-- case: encodings
SELECT encode('\x00ff5c41'::bytea, 'escape') AS a, encode(repeat('a', 57)::bytea, 'base64') AS b, decode('MTIz AAE=', 'base64') AS c, decode('12 aB', 'HEX') AS d;
SELECT decode('a\000\\', 'escape') AS a, convert_to('é', 'LATIN1') AS b, convert_to('€é', 'WIN1252') AS c, convert_from('\xe9', 'iso-8859-1') AS d;
SELECT convert('\xc3a9', 'UTF8', 'LATIN1') AS a, length('\xc3a9'::bytea, 'UTF8') AS b, convert_from('\xc3a9', 'utf-8') AS c;
-- error
SELECT encode('a', 'rot13');
-- error
SELECT decode('1', 'hex');
-- error
SELECT decode('MTI', 'base64');
-- error
SELECT decode('\9', 'escape');
-- error
SELECT convert_from('\xff', 'UTF8');
-- error
SELECT convert_from('\x00', 'UTF8');
-- error
SELECT convert_to('日', 'LATIN1');
-- error
SELECT convert_to('a', 'nothing');

-- case: like
SELECT 'a' LIKE 'a\' AS a, 'a\' LIKE 'a\' ESCAPE '' AS b, 'a%' LIKE 'aéé' ESCAPE 'é' AS c, NULL LIKE '%' AS d, 'a' LIKE NULL AS e, 'a' LIKE 'a' ESCAPE NULL AS f;
SELECT E'a\nb' LIKE 'a_b' AS a, 'pg_x'::name LIKE 'pg\_%' AS b, '' LIKE '%%' AS c;
SELECT id, name LIKE '%a%a%' AS a, name LIKE left(name, 2) || '%' AS b, 'Ada Smith' LIKE name AS c, email NOT ILIKE '%_@%.ORG' AS d FROM customers WHERE id <= 12;
-- error
SELECT 'ab' LIKE 'a\';
-- error
SELECT 'a' LIKE 'a' ESCAPE 'xy';

-- case: similar-to
SELECT 'abc' SIMILAR TO '%(b|d)%' AS a, 'abc' SIMILAR TO 'a.c' AS b, '-abc-' SIMILAR TO '%\mabc\M%' AS c, 'a1' NOT SIMILAR TO '[[:alpha:]][0-9]{1,2}' AS d;
SELECT substring('foobar' SIMILAR '%#"o_b#"%' ESCAPE '#') AS a, substring('foobar' FROM '#"o_b#"%' FOR '#') AS b, similar_to_escape('a[%_]_(b)$') AS c;
-- error
SELECT substring('a' SIMILAR '#"a#"#"' ESCAPE '#');

-- case: longest-match
SELECT substring('abcd' FROM 'a|ab|abc') AS a, regexp_match('weeknights', '(week|wee)(night|knights)') AS b, substring('XY1234Z', 'Y*([0-9]{1,3})') AS c;
SELECT substring('XY1234Z', 'Y*?([0-9]{1,3})') AS a, regexp_match('abc01234xyz', '(.*?)(\d+)(.*)') AS b;
SELECT regexp_match('abc01234xyz', '(?:(.*?)(\d+)(.*)){1,1}') AS a, regexp_match('bc', '(a*)*') AS b, regexp_match('aab', 'a*(ab)?') AS c;
SELECT regexp_replace('https://www.example.com/a/b', '^https?://(?:www\.)?([^/]+)/.*$', '\1') AS a;

-- case: regex-syntax
SELECT 'a' ~ '***=a' AS a, 'A' ~ '(?i)a' AS b, 'ab' ~ '(?x) a b # c' AS c, 'a{' ~ 'a{' AS d, 'a]' ~ '[]a]{2}' AS e, 'A' ~ '\101' AS f, 'é' ~ '\u00e9' AS g;
SELECT 'a b' ~ 'a\b' AS a, '٣' ~ '\d' AS b, 'é' ~ '^\w$' AS c, '$' ~ '[[:punct:]]' AS d, E'a\nb' ~ 'a.b' AS e, E'a\n' ~ 'a$' AS f, E'a\nb' ~ '(?n)^b' AS g;
SELECT 'the the' ~ '\m(\w+) \1\M' AS a, 'aA' ~* '(a)\1' AS b, 'a' ~ '[[:<:]]a[[:>:]]' AS c, 'a-' ~ '^[\w-]+$' AS d, 'a&' ~ '^[a&&b]+$' AS e;
SELECT 'a' ~* '[[:upper:]]' AS a, regexp_replace('1234567', '(\d)(?=(\d{3})+$)', '\1,', 'g') AS b, 'a' ~ '' AS c;
-- error
SELECT 'a' ~ '(';
-- error
SELECT 'a' ~ '[a';
-- error
SELECT 'a' ~ '*';
-- error
SELECT 'a' ~ 'a{256}';
-- error
SELECT 'a' ~ '\1';
-- error
SELECT 'a' ~ '\p{L}';
-- error
SELECT 'a' ~ '[z-a]';
-- error
SELECT 'a' ~ '[[:word';
-- error
SELECT 'a' ~ '(?P<x>a)';
-- error
SELECT 'a' ~ 'a++';
-- error
SELECT 'a' ~ 'a(?i)';
-- error
SELECT 'a' ~ '[\w-a]';

-- case: regex-functions
SELECT regexp_count('ABCABCAXYaxy', 'A.', 2, 'i') AS a, regexp_count('abc', '') AS b, regexp_count('abc', '', 9) AS c;
SELECT regexp_instr('number of your street, town zip, FR', '[^,]+', 1, 2) AS a, regexp_instr('ÄBCDEFGHI', '(c..)(...)', 1, 1, 1, 'i', 2) AS b;
SELECT regexp_like('Hello', 'HELLO', 'i') AS a, regexp_substr('ABCDEFGHI', '(c..)(...)', 1, 1, 'i', 2) AS b, regexp_substr('abc', '^b', 2) AS c;
SELECT regexp_replace('A PostgreSQL function', 'a|e|i|o|u', 'X', 1, 0, 'i') AS a, regexp_replace('A PostgreSQL function', 'a|e|i|o|u', 'X', 1, 3, 'i') AS b;
SELECT regexp_replace('aaa', 'a', 'X', 2) AS a, regexp_replace('abc', 'b*', 'X', 'g') AS b, regexp_replace('abc', '(b)', '\\\1\2\&\x$1\') AS c;
SELECT regexp_match('a', '(a)|(b)') AS a, regexp_match('a', 'b') AS b, regexp_split_to_array('the fox', '\s*') AS c, regexp_split_to_array(',a,', ',') AS d;
SELECT regexp_split_to_array('', ',') AS a, substring('a' FROM '(b)?a') AS b;
SELECT regexp_split_to_table('a  b c', '\s+');
SELECT * FROM regexp_matches('foobarbequebaz', 'ba.', 'g');
-- error
SELECT regexp_match('a', 'a', 'g');
-- error
SELECT regexp_like('a', 'a', 'z');
-- error
SELECT regexp_count('a', 'a', 0);
-- error
SELECT regexp_instr('a', 'a', 1, 1, 2);
-- error
SELECT regexp_substr('a', 'a', 1, 0);
-- error
SELECT regexp_replace('a', 'a', 'b', 1, -1);

-- case: hexadecimal-by-way-of-bits
SELECT ('x' || md5(name))::bit(32)::int, ('x' || substr(md5(name), 1, 15))::bit(60)::bigint, ('x' || md5(email))::bit(64)::bigint, ('x' || to_hex(id))::bit(7)::int, to_bin(id)::bit(4)::int FROM customers;
-- error
SELECT ('x' || name)::bit(32)::int FROM customers;

-- case: hashtext
SELECT hashtext(left(repeat('Björn Müller', 4), n)) FROM generate_series(0, 40) n;

-- case: valid-input
SELECT x, pg_input_is_valid(x, 'int2'), pg_input_is_valid(x, 'numeric(3, 1)'), pg_input_is_valid(x, 'date'), pg_input_is_valid(x, 'varchar(2)'), pg_input_is_valid(x, 'jsonb'), pg_input_is_valid(x, 'int[]')
FROM (VALUES ('1'), ('12.5'), ('70000'), ('2024-02-29'), ('2023-02-29'), ('{}'), ('a  '), (''), (NULL)) v(x);

-- case: hashes-of-other-types
SELECT hashint2(c_int2), hashint4(c_int4), hashint8(c_int8), uuid_hash(c_uuid), hashtextextended(c_text, 0) AS a, hashtextextended(c_text, -7) AS b, hashint2extended(c_int2, 1), hashint4extended(c_int4, id), hashint8extended(c_int8, 1099511627776), uuid_hash_extended(c_uuid, 3) FROM all_types;

-- case: short-unicode-escape
-- error
SELECT E'\u00e';

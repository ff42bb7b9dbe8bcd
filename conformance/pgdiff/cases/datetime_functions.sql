-- Every date and time function, with the edges of its range.

-- case: date-input
SELECT '1999-01-08'::date AS a, 'January 8, 1999'::date AS b, '1/8/1999'::date AS c, '01/02/03'::date AS d, '1999-Jan-08'::date AS e, 'Jan-08-1999'::date AS f;
SELECT '08-Jan-99'::date AS a, '990108'::date AS b, '1999.008'::date AS c, 'J2451187'::date AS d, 'January 8, 99 BC'::date AS e, 'epoch'::date AS f;
SELECT '-infinity'::date AS a, '+infinity'::date AS b, '5874897-12-31'::date AS c, '4714-11-24 BC'::date AS d, '2024-1-2'::date AS e, ' 2024/01/02 '::date AS f;
SELECT '2024-01-02T03:04:05.000Z'::date AS a, '2024-01-02 +02'::date AS b;
-- error
SELECT '2023-02-29'::date;
-- error
SELECT '0000-01-01'::date;
-- error
SELECT '5874898-01-01'::date;
-- error
SELECT '4714-11-23 BC'::date;
-- error
SELECT ''::date;
-- error
SELECT '2024-06'::date;
-- error
SELECT 'soon'::date;
-- error
SELECT '99-Jan-08'::date;
-- error
SELECT '2024-01-01 25:00'::date;
-- error
SELECT '99999999999-01-01'::date;

-- case: time-input
SELECT '04:05:06.789'::time AS a, '040506'::time AS b, '0405'::time AS c, '04:05 PM'::time AS d, '12:00 AM'::time AS e, '24:00'::time AS f, '23:59:60'::time AS g;
SELECT 'allballs'::time AS a, '2003-04-12 04:05:06 America/New_York'::time AS b, '23:59:59.9999999'::time AS c, 'T04:05'::time AS d;
-- error
SELECT '2024-01-01T04:05:06'::time;
SELECT '04:05:06.789'::time(1) AS a, '1:2.5'::time AS b, '10:00+02'::time AS c;
SELECT '04:05:06.789-8'::timetz AS a, '040506-08'::timetz AS b, '040506+0730'::timetz AS c, '040506+07:30:15'::timetz AS d, '04:05:06 PST'::timetz AS e;
SELECT '2003-04-12 04:05:06 America/New_York'::timetz AS a, '04:05'::timetz AS b, '04:05:06.56+01'::timetz(1) AS c, '10:00+02'::timetz < '09:00+00'::timetz AS d;
SELECT '10:00+02'::timetz = '08:00+00'::timetz AS a, '10:00+02'::timetz < '08:00+00'::timetz AS b;
-- error
SELECT '24:00:01'::time;
-- error
SELECT '13:00 PM'::time;
-- error
SELECT '10:61'::time;
-- error
SELECT '04:05 America/New_York'::timetz;
-- error
SELECT '04:05+16'::timetz;
-- error
SELECT '2024-01-01'::time;
-- error
SELECT 'infinity'::time;
-- error
SELECT '4 pm'::time;

-- case: timestamp-input
SELECT 'Fri Jan 08 04:05:06 1999 PST'::timestamptz AS a, 'Tue, 15 Nov 1994 08:12:31 GMT'::timestamptz AS b, '20240601T120000Z'::timestamptz AS c;
SELECT '2024-06-01T12:00:00.123456789+0530'::timestamptz AS a, '2024-06-01 24:00'::timestamp AS b, '2016-12-31 23:59:60'::timestamp AS c;
SELECT '0001-01-01 00:00:00+00 BC'::timestamptz AS a, '2000-07-01 12:00 MSK'::timestamptz AS b, '2012-07-01 12:00 MSK'::timestamptz AS c;
SELECT '2024-06-01 12:00 UTC+3'::timestamptz AS a, '2024-06-01 12:00 EST5EDT'::timestamptz AS b, '2024-06-01 12:00 japan'::timestamptz AS c;
SELECT 'J2451187.5'::timestamp AS a, 'epoch'::timestamptz AS b, '200000-01-01'::timestamp AS c, '2024-06-01 12:00 Etc/GMT+5'::timestamptz AS d;
SELECT '1999-12-31 23:59:59.5'::timestamp(0) AS a, '2024-06-01 12:00:00 +02:00'::timestamptz AS b, '2024-06-01 12:00 America/Port-au-Prince'::timestamptz AS c;
SELECT '1/8/1999 4:05:06 PM'::timestamp AS a;
SELECT 'today'::date = current_date AS a, 'tomorrow'::date - 'yesterday'::date AS b, 'now'::timestamptz = now() AS c, 'today 10:00'::timestamp::time AS d;
SELECT 'now'::time = localtime AS a;
-- error
SELECT '2024-06-01 12:00 Mars/Base'::timestamptz;
-- error
SELECT '2024-06-01 12:00 XYZ'::timestamptz;
-- error
SELECT '300000-01-01'::timestamp;
-- error
SELECT '2024-06-01 12'::timestamp;
-- error
SELECT '1700000000'::timestamp;
-- error
SELECT '2024-06-01 12:00+02 PST'::timestamptz;

-- case: interval-input
SELECT '1-2'::interval AS a, '3 4:05:06'::interval AS b, '-1-2 +3 -4:05:06'::interval AS c, '@ 1 year 2 mons ago'::interval AS d, 'P1Y2M3DT4H5M6S'::interval AS e;
SELECT 'P0001-02-03T04:05:06'::interval AS a, 'P00010203T040506'::interval AS b, 'P1.5W'::interval AS c, '1.75 months'::interval AS d, '1.5 years'::interval AS e;
SELECT '2 decades 1 century 1 millennium'::interval AS a, '10 microseconds 2 milliseconds'::interval AS b, '100:00'::interval AS c, '5'::interval AS d;
SELECT '1d2h3m4s'::interval AS a, 'infinity'::interval AS b, '-infinity'::interval AS c, '1 day, 2 hours'::interval AS d, '-9223372036854775808 us'::interval AS e;
SELECT '178000000 years'::interval AS a, '1w'::interval AS b, '1 DAY'::interval AS c, '1M'::interval AS d;
SELECT INTERVAL '1' YEAR AS a, INTERVAL '1-2' YEAR TO MONTH AS b, INTERVAL '1 2:03:04' DAY TO HOUR AS c, INTERVAL '1 2' DAY TO HOUR AS d;
SELECT INTERVAL '2:03' MINUTE TO SECOND AS a, INTERVAL '1.2345' SECOND(2) AS b, INTERVAL '90' MINUTE AS c, '1 day 2:03:04'::interval::interval hour to minute AS d;
SELECT INTERVAL(0) '1.5 s' AS a, '5'::text::interval day AS b, '5'::interval day AS c;
-- error
SELECT '1 day 1 day'::interval;
-- error
SELECT 'day'::interval;
-- error
SELECT '3000000000 days'::interval;
-- error
SELECT '200000000 years'::interval;
-- error
SELECT '1-12'::interval;
-- error
SELECT '1 quarter'::interval;
-- error
SELECT 'P'::interval;
-- error
SELECT '1:60'::interval;
-- error
SELECT ''::interval;

-- case: output-styles
SET TimeZone = 'America/New_York';
SET DateStyle = 'SQL, DMY';
SELECT date '2024-06-01' AS a, timestamp '0044-03-15 10:00:00.5 BC' AS b, timestamptz '2024-06-01 12:00' AS c;
SET DateStyle = 'Postgres, MDY';
SELECT date '2024-06-01' AS a, timestamp '0044-03-15 10:00:00.5 BC' AS b, timestamptz '2024-06-01 12:00' AS c, to_json(timestamptz '2024-06-01 12:00') AS d;
SET DateStyle = 'German';
SELECT date '2024-06-01' AS a, timestamptz '1800-06-01 12:00' AS b, '01.02.2024'::date AS c, current_setting('DateStyle') AS d;
SET DateStyle = 'ISO';
SELECT timestamptz '1800-06-01 12:00' AS a, timestamptz '2500-07-01 12:00' AS b, current_setting('DateStyle') AS c;

-- case: zone-setting-forms
SET TIME ZONE -7;
SELECT current_setting('TimeZone') AS a, timestamptz '2024-06-01 12:00Z' AS b, to_char(timestamptz '2024-06-01 12:00Z', 'TZ') AS c;
SET TIME ZONE 5.5;
SELECT current_setting('TimeZone') AS a, timestamptz '2024-06-01 12:00Z' AS b;
SET TIME ZONE INTERVAL '-03:30' HOUR TO MINUTE;
SELECT current_setting('TimeZone') AS a, timestamptz '2024-06-01 12:00Z' AS b;
SET TIME ZONE 'utc+3';
SELECT current_setting('TimeZone') AS a, timestamptz '2024-06-01 12:00Z' AS b;
SET TIME ZONE '+05:30';
SELECT current_setting('TimeZone') AS a, timestamptz '2024-06-01 12:00Z' AS b;
SET TIME ZONE 'GMT+02:00';
SELECT current_setting('TimeZone') AS a, timestamptz '2024-06-01 12:00Z' AS b;
SET TIME ZONE 'europe/paris';
SELECT current_setting('TimeZone') AS a, timestamptz '2024-06-01 12:00Z' AS b, timestamptz '2024-06-01 12:00Z'::timetz AS c;
-- error
SET TIME ZONE 'Nowhere';

-- case: arithmetic
SELECT 7 + date '2001-09-28' AS a, time '03:00' + date '2001-09-28' AS b, date '2001-09-28' + timetz '03:00+02' AS c, date '2001-09-28' - interval '1 hour' AS d;
SELECT time '01:00' - interval '3 hours' AS a, interval '1 day 1 hour' + time '23:30' AS b, timetz '01:00+02' + interval '23:30' AS c;
SELECT time '01:00' - time '03:00' AS a, date '2001-09-28' - timestamp '2001-09-01 10:00' AS b, timestamp '2001-09-28' - '2001-09-01' AS c;
SELECT timestamp '2001-09-28' + '1 day' AS a, date '2001-09-28' - '2001-09-01' AS b, interval '1 hour' / 1.5 AS c, 21 * interval '1 day' AS d;
SELECT time '10:00'::interval AS a, interval '-1 hour'::time AS b, timetz '10:00+02'::time AS c, time '10:00'::timetz AS d;
SELECT date(timestamp '2001-09-28 10:00') AS a;
SELECT date 'infinity' + 1 AS a, timestamp 'infinity' - timestamp '2001-01-01' AS b, timestamp '2001-01-01' - interval 'infinity' AS c;
SELECT interval 'infinity' * -2 AS a, interval '1 day' * 'infinity'::float8 AS b, interval '1 day' / 'infinity'::float8 AS c, -interval 'infinity' AS d;
SELECT timestamp 'infinity'::time AS a, timestamp '-infinity'::date AS b, date 'infinity'::timestamptz AS c, isfinite(date 'infinity') AS d;
SELECT isfinite(interval '1 day') AS a, isfinite(timestamp '-infinity') AS b, interval 'infinity' > interval '178000000 years' AS c;
SELECT date '5000000-01-01' > timestamp '2001-01-01' AS a;
-- error
SELECT date '5874897-12-31' + 1;
-- error
SELECT date 'infinity' - date '2001-01-01';
-- error
SELECT timestamp 'infinity' - timestamp 'infinity';
-- error
SELECT timestamp 'infinity' - interval 'infinity';
-- error
SELECT interval 'infinity' * 0;
-- error
SELECT interval '1 day' / 0;
-- error
SELECT interval '1 day' * 1e10;
-- error
SELECT interval '1 day' * 'nan'::float8;
-- error
SELECT time '01:00' + interval 'infinity';
-- error
SELECT timestamp '2001-01-01' + interval '1000000 years';
-- error
SELECT date '5000000-01-01'::timestamp;
-- error
SELECT date '2001-01-01' + '1';
SELECT date_add(timestamptz '2021-10-31 00:00+02', '1 day', 'Europe/Warsaw') AS a, date_subtract(timestamptz '2021-11-01 00:00+01', '1 day', 'Europe/Warsaw') AS b;
SELECT date_add(timestamptz '2021-10-31 00:00+02', '1 mon') AS a, age(timestamp '2001-04-10', timestamp '1957-06-13') AS b;
SELECT age(date '2024-01-31', date '2024-03-01') AS a, age(current_date) AS b, age(timestamp 'infinity', timestamp '2001-01-01') AS c;
SELECT justify_days('1 mon -1 day') AS a, justify_hours('-1 day 25:00') AS b, justify_interval('1 mon -1 hour') AS c;

-- case: extract
SELECT extract(century FROM date '0001-12-31 BC') AS a, extract(century FROM date '2000-12-31') AS b, extract(decade FROM date '0011-01-01 BC') AS c;
SELECT extract(millennium FROM date '2001-01-01') AS a, extract(year FROM date '0001-01-01 BC') AS b, extract(julian FROM date '2006-01-01') AS c;
SELECT extract(julian FROM timestamp '2006-01-01 12:00') AS a, extract(epoch FROM date '2006-01-01') AS b, extract(epoch FROM time '01:00:00.5') AS c;
SELECT extract(epoch FROM timetz '01:00+02') AS a, extract(timezone_hour FROM timetz '01:00-03:30') AS b, extract(timezone_minute FROM timetz '01:00-03:30') AS c;
SELECT extract(microseconds FROM time '17:12:28.5') AS a, extract(epoch FROM interval '1 year 1 mon') AS b, extract(quarter FROM interval '-5 mons') AS c;
SELECT extract(year FROM date 'infinity') AS a, extract(month FROM date 'infinity') AS b, extract(epoch FROM timestamp '-infinity') AS c;
SELECT extract(day FROM interval 'infinity') AS a, extract('YEARS' FROM date '2006-01-01') AS b, date_part('hour', date '2006-01-01') AS c;
SELECT date_part('epoch', timestamp 'infinity') AS a, date_part('milliseconds', interval '1.5 s') AS b, date_part('julian', timestamp '2006-01-01 12:00') AS c;
SELECT f, extract(year FROM c_date) / 7 AS a, date_part(f, c_ts) AS b, pg_catalog.extract(f, c_tstz) AS c, date_trunc(f, c_tstz, 'Asia/Kolkata') AS d FROM all_types, (VALUES ('second'), ('week'), (NULL)) AS v(f);
SELECT extract(epoch FROM c_date) AS a, extract(epoch FROM c_ts::time) AS b, extract(hour FROM c_ts - timestamp '2000-01-01') AS c, extract(isoyear FROM c_date) AS d, extract(month FROM c_date) AS e FROM all_types;
-- error
SELECT extract(hour FROM date '2006-01-01');
-- error
SELECT extract(day FROM time '01:00');
-- error
SELECT extract(timezone FROM timestamp '2006-01-01');
-- error
SELECT extract(fortnight FROM date '2006-01-01');
-- error
SELECT extract(dow FROM interval '1 day');

-- case: truncation
SELECT date_trunc('century', timestamp '2000-06-01') AS a, date_trunc('millennium', timestamp '0001-06-01 BC') AS b;
SELECT date_trunc('decade', timestamp '0005-06-01') AS a, date_trunc('milliseconds', timestamp '1960-06-01 00:00:00.12345') AS b;
SELECT date_trunc('DAY', timestamp 'infinity') AS a, date_trunc('hour', interval '3 days 02:47:33') AS b, date_trunc('quarter', interval '-17 mons') AS c;
SELECT date_trunc('hour', time '10:30') AS a, date_bin('15 minutes', timestamp '2020-02-11 15:44:17', timestamp '2030-01-01 00:02:30') AS b;
SELECT date_trunc(NULL, now()) AS a, date_trunc('day', now(), NULL) AS b;
-- error
SELECT date_trunc('dow', now());
-- error
SELECT date_trunc('week', interval '1 day');
-- error
SELECT date_trunc('day', now(), 'Nowhere');
-- error
SELECT date_bin('1 month', now(), now());
-- error
SELECT date_bin('0', now(), now());
-- error
SELECT date_bin('1 day', now(), 'infinity');

-- case: construction
SELECT make_date(-44, 3, 15) AS a, make_time(8, 15, 23.5) AS b, make_time(24, 0, 0) AS c, make_timestamptz(2013, 7, 15, 8, 15, 23.5) AS d;
SELECT make_timestamptz(2013, 7, 15, 8, 15, 23.5, 'America/New_York') AS a, make_timestamptz(2013, 7, 15, 8, 15, 23.5, '+02') AS b, make_interval() AS c;
SELECT make_interval(1, 2, 3, 4, 5, 6, 7.5) AS a, make_interval(secs => -1.25) AS b, make_date(day => 1, month => 2, year => 2003) AS c;
SELECT to_timestamp('infinity') AS a, to_timestamp(-1.0000005) AS b, to_timestamp(0) AS c;
-- error
SELECT make_date(0, 1, 1);
-- error
SELECT make_date(2023, 2, 29);
-- error
SELECT make_time(1, 60, 0);
-- error
SELECT make_time(1, 1, 60.5);
-- error
SELECT make_interval(years => 2000000000);
-- error
SELECT make_interval(secs => 'nan');
-- error
SELECT to_timestamp('nan');
-- error
SELECT to_timestamp(1e20);
-- error
SELECT make_timestamptz(2013, 7, 15, 8, 15, 0, '2');

-- case: time-zones
SELECT timestamp '2001-02-16 20:38' AT TIME ZONE 'PST' AS a, timestamp '2001-07-16 20:38' AT TIME ZONE 'CET' AS b;
SELECT timestamptz '2001-02-16 20:38Z' AT TIME ZONE '+02' AS a, timestamptz '2001-02-16 20:38Z' AT TIME ZONE INTERVAL '+02:00' AS b;
SELECT timestamp '2001-02-16 20:38' AT TIME ZONE INTERVAL '-02:30' AS a, timetz '05:34-05' AT TIME ZONE 'UTC' AS b;
SELECT timetz '05:34-05' AT TIME ZONE INTERVAL '20 h' AS a, timestamptz '2001-02-16 20:38Z' AT LOCAL AS b, date '2001-02-16' AT TIME ZONE 'Asia/Tokyo' AS c;
SELECT timestamp 'infinity' AT TIME ZONE 'Asia/Tokyo' AS a, timestamp '2300-03-11 02:30' AT TIME ZONE 'America/New_York' AS b;
SELECT time '10:00' AT TIME ZONE 'JST' AS a;
SELECT z, c_tstz AT TIME ZONE z AS a, c_ts AT TIME ZONE z AS b FROM all_types, (VALUES ('Asia/Tokyo'), ('EST'), (NULL)) AS v(z) WHERE id <= 2;
-- error
SELECT now() AT TIME ZONE 'Nowhere';
-- error
SELECT now() AT TIME ZONE INTERVAL '1 day';

-- case: overlaps
SELECT (date '2001-02-16', interval '100 days') OVERLAPS (date '2001-10-30', date '2002-10-30') AS a;
SELECT (date '2001-10-29', date '2001-10-30') OVERLAPS (date '2001-10-30', date '2001-10-31') AS a;
SELECT (date '2001-10-30', date '2001-10-30') OVERLAPS (date '2001-10-30', date '2001-10-31') AS a;
SELECT (time '03:00', time '01:00') OVERLAPS (time '02:00', interval '1 h') AS a, (time '01:00', time '03:00') OVERLAPS (time '02:00', NULL::time) AS b;
SELECT (time '01:00', NULL::time) OVERLAPS (time '02:00', time '03:00') AS a;
SELECT (timetz '01:00Z', timetz '03:00Z') OVERLAPS (timetz '04:00+02', timetz '06:00+02') AS a;

-- case: series
SELECT generate_series(timestamp '2024-01-31', '2024-05-01', '1 month');
SELECT generate_series(date '2024-01-03', date '2024-01-01', '-1 day');
SELECT * FROM generate_series(timestamptz '2001-10-27 00:00-04', '2001-10-30 00:00-05', '1 day', 'America/New_York');
-- error
SELECT generate_series(timestamp '2024-01-31', '2024-05-01', '0');

-- case: clock
SELECT transaction_timestamp() = now() AS a, statement_timestamp() >= now() AS b, current_timestamp(0) = now()::timestamptz(0) AS c;
SELECT localtime(2) = now()::time(2) AS a, current_time = now()::timetz AS b, timeofday()::timestamptz >= now() AS c;

-- case: printing-templates
SELECT to_char(timestamp '2002-04-20 17:31:12.66', 'Day, DD  HH12:MI:SS FMDay, FMDD TMMonth') AS a;
SELECT to_char(date '2002-04-01', '"Year \"x\"" YYYY \"DDTH\" yyyymmdd') AS a, to_char(interval '15h 2m 12s', 'HH24:MI:SS') AS b;
SELECT to_char(interval '-100 hours 3 s', 'HH24 HH MI SS') AS a, to_char(time '15:02', 'HH:MI am') AS b, to_char(now(), '') AS c;
SELECT to_char(timestamp 'infinity', 'YYYY') AS a, to_char(timestamp '2002-04-20', 'TZ OF FF1 FF6 é') AS b;
SELECT to_char(timestamp '2002-04-20 01:00', 'YYYY-MM-DD"T"HH24:MI:SS"Z"') AS a, to_char(timestamp '2002-04-20 01:00', 'YYYY-MM-DDTHH24') AS b;
SELECT to_char(timestamp '2002-04-20', 'Yyyy Mm Dd') AS a;
-- error
SELECT to_char(interval '1 day', 'Day');

-- case: reading-templates
SELECT to_timestamp('2000    JUN', 'YYYY MON') AS a, to_timestamp('2000/JUN', 'FXYYYY MON') AS b, to_timestamp('2000JUN', 'YYYY///MON') AS c;
SELECT to_timestamp('2000y6m1d', 'yyyytMMtDDt') AS a, to_timestamp('2000 -10', 'YYYY TZH') AS b, to_timestamp('2000 -10', 'YYYY  TZH') AS c;
SELECT to_date('95', 'YY') AS a, to_date('20000-1130', 'YYYY-MMDD') AS b, to_date('2006-42-4', 'IYYY-IW-ID') AS c, to_date('2006-291', 'IYYY-IDDD') AS d;
SELECT to_date('21 05', 'CC YY') AS a, to_date('-44-03-15', 'YYYY-MM-DD') AS b, to_timestamp('12.3', 'SS.MS') AS c;
SELECT to_timestamp('15:12:02.020.001230', 'HH24:MI:SS.MS.US') AS a, to_timestamp('2024-06-01T10:00:00Z', 'YYYY-MM-DD"T"HH24:MI:SSTZ') AS b;
SELECT to_timestamp('2024-06-01 10:00 -03:30', 'YYYY-MM-DD HH24:MI OF') AS a, to_timestamp('01.56', 'SS.FF1') AS b, to_date('2024-06-01 junk', 'YYYY-MM-DD') AS c;
SELECT to_date('2024', 'YYYY-MM-DD') AS a, to_date('', 'YYYY') AS b, to_date('1st March 2024', 'DDth Month YYYY') AS c, to_date('20240601', 'YYYYMMDD') AS d;
SELECT to_date('2024-00-00', 'YYYY-MM-DD') AS a;
-- error
SELECT to_date('2023-02-29', 'YYYY-MM-DD');
-- error
SELECT to_date('abc', 'YYYY');
-- error
SELECT to_timestamp('13', 'HH');
-- error
SELECT to_timestamp('2000//JUN', 'YYYY/MON');
-- error
SELECT to_date('2024 1 1', 'YYYY IW MM');
-- error
SELECT to_date('2024 2025', 'YYYY YYYY');
-- error
SELECT to_date('2023 366', 'YYYY DDD');
-- error
SELECT to_date('202', 'YYYYMM');
-- error
SELECT to_timestamp('24', 'HH24');
-- error
SELECT to_date('99999999999', 'YYYY');

-- case: daylight-saving-word
SELECT timestamptz '2021-08-09 10:11 EET DST' AS a, timestamptz '2021-08-09 10:11 -03 dst' AS b, timestamptz '2021-08-09 10:11 DST EET' AS c, timetz '10:11 PST DST' AS d, timestamp '2021-08-09 10:11 UTC DST' AS e;
-- error
SELECT timestamptz '2021-08-09 10:11 DST';
-- error
SELECT timestamptz '2021-08-09 10:11 EEST DST';
-- error
SELECT timestamptz '2021-08-09 10:11 Europe/Riga DST';
-- error
SELECT timestamptz '2021-08-09 10:11 MSK DST';

-- case: abbreviation-whose-offset-changed
SELECT t, (t || ' MSK')::timestamptz AS read, t::timestamp AT TIME ZONE 'MSK' AS instant, t::timestamptz AT TIME ZONE 'MSK' AS clock FROM unnest(ARRAY['1905-02-03', '1991-11-05', '2003-07-08', '2011-03-27 01:59', '2011-03-27 02:40', '2011-03-27 03:00', '2014-10-26 01:20', '2030-01-01']) t;
SELECT date_trunc('day', timestamptz '2003-07-08 09:00Z', 'MSK') AS a, date_add('2003-02-08 09:00Z', '5 months', 'MSK') AS b, make_timestamptz(2003, 7, 8, 9, 0, 0, 'MSK') AS c;

-- case: time-takes-only-a-whole-date
SELECT timetz '101112 Etc/GMT-4' AS a, timetz '2021-08-09 10:11 Europe/Riga' AS b, timetz '2021.221 10:11 Europe/Riga' AS c;
-- error
SELECT time '2021 10:11';
-- error
SELECT time '10:11 august';

-- case: timestamptz-of-two-parts
SET TimeZone = 'Europe/Riga';
SELECT timestamptz(d, time '03:30') AS a, timestamptz(d, timetz '03:30-07') AS b FROM unnest('{2021-03-28,2021-10-31,infinity,NULL}'::date[]) d;

-- case: extract-from-infinite-rows
SELECT d, extract(year FROM d) AS a, extract(epoch FROM d) AS b, extract(julian FROM d::timestamp) AS c, extract(century FROM d::timestamptz) AS e, extract(month FROM d) AS f FROM unnest('{2021-08-09,infinity,-infinity,0100-01-01 BC,NULL}'::date[]) d;
SELECT extract(day FROM i) AS a, extract(hour FROM i) + 1 AS b, extract(epoch FROM i) / 60 AS c, extract(epoch FROM i)::float8 AS d, extract(year FROM i)::float4 AS e, round(extract(epoch FROM i)) AS f FROM unnest('{3 days 04:05:06.7,infinity,-infinity,NULL}'::interval[]) i;
SELECT extract(year FROM coalesce(ship_date, 'infinity')) AS y, extract(year FROM coalesce(ship_date, 'infinity')) / 2 AS half, count(*), sum(extract(year FROM coalesce(ship_date, 'infinity'))) OVER (ORDER BY extract(year FROM coalesce(ship_date, 'infinity'))) AS running FROM sales.orders GROUP BY 1 ORDER BY 1;
SELECT sum(extract(epoch FROM i)), avg(extract(epoch FROM i)) FILTER (WHERE isfinite(i)), sum(DISTINCT extract(day FROM i)) FILTER (WHERE i < 'infinity'), max(extract(hour FROM i)), stddev(extract(day FROM i)) FROM unnest('{3 days 0.5 sec,3 days,infinity,NULL}'::interval[]) i;
-- error
SELECT extract(year FROM d)::int FROM unnest('{2021-08-09,infinity}'::date[]) d;
-- error
SELECT extract(epoch FROM t)::numeric(38, 0) FROM unnest('{2021-08-09,infinity}'::timestamp[]) t;

-- case: comparisons-of-an-extracted-year
SELECT d, y = 2021 AS a, y <> 2021 AS b, y < 2021.5 AS c, y >= 2021.5 AS e, y = 2021.5 AS f, y > -100.5 AS g, y <= 1e20 AS h, y = 'Infinity' AS i, y IN (2021, 2022) AS j, y IS DISTINCT FROM 2022 AS k, y > 9000000 AS l FROM (SELECT d, extract(year FROM d) AS y FROM unnest('{2021-12-31,2022-01-01,infinity,-infinity,0100-01-01 BC,NULL}'::date[]) d) v;
SELECT i, extract(epoch FROM i) > 0.0000005 AS a, extract(epoch FROM i) = 1.5 AS b FROM unnest('{0,0.000001,1.5,infinity,-infinity}'::interval[]) i;

-- case: calendar-fields-of-a-negative-interval
SELECT to_char(make_interval(months => m, days => d), 'IYYY IY IW IDDD J YY Y,YYY') FROM unnest('{0,-1,-10,-11,-26,-60000,-70001,30}'::int[]) m, unnest('{0,-3,-500,800}'::int[]) d;

-- case: interval-qualifiers-and-extremes
SELECT '{1 day 02:03:04}'::interval day to hour[] AS a, interval '02:00 0.5 days' AS b, interval '2147483647 mons 2147483647 days 9223372036854775807 us' AS c, extract(mm FROM time '10:11') AS d;
SELECT format_type(1186, to_regtypemod(t)) FROM unnest(ARRAY['interval', 'interval(2)', 'interval year', 'interval day to minute', 'interval hour to second(3)']) t;
-- error
SELECT make_interval(secs => 1e305);

-- case: extract-wherever-an-infinity-comes-from
SELECT extract(year FROM text::date) FROM (VALUES ('-infinity'), ('2024-05-06')) v(text);
SELECT extract(epoch FROM to_timestamp(seconds)) FROM (VALUES ('inf'::float8), (1.5)) v(seconds);
SELECT extract(epoch FROM id * interval '1 day' * 'inf'::float8) FROM customers;
SELECT extract(year FROM day) FROM unnest('{infinity,2024-05-06}'::date[]) day;
SELECT extract(year FROM day) FROM jsonb_to_recordset('[{"day": "infinity"}]') t(day date);
SELECT id, (SELECT extract(year FROM greatest(ship_date, 'infinity')) FROM sales.orders o WHERE o.id > c.id ORDER BY id LIMIT 1) FROM customers c;

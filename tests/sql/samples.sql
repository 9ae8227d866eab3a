CREATE TABLE samples USING parquet AS
SELECT id, g, b, CAST(t AS TINYINT) AS t, i, l, CAST(f AS FLOAT) AS f, CAST(d AS DOUBLE) AS d,
       CAST(m AS DECIMAL(10, 2)) AS m, s, n, CAST(dt AS DATE) AS dt, CAST(ts AS TIMESTAMP) AS ts,
       CAST(ts AS TIMESTAMP_NTZ) AS ntz, a, mp, st
FROM VALUES
  (1, 'a', true, 1, 1, 1, '0.1', '1.5', 1.5, 'Hello world', '7', '2024-02-29', '2024-03-10 06:59:59.5',
   array(3, 1, 2), map('a', 1), named_struct('x', 1, 'y', 'p')),
  (2, 'a', false, -3, -7, -5000000000, '1.5', '0.0', -2.25, '', '07', '2024-01-31', '2024-01-01 02:03:04',
   array(2, NULL), map('a', NULL, 'b', 2), named_struct('x', NULL, 'y', 'q')),
  (3, 'b', NULL, 0, 0, 0, '-0.0', '-0.0', 0, 'é😀 a', '10', '1969-12-31', '1969-12-31 23:59:59.999999',
   array(0), map(), named_struct('x', 2, 'y', NULL)),
  (4, 'b', true, 127, 2147483647, 9223372036854775807, '2.25', 'NaN', 99999999.99, '42', '-1', '9999-01-01',
   '9999-01-01 12:00:00', array(3, 1, 2), map('b', 4), named_struct('x', 1, 'y', 'p')),
  (5, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
  (6, 'c', false, -128, -2147483648, 42, '-8', 'NaN', 0.05, ' padded ', '0', '1900-03-01', '2024-11-03 05:30:00',
   array(6), map('c', 6), named_struct('x', -1, 'y', '')),
  (7, 'a', true, 1, 100, 100, '1024', '-1e10', 1.5, 'hello', '9', '2024-03-10', '2024-03-09 17:00:00',
   array(-1, 7, 7), map('a', 7), named_struct('x', 7, 'y', 'r'))
  AS given (id, g, b, t, i, l, f, d, m, s, n, dt, ts, a, mp, st);

CREATE TABLE labels USING parquet AS
SELECT * FROM VALUES ('a', 'first'), ('a', 'again'), ('b', 'second'), ('z', 'unused'), (NULL, 'none') AS given (g, label)

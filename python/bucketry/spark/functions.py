"""PySpark's common functions. `expr` and `call_function` reach the others that the SQL has.

Many names here hide Python's own, such as `sum` and `min`.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bucketry.spark import _expression
from bucketry.spark._expression import MAYBE, NEVER, Expression, Parts, call, form
from bucketry.spark._text import quote
from bucketry.spark.column import Column, ColumnOrName, as_column, as_columns, as_value
from bucketry.spark.errors import UnsupportedError, missing_from, refuse_arguments

if TYPE_CHECKING:
    from bucketry.spark.dataframe import DataFrame

_IMPORTED = set(dir())


def _operand(value: Any) -> Expression:
    """Where PySpark takes a column or a number, a string names a column."""
    return as_column(value) if isinstance(value, str) else as_value(value)


def _nullary(function: str, name: str | None = None, operator: str | None = None) -> Callable[[], Column]:
    return lambda: Column(call(function, name=name)._replace(operator=operator))


def _unary(function: str, name: str | None = None, nulls: Parts | None = None) -> Callable[[ColumnOrName], Column]:
    return lambda col: Column(call(function, as_column(col), name=name, nulls=nulls))


def _binary(function: str, name: str | None = None, nulls: Parts | None = None) -> Callable[[Any, Any], Column]:
    return lambda col1, col2: Column(call(function, _operand(col1), _operand(col2), name=name, nulls=nulls))


def _variadic(function: str, nulls: Parts | None = None) -> Callable[..., Column]:
    return lambda *cols: Column(call(function, *as_columns(cols), nulls=nulls))


def _math(function: str) -> Callable[[ColumnOrName], Column]:
    return _unary(function, function.upper(), MAYBE)


def _aggregate(function: str) -> Callable[[ColumnOrName], Column]:
    return _unary(function, nulls=MAYBE)


def _with_values(function: str, col: ColumnOrName, *values: Any, nulls: Parts | None = None) -> Column:
    return Column(call(function, as_column(col), *map(as_value, values), nulls=nulls))


def _given(*values: Any) -> list[Any]:
    return [value for value in values if value is not None]


def _named_with(column: Column, *defaults: str) -> Column:
    """Spark's name for a call shows the defaults of its other arguments."""
    own = column._expression
    return Column(own._replace(name=(*own.name[:-1], "".join(f", {default}" for default in defaults), ")")))


# Columns and values


def col(col: str) -> Column:
    return Column(as_column(col))


column = col


def lit(col: Any) -> Column:
    return Column(as_value(col))


def expr(str: str) -> Column:
    return Column(_expression.parsed(str))


def call_function(funcName: str, *cols: ColumnOrName) -> Column:
    arguments = _expression.listed(as_columns(cols))
    return Column(Expression((quote(funcName), "(", *arguments.sql, ")"), (funcName, "(", *arguments.name, ")")))


def broadcast(df: DataFrame) -> DataFrame:
    return df.hint("broadcast")


def _ordering(method: str) -> Callable[[ColumnOrName], Column]:
    return lambda col: getattr(Column(as_column(col)), method)()


asc, asc_nulls_first, asc_nulls_last = map(_ordering, ("asc", "asc_nulls_first", "asc_nulls_last"))
desc, desc_nulls_first, desc_nulls_last = map(_ordering, ("desc", "desc_nulls_first", "desc_nulls_last"))

# Conditions


def when(condition: Column, value: Any) -> Column:
    return Column(Expression(("CASE", " END"), ("CASE", " END"), MAYBE, "WHEN")).when(condition, value)


def _first_of(function: str) -> Callable[..., Column]:
    """A function that is null only if all its arguments are."""

    def apply(*cols: ColumnOrName) -> Column:
        arguments = as_columns(cols)
        nulls = builtins.min((argument.nulls for argument in arguments), key=len, default=MAYBE)
        return Column(call(function, *arguments, nulls=nulls))

    return apply


coalesce, nvl, ifnull, greatest, least = map(_first_of, ("coalesce", "nvl", "ifnull", "greatest", "least"))
nullif, nanvl = _binary("nullif", nulls=MAYBE), _binary("nanvl")
isnan = _unary("isnan", nulls=NEVER)


def isnull(col: ColumnOrName) -> Column:
    return Column(as_column(col)).isNull()


def isnotnull(col: ColumnOrName) -> Column:
    return Column(as_column(col)).isNotNull()


# Hashes and partitions

hash, xxhash64 = _variadic("hash", NEVER), _variadic("xxhash64", NEVER)
md5, sha1, crc32 = map(_unary, ("md5", "sha1", "crc32"))
spark_partition_id = _nullary("spark_partition_id", "SPARK_PARTITION_ID")
pmod = _binary("pmod", nulls=MAYBE)


def sha2(col: ColumnOrName, numBits: int) -> Column:
    return _with_values("sha2", col, numBits, nulls=MAYBE)


# Numbers

abs, negative = _unary("abs"), _unary("negative")
ceil, floor, sqrt, cbrt, exp, signum = map(_math, ("ceil", "floor", "sqrt", "cbrt", "exp", "signum"))
log10, log2, degrees, radians = map(_math, ("log10", "log2", "degrees", "radians"))
sin, cos, tan, asin, acos, atan = map(_math, ("sin", "cos", "tan", "asin", "acos", "atan"))
ln = _unary("ln", nulls=MAYBE)
pow = power = _binary("power", "POWER")
atan2, try_divide = _binary("atan2", "ATAN2"), _binary("try_divide", nulls=MAYBE)


def log(arg1: ColumnOrName | float, arg2: ColumnOrName | None = None) -> Column:
    base = _operand(arg1)
    return ln(Column(base)) if arg2 is None else Column(call("log", base, as_column(arg2), name="LOG", nulls=MAYBE))


def round(col: ColumnOrName, scale: int | Column = 0) -> Column:
    return _with_values("round", col, scale, nulls=MAYBE)


def bround(col: ColumnOrName, scale: int | Column = 0) -> Column:
    return _with_values("bround", col, scale, nulls=MAYBE)


def rand(seed: int | None = None) -> Column:
    refuse_arguments("rand", {"seed": seed})
    return Column(call("rand"))


# Strings

upper, lower, initcap, length, reverse = map(_unary, ("upper", "lower", "initcap", "length", "reverse"))
trim, ltrim, rtrim, ascii, hex, base64 = map(_unary, ("trim", "ltrim", "rtrim", "ascii", "hex", "base64"))
contains, startswith, endswith, left, right = map(_binary, ("contains", "startswith", "endswith", "left", "right"))
repeat, levenshtein = _binary("repeat"), _binary("levenshtein")
concat, replace, split_part = map(_variadic, ("concat", "replace", "split_part"))


def concat_ws(sep: str, *cols: ColumnOrName) -> Column:
    return Column(call("concat_ws", as_value(sep), *as_columns(cols), nulls=NEVER))


def format_string(format: str, *cols: ColumnOrName) -> Column:
    return Column(call("format_string", as_value(format), *as_columns(cols), nulls=NEVER))


def substring(str: ColumnOrName, pos: ColumnOrName | int, len: ColumnOrName | int) -> Column:
    return Column(call("substring", as_column(str), _operand(pos), _operand(len)))


def substring_index(str: ColumnOrName, delim: str, count: int) -> Column:
    return _with_values("substring_index", str, delim, count)


def instr(str: ColumnOrName, substr: Column | str) -> Column:
    return _with_values("instr", str, substr)


def locate(substr: str, str: ColumnOrName, pos: int = 1) -> Column:
    return Column(call("locate", as_value(substr), as_column(str), as_value(pos)))


def lpad(col: ColumnOrName, len: Column | int, pad: Column | str) -> Column:
    return _with_values("lpad", col, len, pad)


def rpad(col: ColumnOrName, len: Column | int, pad: Column | str) -> Column:
    return _with_values("rpad", col, len, pad)


def translate(srcCol: ColumnOrName, matching: str, replace: str) -> Column:
    return _with_values("translate", srcCol, matching, replace)


def split(str: ColumnOrName, pattern: Column | str, limit: int = -1) -> Column:
    return _with_values("split", str, pattern, limit)


def regexp_extract(str: ColumnOrName, pattern: str, idx: int) -> Column:
    return _with_values("regexp_extract", str, pattern, idx)


def regexp_replace(string: ColumnOrName, pattern: Column | str, replacement: Column | str) -> Column:
    return _named_with(_with_values("regexp_replace", string, pattern, replacement), "1")


# Dates and timestamps

_PATTERN = "yyyy-MM-dd HH:mm:ss"

current_date, current_timestamp = _nullary("current_date"), _nullary("current_timestamp")
year, quarter, month, weekofyear, day = map(_unary, ("year", "quarter", "month", "weekofyear", "day"))
dayofmonth, dayofweek, dayofyear, weekday = map(_unary, ("dayofmonth", "dayofweek", "dayofyear", "weekday"))
hour, minute, second, last_day = map(_unary, ("hour", "minute", "second", "last_day"))
timestamp_seconds, timestamp_millis = _unary("timestamp_seconds"), _unary("timestamp_millis")
make_date = _variadic("make_date")


def date_add(start: ColumnOrName, days: ColumnOrName | int) -> Column:
    return _binary("date_add")(start, days)


def date_sub(start: ColumnOrName, days: ColumnOrName | int) -> Column:
    return _binary("date_sub")(start, days)


def add_months(start: ColumnOrName, months: ColumnOrName | int) -> Column:
    return _binary("add_months")(start, months)


def datediff(end: ColumnOrName, start: ColumnOrName) -> Column:
    return _binary("datediff")(end, start)


def months_between(date1: ColumnOrName, date2: ColumnOrName) -> Column:
    return _named_with(_binary("months_between")(date1, date2), "true")


def to_date(col: ColumnOrName, format: str | None = None) -> Column:
    return _with_values("to_date", col, *_given(format), nulls=MAYBE)


def to_timestamp(col: ColumnOrName, format: str | None = None) -> Column:
    return _with_values("to_timestamp", col, *_given(format), nulls=MAYBE)


def date_format(date: ColumnOrName, format: str) -> Column:
    return _with_values("date_format", date, format)


def trunc(date: ColumnOrName, format: str) -> Column:
    return _with_values("trunc", date, format, nulls=MAYBE)


def date_trunc(format: str, timestamp: ColumnOrName) -> Column:
    return Column(call("date_trunc", as_value(format), as_column(timestamp), nulls=MAYBE))


def unix_timestamp(timestamp: ColumnOrName | None = None, format: str = _PATTERN) -> Column:
    return _with_values("unix_timestamp", current_timestamp() if timestamp is None else timestamp, format)


def from_unixtime(timestamp: ColumnOrName, format: str = _PATTERN) -> Column:
    return _with_values("from_unixtime", timestamp, format, nulls=MAYBE)


def from_utc_timestamp(timestamp: ColumnOrName, tz: Column | str) -> Column:
    return _with_values("from_utc_timestamp", timestamp, tz)


def to_utc_timestamp(timestamp: ColumnOrName, tz: Column | str) -> Column:
    return _with_values("to_utc_timestamp", timestamp, tz)


# Arrays, maps and structs

array, create_map = _variadic("array", NEVER), _variadic("map", NEVER)
size, array_distinct, map_keys, map_values = map(_unary, ("size", "array_distinct", "map_keys", "map_values"))
array_min, array_max = _unary("array_min", nulls=MAYBE), _unary("array_max", nulls=MAYBE)


def struct(*cols: ColumnOrName | list[ColumnOrName]) -> Column:
    members = as_columns(cols)
    if builtins.all(member.reference and member.alias is None for member in members):
        return Column(call("struct", *members, nulls=NEVER))
    if builtins.any(member.reference and member.reference.is_star for member in members):
        raise UnsupportedError("A star beside an expression in struct", "Name each column.")
    pairs: list[Expression] = []
    for at, member in enumerate(members):
        name = member.alias or (member.reference.names[-1] if member.reference else f"col{at + 1}")
        pairs += (as_value(name), member)
    return Column(call("struct", *members, nulls=NEVER)._replace(sql=call("named_struct", *pairs).sql))


def explode(col: ColumnOrName) -> Column:
    return Column(form("explode({})", "col", as_column(col), nulls=MAYBE))


def explode_outer(col: ColumnOrName) -> Column:
    items = as_column(col)
    sql = "explode(CASE WHEN size({}) > 0 THEN {} ELSE array(get({}, 0)) END)"
    return Column(form(sql, "col", items, items, items, nulls=MAYBE))


def array_contains(col: ColumnOrName, value: Any) -> Column:
    return _with_values("array_contains", col, value, nulls=MAYBE)


def array_join(col: ColumnOrName, delimiter: str, null_replacement: str | None = None) -> Column:
    return _with_values("array_join", col, delimiter, *_given(null_replacement))


def element_at(col: ColumnOrName, extraction: Any) -> Column:
    return _with_values("element_at", col, extraction, nulls=MAYBE)


def sort_array(col: ColumnOrName, asc: bool = True) -> Column:
    return _with_values("sort_array", col, asc)


# Aggregates

sum, avg, min, max, median = map(_aggregate, ("sum", "avg", "min", "max", "median"))
stddev, stddev_samp, stddev_pop = map(_aggregate, ("stddev", "stddev_samp", "stddev_pop"))
variance, var_samp, var_pop = map(_aggregate, ("variance", "var_samp", "var_pop"))
bool_and, bool_or, any_value = map(_aggregate, ("bool_and", "bool_or", "any_value"))
mean = avg
collect_list, collect_set = _unary("collect_list", nulls=NEVER), _unary("collect_set", nulls=NEVER)
count_if, grouping = _unary("count_if", nulls=NEVER), _unary("grouping", nulls=NEVER)
max_by, min_by, corr = (_binary(function, nulls=MAYBE) for function in ("max_by", "min_by", "corr"))


def count(col: ColumnOrName) -> Column:
    counted = as_column(col)
    return Column(
        call("count", as_value(1) if counted.reference and counted.reference.is_star else counted, nulls=NEVER)
    )


def count_distinct(col: ColumnOrName, *cols: ColumnOrName) -> Column:
    counted = _expression.listed(as_columns((col, *cols)))
    return Column(form("count(DISTINCT {})", "count(DISTINCT {})", counted, nulls=NEVER))


def approx_count_distinct(col: ColumnOrName, rsd: float | None = None) -> Column:
    """The count is exact."""
    return Column(form("count(DISTINCT {})", "approx_count_distinct({})", as_column(col), nulls=NEVER))


def sum_distinct(col: ColumnOrName) -> Column:
    return Column(form("sum(DISTINCT {})", "sum(DISTINCT {})", as_column(col), nulls=MAYBE))


countDistinct, sumDistinct = count_distinct, sum_distinct


def _end(function: str, col: ColumnOrName, ignore_nulls: bool) -> Column:
    sql = f"{function}({{}}){' IGNORE NULLS' if ignore_nulls else ''}"
    return Column(form(sql, f"{function}({{}})", as_column(col), nulls=MAYBE))


def first(col: ColumnOrName, ignorenulls: bool = False) -> Column:
    return _end("first", col, ignorenulls)


def last(col: ColumnOrName, ignorenulls: bool = False) -> Column:
    return _end("last", col, ignorenulls)


# Windows

row_number = _nullary("row_number", operator="RANK")
rank, dense_rank, percent_rank = (_nullary(one, one.upper(), "RANK") for one in ("rank", "dense_rank", "percent_rank"))
cume_dist = _nullary("cume_dist")


def ntile(n: int) -> Column:
    return Column(call("ntile", as_value(n))._replace(operator="RANK"))


def lag(col: ColumnOrName, offset: int = 1, default: Any = None) -> Column:
    return _with_values("lag", col, offset, *_given(default), nulls=MAYBE)


def lead(col: ColumnOrName, offset: int = 1, default: Any = None) -> Column:
    return _with_values("lead", col, offset, *_given(default), nulls=MAYBE)


def nth_value(col: ColumnOrName, offset: int) -> Column:
    return _with_values("nth_value", col, offset, nulls=MAYBE)


if not TYPE_CHECKING:
    __all__ = [name for name in dir() if not name.startswith("_") and name not in _IMPORTED]
    __getattr__ = missing_from("functions")

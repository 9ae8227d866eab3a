"""PySpark's `DataFrame`."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, Union, overload

from bucketry import InvalidError, Result, grid
from bucketry._warnings import warn
from bucketry.spark import functions as F
from bucketry.spark import types as T
from bucketry.spark._attribute import Attribute, Reach
from bucketry.spark._engine import schema_of
from bucketry.spark._expression import Expression, Reference, column, parsed
from bucketry.spark._join import join
from bucketry.spark._step import SELECTABLE, Step
from bucketry.spark._text import quote
from bucketry.spark._values import to_rows
from bucketry.spark.column import Column, ColumnOrName, as_column, as_columns, flattened
from bucketry.spark.errors import Subset, UnsupportedAttributeError, UnsupportedError
from bucketry.spark.group import GroupedData
from bucketry.spark.na import DataFrameNaFunctions, Filler, Names
from bucketry.spark.row import Row
from bucketry.spark.window import WindowSpec
from bucketry.spark.writer import DataFrameWriter, Files

if TYPE_CHECKING:
    import pandas
    import pyarrow

    from bucketry.spark.session import SparkSession

Columns = Union[ColumnOrName, Sequence[ColumnOrName]]
Transformed = TypeVar("Transformed")


class DataFrame:
    def __init__(self, session: SparkSession, plan: Step | Callable[[], Step], files: Files | None = None) -> None:
        """A plan that must read files first is given as a function. `files` are all that the DataFrame is, if given."""
        self.sparkSession = session
        self._plan = plan
        self._files = files

    @property
    def _step(self) -> Step:
        if not isinstance(self._plan, Step):
            self._plan = self._plan()
        return self._plan

    def _then(self, step: Step) -> DataFrame:
        return DataFrame(self.sparkSession, step)

    def _step_of(self, other: DataFrame) -> Step:
        if not isinstance(other, DataFrame) or other.sparkSession is not self.sparkSession:
            raise InvalidError(f"expected a DataFrame of the same session, not this {type(other).__name__}")
        return other._step

    def _result(self) -> Result:
        """Plans the query afresh, so that it sees the tables as they are now."""
        return self.sparkSession._engine.lake.sql(self._step.query())

    # Columns

    @property
    def columns(self) -> list[str]:
        return [attribute.name for attribute in self._step.visible]

    def _schema_in(self, result: Result) -> T.StructType:
        pairs = zip(self._step.visible, schema_of(result))
        return T.StructType(T.StructField(own.name, field.dataType, own.nullable) for own, field in pairs)

    @functools.cached_property
    def schema(self) -> T.StructType:
        return self._schema_in(self._result())

    @property
    def dtypes(self) -> list[tuple[str, str]]:
        return [(field.name, field.dataType.simpleString()) for field in self.schema]

    def printSchema(self, level: int | None = None) -> None:
        print(self.schema.treeString(level))

    def _by_position(self) -> list[Column]:
        return [Column(column(one.reference)) for one in self._step.visible]

    @overload
    def __getitem__(self, item: str | int) -> Column: ...
    @overload
    def __getitem__(self, item: Column | list[Any] | tuple[Any, ...]) -> DataFrame: ...
    def __getitem__(self, item: Any) -> Column | DataFrame:
        if isinstance(item, Column):
            return self.filter(item)
        if isinstance(item, (list, tuple)):
            return self.select(*item)
        if isinstance(item, int):
            return self._by_position()[item]
        reference, scope = as_column(item).reference, self._step.scope()
        assert reference is not None
        if reference.is_star:
            return Column(column(reference._replace(bound=tuple(scope.star(reference)))))
        attribute, fields = scope.get(reference)
        whole = Column(column(Reference((reference.names[-1 - len(fields)],), (attribute,))))
        return functools.reduce(Column.getField, fields, whole).alias(fields[-1]) if fields else whole

    def __getattr__(self, name: str) -> Column:
        if name.startswith("__") or name == "_plan":
            raise AttributeError(name)
        if name not in self.columns:
            raise UnsupportedAttributeError(f"DataFrame.{name}", f"Nor is it a column: {', '.join(self.columns)}")
        return self[quote(name)]

    def __repr__(self) -> str:
        return f"DataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"

    # Projections

    def _expanded(self, expressions: Sequence[Expression]) -> list[Expression]:
        """The expressions with each star spelled out."""
        found = []
        for expression in expressions:
            star = expression.reference
            if star is None or not star.is_star:
                found.append(expression)
            elif (columns := self._step.scope().star(star)) or not star.names:
                found += [column(one.reference) for one in columns]
            else:
                struct = Column(column(Reference(star.names)))
                kind = self.select(struct).schema[0].dataType
                if not isinstance(kind, T.StructType):
                    raise InvalidError(f"cannot expand '{'.'.join(star.names)}.*', which is not a struct")
                found += [as_column(struct.getField(name).alias(name)) for name in kind.fieldNames()]
        return found

    def select(self, *cols: Columns) -> DataFrame:
        scope = self._step.scope()
        return self._then(self._step.project([scope.output(one) for one in self._expanded(as_columns(cols))], scope))

    def selectExpr(self, *expr: str | list[str]) -> DataFrame:
        return self.select(*map(F.expr, flattened(expr)))

    def withColumns(self, colsMap: Mapping[str, Column]) -> DataFrame:
        step, scope = self._step, self._step.scope()
        for name, value in colsMap.items():
            if not isinstance(value, Column):
                raise TypeError(f"'{name}' must be given a Column, not {value!r}. F.lit() makes a column of a value.")
        new = {name.lower(): as_column(value.alias(name)) for name, value in colsMap.items()}
        selection = [
            scope.output(new[one.name.lower()]) if one.name.lower() in new else (one, sql)
            for one, sql in step.passed_on([Reach.VISIBLE])
        ]
        known = {name.lower() for name in self.columns}
        selection += [scope.output(value) for name, value in new.items() if name not in known]
        return self._then(step.amend(selection, scope))

    def withColumn(self, colName: str, col: Column) -> DataFrame:
        return self.withColumns({colName: col})

    def _renamed(self, names: Sequence[str | None]) -> DataFrame:
        pairs = zip(self._step.passed_on([Reach.VISIBLE]), names)
        selection = [(one if name is None else Attribute(name, one.nullable), sql) for (one, sql), name in pairs]
        return self._then(self._step.amend(selection))

    def withColumnRenamed(self, existing: str, new: str) -> DataFrame:
        return self._renamed([new if name.lower() == existing.lower() else None for name in self.columns])

    def withColumnsRenamed(self, colsMap: Mapping[str, str]) -> DataFrame:
        return functools.reduce(lambda frame, names: frame.withColumnRenamed(*names), colsMap.items(), self)

    def toDF(self, *cols: str) -> DataFrame:
        if len(cols) != len(self.columns):
            raise InvalidError(f"{len(cols)} names were given for the columns {', '.join(self.columns)}")
        return self._renamed(cols)

    def drop(self, *cols: ColumnOrName) -> DataFrame:
        scope = self._step.scope()
        names = {one.lower() for one in cols if isinstance(one, str)}
        references = [as_column(one).reference for one in cols if not isinstance(one, str)]
        found = [scope.find(reference) for reference in references if reference and not reference.is_star]
        gone = {attribute for attribute, fields in filter(None, found) if not fields}
        visible = self._step.passed_on([Reach.VISIBLE])
        kept = [(one, sql) for one, sql in visible if one.parent not in gone and one.name.lower() not in names]
        return self._then(self._step.amend(kept))

    def alias(self, alias: str) -> DataFrame:
        return self._then(self._step.alias((alias,)))

    def transform(self, func: Callable[..., Transformed], *args: Any, **kwargs: Any) -> Transformed:
        return func(self, *args, **kwargs)

    # Rows

    def filter(self, condition: Column | str) -> DataFrame:
        return self._then(self._step.filter(parsed(condition) if isinstance(condition, str) else as_column(condition)))

    where = filter

    def limit(self, num: int) -> DataFrame:
        return self._then(self._step.then(self._step.passed_on(), f"LIMIT {operator.index(num)}"))

    def offset(self, num: int) -> DataFrame:
        return self._then(self._step.then(self._step.passed_on(), f"OFFSET {operator.index(num)}"))

    @property
    def na(self) -> DataFrameNaFunctions:
        return DataFrameNaFunctions(self)

    def dropna(self, how: str = "any", thresh: int | None = None, subset: Names | None = None) -> DataFrame:
        return self.na.drop(how, thresh, subset)

    def fillna(self, value: Filler | Mapping[str, Filler], subset: Names | None = None) -> DataFrame:
        return self.na.fill(value, subset)

    def distinct(self) -> DataFrame:
        return self._then(self._step.then(self._step.passed_on([Reach.VISIBLE]), head="DISTINCT"))

    def dropDuplicates(self, subset: Sequence[str] | None = None) -> DataFrame:
        if subset is None:
            return self.distinct()
        keys = [column(Reference((name,))) for name in flattened((subset,))]
        step, (number,) = self._step.with_keys([as_column(F.row_number().over(WindowSpec(keys, keys)))], SELECTABLE)
        return self._then(step.then(step.passed_on(), f"WHERE {step.columns[number]} = 1"))

    drop_duplicates = dropDuplicates

    def join(self, other: DataFrame, on: Columns | None = None, how: str | None = None) -> DataFrame:
        terms = [] if on is None else flattened((on,))
        names, condition = terms, None
        if not all(isinstance(term, str) for term in terms):
            if not all(isinstance(term, Column) for term in terms):
                raise TypeError("a join is on names or on Columns, not on a mixture or anything else")
            names, condition = [], as_column(functools.reduce(operator.and_, terms))
        return self._then(join(self._step, self._step_of(other), how or "inner", names, condition))

    def crossJoin(self, other: DataFrame) -> DataFrame:
        return self.join(other)

    def union(self, other: DataFrame) -> DataFrame:
        return self._then(self._step.combine("UNION ALL", self._step_of(other)))

    unionAll = union

    def unionByName(self, other: DataFrame, allowMissingColumns: bool = False) -> DataFrame:
        sides = [{name.lower(): frame[at] for at, name in enumerate(frame.columns)} for frame in (self, other)]
        if len(sides[0]) != len(self.columns) or len(sides[1]) != len(other.columns):
            raise InvalidError("unionByName needs columns whose names differ")
        if (odd := sides[0].keys() ^ sides[1].keys()) and not allowMissingColumns:
            raise InvalidError(f"only one side of unionByName has {', '.join(sorted(odd))}")
        names = self.columns + [name for name in other.columns if name.lower() not in sides[0]]
        left, right = ([side.get(name.lower(), F.lit(None).alias(name)) for name in names] for side in sides)
        return self.select(left).union(other.select(right))

    def intersect(self, other: DataFrame) -> DataFrame:
        return self._then(self._step.combine("INTERSECT", self._step_of(other)))

    def subtract(self, other: DataFrame) -> DataFrame:
        return self._then(self._step.combine("EXCEPT", self._step_of(other)))

    def groupBy(self, *cols: Columns | int) -> GroupedData:
        return GroupedData(self, self._keys(cols))

    groupby = groupBy

    def rollup(self, *cols: Columns) -> GroupedData:
        return GroupedData(self, self._keys(cols), "ROLLUP")

    def cube(self, *cols: Columns) -> GroupedData:
        return GroupedData(self, self._keys(cols), "CUBE")

    def agg(self, *exprs: Column | Mapping[str, str]) -> DataFrame:
        return self.groupBy().agg(*exprs)

    # Order and partitions

    def _keys(self, cols: tuple[Any, ...]) -> list[Expression]:
        """Columns, names or positions. Those count from 1, and a negative one sorts downwards."""

        def at(position: int) -> Column:
            if not 0 < abs(position) <= len(self.columns):
                raise IndexError(f"there is no column {position}: they count from 1 to {len(self.columns)}")
            return self[position - 1] if position > 0 else self[-position - 1].desc()

        return self._expanded([as_column(at(one) if isinstance(one, int) else one) for one in flattened(cols)])

    def _sorted(self, clause: str, cols: tuple[Any, ...], ascending: bool | Sequence[bool]) -> DataFrame:
        keys = self._keys(cols)
        flags = ascending if isinstance(ascending, Sequence) else [ascending] * len(keys)
        if not keys or len(flags) != len(keys):
            raise ValueError("a sort needs at least one column, and as many values of `ascending` as columns")
        keys = [key if flag else as_column(Column(key).desc()) for key, flag in zip(keys, flags)]
        return self._then(self._step.arrange(keys, tail=f"{clause} {{}}"))

    def orderBy(self, *cols: Columns | int, ascending: bool | Sequence[bool] = True) -> DataFrame:
        return self._sorted("ORDER BY", cols, ascending)

    sort = orderBy

    def sortWithinPartitions(self, *cols: Columns | int, ascending: bool | Sequence[bool] = True) -> DataFrame:
        return self._sorted("SORT BY", cols, ascending)

    def _partitioned(self, hint: str, first: Any, cols: tuple[Any, ...]) -> DataFrame:
        has_count = not isinstance(first, (str, Column, list, tuple))
        keys = self._expanded(as_columns(cols if has_count else (first, *cols)))
        if any(key.direction != "ASC NULLS FIRST" for key in keys):
            raise UnsupportedError("Repartitioning by a key that is descending or has its nulls last")
        arguments = [str(operator.index(first))] if has_count else []
        if has_count and first < 1:
            raise InvalidError(f"the number of partitions must be positive, not {first}")
        arguments += ["{}"] if keys else []
        return self._then(self._step.arrange(keys, head=f"/*+ {hint}({', '.join(arguments)}) */"))

    def repartition(self, numPartitions: int | ColumnOrName, *cols: Columns) -> DataFrame:
        return self._partitioned("REPARTITION", numPartitions, cols)

    def repartitionByRange(self, numPartitions: int | ColumnOrName, *cols: Columns) -> DataFrame:
        return self._partitioned("REPARTITION_BY_RANGE", numPartitions, cols)

    def coalesce(self, numPartitions: int) -> DataFrame:
        return self._partitioned("COALESCE", operator.index(numPartitions), ())

    @property
    def rdd(self) -> RDD:
        return RDD(self)

    def hint(self, name: str, *parameters: Any) -> DataFrame:
        """Only the hints that ask for partitions count."""
        if name.upper() in ("REPARTITION", "REPARTITION_BY_RANGE", "COALESCE") and parameters:
            return self._partitioned(name.upper(), parameters[0], parameters[1:])
        warn(f"the hint {name} is ignored: the engine chooses how to join")
        return self

    def cache(self, *how: object, **named: object) -> DataFrame:
        """Keeps nothing: every action runs the query."""
        return self

    persist = unpersist = cache

    # Actions

    def count(self) -> int:
        step = self._step.then([(Attribute("count"), "count(*)")])
        return int(str(self.sparkSession._engine.rows(step.query())[0][0]))

    def isEmpty(self) -> bool:
        return self.limit(1).count() == 0

    def collect(self) -> list[Row]:
        result = self._result()
        return to_rows(result.to_arrow(), self._schema_in(result))

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Row]:
        result = self._result()
        schema = self._schema_in(result)
        return (row for batch in result.to_reader() for row in to_rows(batch, schema))

    def take(self, num: int) -> list[Row]:
        return self.limit(num).collect()

    def first(self) -> Row | None:
        return next(iter(self.take(1)), None)

    @overload
    def head(self) -> Row | None: ...
    @overload
    def head(self, n: int) -> list[Row]: ...
    def head(self, n: int | None = None) -> Row | list[Row] | None:
        return self.first() if n is None else self.take(n)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self._result().__arrow_c_stream__(requested_schema)

    def toArrow(self) -> pyarrow.Table:
        return self._result().to_arrow().select(range(len(self.columns))).rename_columns(self.columns)

    def toPandas(self) -> pandas.DataFrame:
        """Timestamps come as the session's clock shows them, with no zone."""
        shown = [
            own.cast("timestamp_ntz") if isinstance(field.dataType, T.TimestampType) else own
            for own, field in zip(self._by_position(), self.schema)
        ]
        # pyarrow mixes up the types of columns that share a name.
        numbered = self.select(shown).toDF(*(f"_{at}" for at in range(len(shown))))
        frame: pandas.DataFrame = numbered.toArrow().to_pandas(maps_as_pydicts="lossy")
        return frame.set_axis(self.columns, axis="columns")

    def _cells(self, limit: int) -> list[list[str | None]]:
        """The first rows as `show` spells them. That differs from a cast to a string for bytes and for inner nulls."""
        kinds = [field.dataType for field in self.schema]
        shown = [F.hex(own) if isinstance(kind, T.BinaryType) else own for own, kind in zip(self._by_position(), kinds)]

        def spelled(text: str, kind: T.DataType) -> str:
            if isinstance(kind, T.BinaryType):
                return f"[{bytes.fromhex(text).hex(' ').upper()}]"
            return re.sub(r"([\[{]|, |-> )null(?=[\]},])", r"\1NULL", text) if kind._members() else text

        rows = self.limit(limit).select(shown)._result().frame.strings(limit)
        return [[None if text is None else spelled(text, kind) for text, kind in zip(row, kinds)] for row in rows]

    def show(self, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
        n = max(operator.index(n), 0)
        print(grid.text(self.columns, self._cells(n + 1), n, 20 if truncate is True else int(truncate), vertical))

    def explain(self, extended: bool | str | None = None, mode: str | None = None) -> None:
        """Prints the plan. The extended one has the SQL that the DataFrame composed before it."""
        mode = mode or (extended if isinstance(extended, str) else "extended" if extended else "simple")
        if mode not in ("simple", "extended", "formatted", "cost"):
            raise UnsupportedError(f"explain's mode '{mode}'")
        if mode == "extended":
            print(f"== SQL ==\n{self._step.query()}\n")
        print(f"== Physical Plan ==\n{self._result().explain().rstrip()}\n")

    def createTempView(self, name: str) -> None:
        self.sparkSession._engine.create_view(name, self._step, replace=False)

    def createOrReplaceTempView(self, name: str) -> None:
        self.sparkSession._engine.create_view(name, self._step, replace=True)

    @property
    def write(self) -> DataFrameWriter:
        return DataFrameWriter(self)


class RDD(Subset):
    def __init__(self, frame: DataFrame) -> None:
        self._frame = frame

    def getNumPartitions(self) -> int:
        return self._frame._result().frame.partitions()

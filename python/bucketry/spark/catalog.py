"""PySpark's `Catalog`."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from bucketry import NotFoundError
from bucketry.spark._engine import table_name, table_target
from bucketry.spark._text import literal, quote
from bucketry.spark.errors import Subset

if TYPE_CHECKING:
    from bucketry.spark.session import SparkSession

_CATALOG = "spark_catalog"


class Database(NamedTuple):
    name: str
    catalog: str


class Table(NamedTuple):
    name: str
    catalog: str | None
    namespace: list[str]
    description: str | None
    tableType: str
    isTemporary: bool

    @property
    def database(self) -> str | None:
        return self.namespace[0] if self.namespace else None


class Column(NamedTuple):
    name: str
    description: str | None
    dataType: str
    nullable: bool
    isPartition: bool
    isBucket: bool
    isCluster: bool = False


class Catalog(Subset):
    def __init__(self, session: SparkSession) -> None:
        self._session = session
        self._engine = session._engine

    def currentCatalog(self) -> str:
        return _CATALOG

    def currentDatabase(self) -> str:
        return self._engine.database

    def setCurrentDatabase(self, dbName: str) -> None:
        self._session.sql(f"USE {quote(dbName)}")

    def listDatabases(self, pattern: str | None = None) -> list[Database]:
        rows = self._engine.rows(f"SHOW DATABASES LIKE {literal(pattern or '*')}")
        return [Database(str(name), _CATALOG) for (name,) in rows]

    def databaseExists(self, dbName: str) -> bool:
        return any(database.name == dbName.lower() for database in self.listDatabases())

    def listTables(self, dbName: str | None = None, pattern: str | None = None) -> list[Table]:
        where = f"IN {quote(dbName or self.currentDatabase())} LIKE {literal(pattern or '*')}"
        views = {(row[0], row[1]) for row in self._engine.rows(f"SHOW VIEWS {where}")}
        tables = []
        for database, name, is_temporary in self._session.sql(f"SHOW TABLES {where}").collect():
            if is_temporary:
                tables.append(Table(name, None, [], None, "TEMPORARY", True))
                continue
            kind = "VIEW"
            if (database, name) not in views:
                kind = "MANAGED" if self._engine.lake.describe(table_target((database, name))).managed else "EXTERNAL"
            tables.append(Table(name, _CATALOG, [database], None, kind, False))
        return tables

    def _find(self, name: str, database: str | None) -> Table | None:
        *qualifier, name = table_name(name)
        database = ".".join(qualifier) or database
        if database and not self.databaseExists(database):
            return None
        found = [one for one in self.listTables(database, name) if one.name == name.lower()]
        # A temporary view hides a table of its name, unless the database is named.
        return next((one for one in reversed(found) if not (database and one.isTemporary)), None)

    def tableExists(self, tableName: str, dbName: str | None = None) -> bool:
        return self._find(tableName, dbName) is not None

    def getTable(self, tableName: str) -> Table:
        table = self._find(tableName, None)
        if table is None:
            raise NotFoundError(f"the table or view {tableName} does not exist")
        return table

    def listColumns(self, tableName: str, dbName: str | None = None) -> list[Column]:
        table = self.getTable(f"{quote(dbName)}.{tableName}" if dbName else tableName)
        parts = (*table.namespace, table.name)
        has_files = table.tableType in ("MANAGED", "EXTERNAL")
        layout = self._engine.lake.describe(table_target(parts)).data if has_files else {}
        partitions, buckets = (layout.get(part) or () for part in ("partition_by", "bucket_by"))
        return [
            Column(
                one.name, None, one.dataType.simpleString(), one.nullable, one.name in partitions, one.name in buckets
            )
            for one in self._session.table(quote(*parts)).schema
        ]

    def dropTempView(self, viewName: str) -> bool:
        exists = self._engine.is_temporary(viewName)
        if exists:
            self._session.sql(f"DROP VIEW {quote(viewName)}")
        return exists

    def refreshTable(self, tableName: str) -> None:
        """Only checks that the table opens, since every query lists its folder."""
        self._session.table(tableName)

    recoverPartitions = refreshTable

    def clearCache(self) -> None:
        """Nothing is ever cached."""

"""A session's settings."""

from __future__ import annotations

import os
import re
import zoneinfo
from collections.abc import Mapping
from typing import Any

from bucketry import InvalidError, NotFoundError
from bucketry.spark._engine import Engine
from bucketry.spark._io import spelled
from bucketry.spark._text import quote
from bucketry.spark.errors import Subset, UnsupportedError

_OWN_PREFIX = "spark.bucketry."
# The settings that are options of `bucketry.connect`, and so cannot change afterwards.
_AT_START = {
    "spark.sql.warehouse.dir": "warehouse",
    "hive.metastore.uris": "metastore",
    "spark.hadoop.hive.metastore.uris": "metastore",
    "spark.local.dir": "temp_dir",
    "spark.driver.memory": "memory",
}
_ONLY_KEPT = ("spark.app.name", "spark.master", "spark.sql.catalogImplementation")
_UNSET: Any = object()


def is_fixed(key: str) -> bool:
    return key in _AT_START or key in _ONLY_KEPT or key.startswith(_OWN_PREFIX)


def defaults() -> dict[str, str]:
    """Spark's, except where Bucketry's environment variables say otherwise."""
    return {
        "spark.app.name": "bucketry",
        "spark.master": "local[*]",
        "spark.sql.warehouse.dir": os.environ.get("BUCKETRY_WAREHOUSE") or os.path.abspath("spark-warehouse"),
        "spark.sql.session.timeZone": os.environ.get("BUCKETRY_TIME_ZONE") or _machine_zone(),
    }


def _machine_zone() -> str:
    name = (os.environ.get("TZ") or os.path.realpath("/etc/localtime")).lstrip(":").rpartition("zoneinfo/")[2]
    if name in ("UTC", "Etc/UTC") or not name[:1].isupper():
        return "UTC"
    # Listing the zones opens hundreds of files, so that is left for names with no region, such as Japan.
    return name if re.fullmatch(r"[A-Za-z]+(/[\w+-]+)+", name) or name in zoneinfo.available_timezones() else "UTC"


def lake_options(settings: Mapping[str, str]) -> dict[str, Any]:
    master = re.fullmatch(r"local(?:\[(\d+|\*)(?:, *\d+)?\])?", settings["spark.master"])
    if master is None:
        advice = f"Use local[*], and set {_OWN_PREFIX}cluster for a Bucketry cluster."
        raise UnsupportedError(f"The master '{settings['spark.master']}'", advice)
    options: dict[str, Any] = {"threads": None if master[1] == "*" else int(master[1] or 1)}
    options.update({_AT_START[key]: value for key, value in settings.items() if key in _AT_START})
    for key, value in settings.items():
        if key.startswith(_OWN_PREFIX):
            options[key.removeprefix(_OWN_PREFIX)] = {"true": True, "false": False}.get(value, value)
    return options


class RuntimeConfig(Subset):
    def __init__(self, engine: Engine, settings: Mapping[str, str]) -> None:
        self._engine = engine
        self._fixed = {key: value for key, value in settings.items() if is_fixed(key)}
        self._defaults = {**self.getAll, **defaults(), **self._fixed}
        for key, value in settings.items():
            self.set(key, value)

    def set(self, key: str, value: object) -> None:
        if not is_fixed(key):
            self._engine.lake.sql(f"SET {quote(key)} = {quote(spelled(value))}")
        elif spelled(value) != self._fixed.get(key):
            raise InvalidError(f"{key} cannot change while the session runs. Give it to the builder, after stop().")

    @property
    def getAll(self) -> dict[str, str]:
        return {**{str(key): str(value) for key, value in self._engine.rows("SET -v")}, **self._fixed}

    def get(self, key: str, default: str | None = _UNSET) -> str | None:
        value = self.getAll.get(key, default)
        if value is _UNSET:
            raise NotFoundError(f"{key} is not set")
        return value

    def unset(self, key: str) -> None:
        """Restores the default of a setting that the engine uses. The others have no effect to undo."""
        if key in self._defaults:
            self.set(key, self._defaults[key])

"""The keyword arguments of `Lake`'s methods. Each is a flag of the command line, and Rust checks it as one."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, Union

Location = Union[str, "os.PathLike[str]"]
Columns = Union[str, Sequence[str]]
"""A list of names, or one string of names with commas between. An empty one removes that part of a layout."""
Size = Union[int, str]
"""Bytes, or text such as `256MB`."""
Mode = Literal["error", "append", "overwrite", "overwrite-partitions", "ignore"]


class LakeOptions(TypedDict, total=False):
    metastore: str | None
    cluster: str | None
    memory: Size | None
    threads: int | None
    temp_dir: Location | None
    time_zone: str | None
    state_dir: Location | None
    trust_layout: bool
    progress: bool | None


class Layout(TypedDict, total=False):
    partition_by: Columns | None
    bucket_by: Columns | None
    buckets: int | Literal["auto"] | None
    like: str | None
    sort_by: Columns | None
    cluster_by: Columns | None
    target_size: Size | None
    max_records_per_file: int | None
    max_partitions: int | None
    compression: Literal["snappy", "zstd", "gzip", "none"] | None


class TextOptions(TypedDict, total=False):
    schema: str | None
    all_text: bool
    delimiter: str | None
    escape: str | None
    header: bool | None
    null_value: str | None
    encoding: str | None
    skip_rows: int | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    decimal_separator: Literal[".", ","] | None


class WriteOptions(Layout, TextOptions, total=False):
    pass


def encode(options: Mapping[str, object], **more: object) -> str:
    """The JSON object that the native module takes."""
    given = {**options, **more}
    if isinstance(given.get("header"), bool):
        given["header"] = "yes" if given["header"] else "no"
    return json.dumps({name: value for name, value in given.items() if value is not None}, default=_plain)


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and pandas' list of columns
        return value.tolist()
    raise TypeError(f"an option takes text, a number, a path or a list of names, not {type(value).__name__}")

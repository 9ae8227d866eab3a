"""One table with every type that we write, in shapes that call for each of our page encodings."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from support.data import random_strings

# More than two pages.
ROWS = 20_000


def integer_shapes(rng: np.random.Generator, bits: int) -> dict[str, np.ndarray]:
    kind = np.dtype(f"int{bits}")
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    rising = np.cumsum(rng.integers(0, 9, ROWS))
    shapes = {
        "few": rng.choice([low, -1, 0, high], ROWS),
        "random": rng.integers(low, high, ROWS, endpoint=True),
        "rising": rising,
        # Differences between neighbours overflow where these wrap around.
        "wrapping": rising + (high - 5000),
    }
    return {name: values.astype(kind) for name, values in shapes.items()}


def float_shapes(rng: np.random.Generator, bits: int) -> dict[str, np.ndarray]:
    kind = np.dtype(f"float{bits}")
    odd = [np.nan, np.inf, -np.inf, -0.0, 0.0, np.finfo(kind).max, np.finfo(kind).smallest_subnormal]
    one_nan = np.linspace(-1, 1, ROWS)
    one_nan[10_001] = np.nan
    shapes = {"few": rng.choice(odd, ROWS), "random": rng.normal(size=ROWS), "one_nan": one_nan}
    return {name: values.astype(kind) for name, values in shapes.items()}


def flat_columns(rng: np.random.Generator) -> dict[str, pa.Array]:
    columns = {}
    for prefix, shapes, sizes in (("int", integer_shapes, (8, 16, 32, 64)), ("float", float_shapes, (32, 64))):
        for bits in sizes:
            columns |= {f"{prefix}{bits}_{name}": pa.array(values) for name, values in shapes(rng, bits).items()}
    for precision in (9, 18, 38):
        most = 10**precision - 1
        unscaled = [most, -most, *(most // divisor for divisor in rng.integers(2, 10**6, ROWS - 2).tolist())]
        columns[f"decimal{precision}"] = pa.array([Decimal(f"{n}E-2") for n in unscaled], pa.decimal128(precision, 2))
    micros = rng.integers(-62135596800 * 10**6, 253402300800 * 10**6, ROWS)
    columns["decimal25_few"] = pa.array([Decimal(n) for n in rng.integers(-3, 3, ROWS).tolist()], pa.decimal128(25, 2))
    words = ["", "a", "é", "😀" * 30, "\U0010ffff" * 20, "z" * 200]
    return columns | {
        "flag": pa.array(rng.random(ROWS) < 0.5),
        "constant": pa.array([42] * ROWS),
        "day": pa.array(rng.integers(-719162, 2932897, ROWS).astype(np.int32), pa.date32()),
        "instant": pa.array(micros, pa.timestamp("us", "UTC")),
        "wall_clock": pa.array(np.sort(micros), pa.timestamp("us")),
        "word": pa.array([words[at] for at in rng.integers(0, len(words), ROWS)]),
        "text": random_strings(ROWS, 10),
        # Statistics are cut short, here in the middle of a character.
        "long_prefix": pa.array([f"{'€' * 25}{row:05}" for row in range(ROWS)]),
        "one_huge": pa.array(["x" * 1_200_000 if row == 9001 else str(row) for row in range(ROWS)]),
        "bytes": pa.array([b"\xff" * (row % 70) + bytes([row % 256]) for row in range(ROWS)]),
    }


def listed(rng: np.random.Generator, values: pa.Array) -> pa.Array:
    """`ROWS` lists that share out the values. Many are empty or null, and one is longer than a page."""
    ends = np.sort(rng.integers(0, len(values) // 2, ROWS + 1))
    ends[ROWS // 2 :] += len(values) // 2
    is_null = (np.diff(ends) == 0) & (rng.random(ROWS) < 0.5)
    return pa.ListArray.from_arrays(ends.astype(np.int32), values, mask=pa.array(is_null))


def every_type() -> pa.Table:
    """Each flat column comes twice: whole, and as `<name>_n` with scattered nulls and a page of nothing else."""
    rng = np.random.default_rng(0)
    flat, rows = flat_columns(rng), np.arange(ROWS)
    with_gaps = pa.array(rows, mask=(rng.random(ROWS) < 0.1) | (rows < 8300))
    nested = {
        "numbers": pa.array([[None, [], [row, None]][row % 3] for row in range(ROWS)]),
        "record": pa.array([{"a": row, "b": str(row)} if row % 5 else None for row in range(ROWS)]),
        "mapping": pa.array([[("k", row)] if row % 2 else [] for row in range(ROWS)], pa.map_(pa.string(), pa.int64())),
    }
    nothing = {"no_text": pa.nulls(ROWS, pa.string()), "no_number": pa.nulls(ROWS, pa.int64())}
    gapped = {f"{name}_n": values.take(with_gaps) for name, values in flat.items()}
    leaves = ("int32_rising", "int64_random", "int8_few", "decimal9", "decimal38", "flag", "instant", "word", "text")
    nested |= {f"{name}_list": listed(rng, gapped[f"{name}_n"]) for name in leaves}
    nested["all"] = pa.StructArray.from_arrays([gapped[f"{n}_n"] for n in leaves], leaves, mask=pa.array(rows % 7 == 0))
    nested["deep"] = listed(rng, listed(rng, nested["all"]))
    return pa.table({"id": rows} | flat | gapped | nested | nothing)


def differing_columns(found: pa.Table, expected: pa.Table) -> list[str]:
    """Floats are compared bit for bit, so NaN equals itself and -0.0 is not 0.0."""

    def exact(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array:
        values = column.cast(kind).combine_chunks()
        return values.view(f"int{kind.bit_width}") if pa.types.is_floating(kind) else values

    order = pc.sort_indices(found["id"])
    return [
        field.name
        for field in expected.schema
        if not exact(found[field.name], field.type).take(order).equals(exact(expected[field.name], field.type))
    ]

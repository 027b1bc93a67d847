"""Checks the Parquet loader and columns of times against pyarrow."""

import datetime
import json
import os
import random
import subprocess
import tempfile
import unittest
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

TOOL = Path(os.environ["STOKER_PROGRAMS"]) / "stoker-interop-tabular"
ROWS = 5000  # More than two of the pieces that are decoded at a time.
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def run(*arguments):
    result = subprocess.run([TOOL, *arguments], capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def usable_columns():
    rng = random.Random(0)
    ids = [rng.randrange(100) for _ in range(ROWS)]
    lists = [[rng.randrange(100) for _ in range(rng.randrange(6))] for _ in range(ROWS)]
    whole_types = [pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.int32(), pa.uint32(), pa.int64(), pa.uint64()]
    return {
        **{str(kind): pa.array(ids, kind) for kind in whole_types},
        **{f"at_{unit}": pa.array([10**9 + i for i in ids], pa.timestamp(unit, "Asia/Tokyo")) for unit in NANOSECONDS},
        "bool": pa.array([i < 50 for i in ids]),
        "hash": pa.array([rng.randrange(-(2**63), 2**63) for _ in ids]),
        "epoch": pa.array([1.6e9 + i / 7 for i in ids]),
        "half": pa.array(np.array(ids, np.float16) / 8),
        "float": pa.array([i / 4 for i in ids], pa.float32()),
        "decimal": pa.array([Decimal(i - 50) / 4 for i in ids], pa.decimal128(12, 9)),
        "whole_decimal": pa.array([Decimal(2**60 + i) for i in ids], pa.decimal256(40, 0)),
        "date": pa.array(ids, pa.date32()),
        "clock": pa.array(ids, pa.time32("ms")),
        "duration": pa.array(ids, pa.duration("us")),
        "encoded": pa.array(ids).dictionary_encode(),
        "with_gaps": pa.array([i or None for i in ids]),
        "items": pa.array(lists),
        "large": pa.array(lists, pa.large_list(pa.uint8())),
        "fixed": pa.array([[i / 2, 1.0] for i in ids], pa.list_(pa.float32(), 2)),
        "flags": pa.array([[i < 50 for i in row] for row in lists]),
        "list_with_gaps": pa.array([[i or None for i in row] or None for row in lists]),
        "empty": pa.array([[]] * ROWS),
    }


def as_batched(column):
    """pyarrow's values, with times in nanoseconds and what is missing as 0 or an empty list."""
    kind = column.type
    if pa.types.is_temporal(kind):
        ticks = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist()
        return [tick * (86400 * 10**9 if pa.types.is_date(kind) else NANOSECONDS[kind.unit]) for tick in ticks]
    if pa.types.is_nested(kind):
        return [[item or 0 for item in row or []] for row in column.to_pylist()]
    return [value or 0 for value in column.to_pylist()]


class Parquet(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_has_columns(self, result, table, names):
        self.assertEqual(sorted(result["columns"]), sorted(names))
        for name in names:
            self.assertTrue(result["columns"][name] == as_batched(table[name]), name)

    def test_each_column_has_pyarrows_values_or_is_named(self):
        usable = usable_columns()
        unusable = {
            "record": pa.array([{"a": 1, "b": 2}] * ROWS),
            "text": pa.array(["a"] * ROWS).dictionary_encode(),
            "nested": pa.array([[[1]]] * ROWS),
            "map": pa.array([[(1, 2)]] * ROWS, pa.map_(pa.int8(), pa.int8())),
            "huge": pa.array([2**63] * ROWS, pa.uint64()),
            "never": pa.array([datetime.date.max] * ROWS),
        }
        for options in [
            {"row_group_size": 700, "compression": "zstd", "data_page_version": "2.0", "use_dictionary": False},
            {"data_page_size": 512, "use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False},
        ]:
            with self.subTest(**options):
                pq.write_table(pa.table(unusable | usable), self.folder / "data", **options)
                result, warnings = run(self.folder / "data", "batches")
                self.assert_has_columns(result, pq.read_table(self.folder / "data"), usable)
                for name in [*unusable, "with_gaps", "list_with_gaps"]:
                    self.assertIn(f"column '{name}'", warnings)

    def test_a_partitioned_folder(self):
        table = pa.table({"day": [i % 3 for i in range(30)], "items": [[i] * (i % 4) for i in range(30)]})
        pq.write_to_dataset(table, self.folder, partition_cols=["day"])
        self.assert_has_columns(run(self.folder, "batches")[0], pq.read_table(self.folder), ["day", "items"])

    def test_timestamps_and_dates_are_times(self):
        ticks = [1_615_680_000_000_000_001, 1_615_680_000_000_000_000, -1]
        columns = {
            "naive": pa.array(ticks, pa.timestamp("ns")),
            "zoned": pa.array(ticks, pa.timestamp("ns", "America/New_York")),
            "number": pa.array(ticks),
            "day": pa.array([18701, 18700, -1], pa.date32()),
        }
        pq.write_table(pa.table(columns), self.folder / "data")
        result, _ = run(self.folder / "data", *(f"time:{name}" for name in columns))
        self.assertEqual([times["order"] for times in result], [[2, 1, 0]] * 4)
        self.assertEqual([times["values"][1] for times in result], [1_615_680_000] * 2 + [ticks[1], 1_615_680_000])


if __name__ == "__main__":
    unittest.main()

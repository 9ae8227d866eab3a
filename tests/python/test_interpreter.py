"""How the package behaves as a guest of the interpreter. Each test runs a Python of its own."""

import os
import pty
import subprocess
import sys

import pytest
from support.lake import HANG_SECONDS

ENDLESS = "lake.sql('SELECT hash(id) AS h FROM range(1000000000000000) WHERE hash(id) = 1')"


def python(code: str, **options) -> str:
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True, timeout=HANG_SECONDS, **options
    ).stdout


def test_importing_loads_no_data_library():
    loaded = python("import sys, bucketry.spark.functions; print(*sys.modules)").split()
    assert "bucketry._native" in loaded
    assert not {"pyarrow", "pandas", "polars", "numpy", "typing_extensions"} & set(loaded)


def test_importing_needs_none_of_the_thread_local_space_that_other_libraries_use_up():
    little = os.environ | {"GLIBC_TUNABLES": "glibc.rtld.nns=1:glibc.rtld.optional_static_tls=0"}
    assert python("import bucketry; print(bucketry.__name__)", env=little) == "bucketry\n"


@pytest.mark.parametrize(
    "call",
    [f"{ENDLESS}.to_arrow()", f"{ENDLESS}.show(10 ** 9)", f"lake.write({ENDLESS}, 't')", f"pyarrow.table({ENDLESS})"],
)
def test_other_threads_run_during_a_call_and_ctrl_c_stops_it(call, lake):
    printed = python(f"""
import os, signal, threading, bucketry, pyarrow
signal.signal(signal.SIGINT, signal.default_int_handler)
lake = bucketry.connect()
# The timer can fire only if the call lets go of the interpreter.
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except (KeyboardInterrupt, pyarrow.ArrowInvalid) as error:
    # Through a stream, it comes as the reader's own error.
    assert "KeyboardInterrupt" in repr(error)
    print("stopped, then", lake.sql("SELECT count(*) FROM range(7)").to_arrow()[0][0])
""")
    assert printed == "stopped, then 7\n"
    assert lake.files("t") == []


def test_a_stream_larger_than_memory_is_written_without_being_held(lake):
    printed = python("""
import os, bucketry, psutil, pyarrow as pa
def resident():
    return psutil.Process().memory_info().rss >> 20
def batches():
    for start in range(0, 160_000, 1000):
        peaks.append(resident())
        yield pa.record_batch({"id": range(start, start + 1000), "blob": [os.urandom(4096)] * 1000})
lake = bucketry.connect(memory="64MB")
schema = pa.schema({"id": pa.int64(), "blob": pa.binary()})
lake.write(schema.empty_table(), "warm_up", bucket_by="id", buckets=8)
peaks = []
lake.write(pa.RecordBatchReader.from_batches(schema, batches()), "t", bucket_by="id", buckets=8)
print(max(peaks) - peaks[0])
""")
    # The stream is 625 MB.
    assert int(printed) < 300
    assert lake.sql("SELECT count(*) AS n, sum(id) AS total FROM t") == [{"n": 160_000, "total": sum(range(160_000))}]


@pytest.mark.parametrize("progress", [None, False])
def test_progress_is_drawn_on_a_terminal_unless_turned_off(progress):
    code = f"""
import time, bucketry, pyarrow as pa
def batches():
    for _ in range(15):
        time.sleep(0.1)
        yield pa.record_batch({{"id": [1]}})
stream = pa.RecordBatchReader.from_batches(pa.schema({{"id": pa.int64()}}), batches())
bucketry.connect(progress={progress}).write(stream, "t")
"""
    screen, terminal = pty.openpty()
    python(code, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.write(terminal, b"end")
    drawn = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert (drawn != b"end") == (progress is None)


def test_the_module_is_the_command():
    def run(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([sys.executable, "-m", "bucketry", *arguments], capture_output=True, text=True)

    assert run("sql", "--format", "csv", "SELECT 6 * 7 AS n").stdout == "n\n42\n"
    assert [run(*arguments).returncode for arguments in (["--help"], ["describe", "absent"], ["--nope"])] == [0, 1, 2]


def test_a_forked_process_is_told_to_connect_again():
    printed = python("""
import os, bucketry, pyarrow as pa
lake, rows = bucketry.connect(), pa.table({"id": [1]})
lake.write(rows, "t")
if os.fork() == 0:
    try:
        lake.write(rows, "t", mode="append")
    except bucketry.InvalidError as error:
        print("connect()" in str(error), bucketry.connect().write(rows, "t", mode="append").rows, flush=True)
    os._exit(0)
os.wait()
""")
    assert printed == "True 1\n"

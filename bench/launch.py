"""Runs `launch.py FILE COMMAND...` and writes the command's seconds, peak memory and exit status to FILE.

A child's `ru_maxrss` starts at the peak of the process that spawned it. This one stays under 10 MiB, so the
figure is the command's own however much the benchmark holds.
"""

import os
import sys
import time

if __name__ == "__main__":
    record, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    with open(record, "w") as file:
        print(seconds, peak_bytes, os.waitstatus_to_exitcode(status), file=file)

"""`bucketry sql` with no statements, on a terminal: history, several lines to a statement, and Ctrl-C."""

import fcntl
import os
import pty
import re
import select
import struct
import termios

import psutil
import pytest

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
ENDLESS = "SELECT max(hash(id)) FROM range(1000000000000000);"
# Only a guard against a hang.
SILENCE_SECONDS = 30


class Terminal:
    """Results are products, such as 6 * 7, so that the echo of the input cannot pass for them."""

    def __init__(self, lake) -> None:
        self.screen, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
        self.process = lake.start(
            "sql",
            stdin=device,
            stdout=device,
            stderr=device,
            env=lake.env | {"TERM": "xterm", "HOME": str(lake.root), "XDG_STATE_HOME": str(lake.root / "state")},
            start_new_session=True,
            # Ctrl-C becomes a signal only on a controlling terminal.
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(device)
        self.unread = ""
        self.await_prompt()

    def type(self, keys: str) -> None:
        os.write(self.screen, keys.encode())

    def read(self, seconds: float) -> bool:
        ready, _, _ = select.select([self.screen], [], [], seconds)
        if ready:
            self.unread += os.read(self.screen, 4096).decode(errors="replace")
        return bool(ready)

    def expect(self, pattern: str) -> str:
        """Read up to a match, and return what came before it."""
        while not (found := re.search(pattern, self.unread)):
            assert self.read(SILENCE_SECONDS), f"no {pattern!r} in {self.unread!r}"
        before, self.unread = self.unread[: found.start()], self.unread[found.end() :]
        return before

    def await_prompt(self) -> str:
        """A line editor turns bracketed paste on when it is ready for a line. Keys typed sooner may be lost."""
        return self.expect(r"\x1b\[\?2004h")

    def enter(self, keys: str) -> str:
        """Type a line and return all that is shown before the next prompt."""
        self.type(keys + "\r")
        return self.await_prompt()

    def leave(self) -> int:
        self.type(CTRL_D)
        return self.process.wait(SILENCE_SECONDS)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.screen)


@pytest.fixture
def open_shell(lake):
    opened = []

    def start() -> Terminal:
        opened.append(Terminal(lake))
        return opened[-1]

    yield start
    for terminal in opened:
        terminal.close()


def test_a_statement_runs_on_to_its_semicolon(open_shell):
    shell = open_shell()
    shell.enter("SELECT 1234 *")
    shell.enter("length('a;")
    assert str(1234 * 4) in shell.enter("b') AS product;")
    assert shell.leave() == 0


def test_the_session_outlives_an_error(open_shell):
    shell = open_shell()
    shell.enter("CREATE TEMPORARY VIEW v AS SELECT 1111 AS n;")
    assert "error" in shell.enter("SELECT missing FROM v;").lower()
    assert "7777" in shell.enter("SELECT n * 7 FROM v;")


def test_history_recalls_a_whole_statement_now_and_in_the_next_shell(open_shell):
    shell = open_shell()
    shell.enter("SELECT 1111")
    shell.enter("* 7;")
    assert "7777" in shell.enter(UP)
    assert shell.leave() == 0
    assert "7777" in open_shell().enter(UP)


def test_ctrl_c_drops_an_unfinished_statement(open_shell):
    shell = open_shell()
    shell.enter("SELECT 'unfinished")
    shell.type(CTRL_C)
    shell.await_prompt()
    assert "7777" in shell.enter("SELECT 1111 * 7;")


def test_ctrl_c_stops_a_running_query_and_keeps_the_shell(open_shell):
    shell = open_shell()
    process = psutil.Process(shell.process.pid)
    idle = process.cpu_times().user
    shell.type(ENDLESS + "\r")
    while process.cpu_times().user < idle + 0.5:
        assert "\x1b[?2004h" not in shell.unread, shell.unread
        shell.read(0.05)
    shell.type(CTRL_C)
    shell.await_prompt()
    assert "7777" in shell.enter("SELECT 1111 * 7;")
    assert shell.leave() == 0


def test_piped_statements_print_results_and_no_prompt(lake):
    done = lake.run("sql", "--format", "csv", stdin="SELECT 6 *\n7 AS n;\nSELECT 'last' AS s")
    assert done.stdout == "n\n42\ns\nlast\n"

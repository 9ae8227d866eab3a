"""An HTTP proxy in front of the S3 server, which records requests and can delay, refuse or cut off chosen ones.

It forwards bytes unchanged, `Host` included, so signatures hold. One event loop serves every connection.
"""

import asyncio
import enum
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
from urllib.parse import parse_qsl, unquote

from support.server import LOOPBACK


@dataclass
class Request:
    """`kind` is list, get, head, put, copy, delete, create-upload, upload-part, complete-upload or abort-upload."""

    kind: str
    key: str
    query: dict[str, str]
    headers: dict[str, str]
    bytes_sent: int
    bytes_received: int = 0
    # How many requests of this kind were open when it arrived, itself included.
    at_once: int = 1


class Fault(enum.Enum):
    SLOW_DOWN = enum.auto()  # answer 503 without forwarding
    DENY = enum.auto()  # answer 403 without forwarding
    DROP_REQUEST = enum.auto()  # hang up without forwarding
    DROP_REPLY = enum.auto()  # forward, then hang up


@dataclass
class Rule:
    """Applies to `times` of the requests that `matches` accepts (all if None), after the first `skip`.

    `before` and `after` run on a thread of their own, while the request or its reply is held back.
    """

    matches: Callable[[Request], bool]
    fault: Fault | None = None
    before: Callable[[], object] | None = None
    after: Callable[[], object] | None = None
    times: int | None = 1
    skip: int = 0
    hits: int = 0

    def takes(self, request: Request) -> bool:
        if self.hits == self.times or not self.matches(request):
            return False
        if self.skip:
            self.skip -= 1
            return False
        self.hits += 1
        return True


def error_reply(status: str, code: str) -> bytes:
    body = f"<Error><Code>{code}</Code><Message>Injected by the test.</Message></Error>"
    return f"HTTP/1.1 {status}\r\nContent-Type: application/xml\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


REFUSALS = {
    Fault.SLOW_DOWN: error_reply("503 Slow Down", "SlowDown"),
    Fault.DENY: error_reply("403 Forbidden", "AccessDenied"),
}


def kind_of(method: str, key: str, query: dict[str, str], headers: dict[str, str]) -> str:
    if "x-amz-copy-source" in headers:
        return "copy"
    if "uploadId" in query:
        return {"PUT": "upload-part", "POST": "complete-upload", "DELETE": "abort-upload"}.get(method, "list")
    if method == "POST":
        return "create-upload" if "uploads" in query else "delete"
    return "list" if method == "GET" and not key else method.lower()


async def read_head(reader: asyncio.StreamReader) -> tuple[bytes, list[str], dict[str, str]]:
    """A message's head as it came, the words of its first line, and its headers."""
    head = await reader.readuntil(b"\r\n\r\n")
    first, *lines = head[:-4].decode("latin-1").split("\r\n")
    fields = (line.partition(":") for line in lines)
    return head, first.split(), {name.lower(): value.strip() for name, _, value in fields}


async def read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> bytes:
    if headers.get("transfer-encoding") != "chunked":
        return await reader.readexactly(int(headers.get("content-length", 0)))
    pieces = []
    while size := int((line := await reader.readuntil(b"\r\n")).partition(b";")[0], 16):
        pieces += [line, await reader.readexactly(size + 2)]
    while line != b"\r\n":
        pieces.append(line)
        line = await reader.readuntil(b"\r\n")
    return b"".join([*pieces, line])


async def read_reply(reader: asyncio.StreamReader, method: str) -> tuple[bytes, bytes]:
    head, (_, status, *_), headers = await read_head(reader)
    if status == "100":
        return await read_reply(reader, method)
    return head, b"" if method == "HEAD" or status in ("204", "304") else await read_body(reader, headers)


class Proxy:
    """Set `latency` (seconds a request), add to `rules`, and read or clear `requests` at any time."""

    def __init__(self, upstream_port: int, latency: float = 0.0) -> None:
        self.latency = latency
        self.rules: list[Rule] = []
        self.requests: list[Request] = []
        self._upstream_port = upstream_port
        self._open: Counter[str] = Counter()
        self._hook_errors: list[BaseException] = []
        self._loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._serve, LOOPBACK, 0, backlog=1024, limit=1 << 20)
        self._server = self._loop.run_until_complete(listening)
        self.port: int = self._server.sockets[0].getsockname()[1]
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def add(self, rule: Rule) -> Rule:
        self.rules.append(rule)
        return rule

    def seen(self, *kinds: str) -> list[Request]:
        return [request for request in self.requests if request.kind in kinds]

    def settle(self) -> None:
        """Waits until the server has answered all that was sent, as by a client that has since been killed."""

        async def idle() -> None:
            await asyncio.sleep(0.01)
            while any(self._open.values()):
                await asyncio.sleep(0.01)

        asyncio.run_coroutine_threadsafe(idle(), self._loop).result()

    def close(self) -> None:
        """Raises what a hook raised, which would otherwise be lost on its thread."""

        async def hang_up() -> None:
            self._server.close()
            connections = asyncio.all_tasks() - {asyncio.current_task()}
            for connection in connections:
                connection.cancel()
            await asyncio.gather(*connections, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(hang_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._hook_errors:
            raise self._hook_errors[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        upstream = None
        try:
            upstream = await asyncio.open_connection(LOOPBACK, self._upstream_port, limit=1 << 20)
            while await self._relay(reader, writer, upstream):
                await writer.drain()
        except (ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            pass  # one side has hung up, or the proxy is closing
        finally:
            writer.close()
            if upstream:
                upstream[1].close()

    async def _relay(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        upstream: tuple[asyncio.StreamReader, asyncio.StreamWriter],
    ) -> bool:
        """Handles one request, and says whether the connection stays open."""
        head, (method, target, _), headers = await read_head(reader)
        if headers.get("expect") == "100-continue":
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await read_body(reader, headers)
        path, _, query_text = target.partition("?")
        key, query = unquote(path[1:].partition("/")[2]), dict(parse_qsl(query_text, keep_blank_values=True))
        kind = kind_of(method, key, query, headers)
        self._open[kind] += 1
        try:
            request = Request(kind, key, query, headers, len(body), at_once=self._open[kind])
            self.requests.append(request)
            rule = next((rule for rule in self.rules if rule.takes(request)), UNTOUCHED)
            await self._call(rule.before)
            if self.latency:
                await asyncio.sleep(self.latency)
            if rule.fault is Fault.DROP_REQUEST:
                return False
            if rule.fault in REFUSALS:
                refusal = REFUSALS[rule.fault]
                writer.write(refusal[: refusal.index(b"<")] if method == "HEAD" else refusal)
                return True
            upstream[1].writelines([head, body])
            head, body = await read_reply(upstream[0], method)
            request.bytes_received = len(body)
            await self._call(rule.after)
            if rule.fault is Fault.DROP_REPLY:
                return False
            writer.writelines([head, body])
            return b"connection: close" not in head.lower()
        finally:
            self._open[kind] -= 1

    async def _call(self, hook: Callable[[], object] | None) -> None:
        if hook is None:
            return
        try:
            await asyncio.to_thread(hook)
        except Exception as error:
            self._hook_errors.append(error)


UNTOUCHED = Rule(lambda _: True)

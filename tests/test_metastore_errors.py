"""A metastore that cannot be used gives an error that says why. The servers here are mocks."""

import socket
import struct
import threading
from contextlib import contextmanager, suppress

import pytest
from support.data import numbered
from support.server import LOOPBACK, free_port


@contextmanager
def answering(reply: bytes):
    """A server that gives every client this reply and hangs up."""

    def serve() -> None:
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    client.recv(65536)
                    client.sendall(reply)

    with socket.create_server((LOOPBACK, 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"{LOOPBACK}:{listener.getsockname()[1]}"


def sasl_error(message: bytes) -> bytes:
    """How Thrift's SASL transport turns away a client that does not log in: status 4, a length and a text."""
    return struct.pack(">BI", 4, len(message)) + message


def test_an_unreachable_metastore_is_named_and_nothing_is_written(lake):
    address = f"{LOOPBACK}:{free_port()}"
    message = lake.fails("write", lake.source(numbered(0, 9)), "--to", "t", "--metastore", f"thrift://{address}")
    assert address in message and "metastore" in message.lower()
    assert not lake.warehouse.exists()


@pytest.mark.parametrize("reply", [sasl_error(b"Invalid status -128"), b""], ids=["SASL error", "hangs up"])
def test_a_metastore_that_wants_a_login_is_told_apart(lake, reply):
    with answering(reply) as address:
        message = lake.fails("sql", "SHOW TABLES", "--metastore", f"thrift://{address}")
    assert address in message and "Kerberos" in message


@pytest.mark.parametrize(
    "reply",
    [b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\x80\x01\x00\x02\x7f\xff\xff\xff", b"\x80\x01\x00\x02\x00\x00"],
    ids=["HTTP", "a huge length", "cut short"],
)
def test_another_kind_of_server_is_an_error(lake, reply):
    with answering(reply) as address:
        assert address in lake.fails("sql", "SHOW TABLES", "--metastore", f"thrift://{address}")


def test_an_address_of_another_form_is_refused_with_the_right_one(lake):
    assert "thrift://" in lake.fails("sql", "SHOW TABLES", "--metastore", f"http://{LOOPBACK}:{free_port()}")

"""A scratch warehouse in S3. Bucketry reaches it through the proxy, and the test's own checks go round that."""

import signal
from collections.abc import Callable
from pathlib import Path

from support.lake import Lake
from support.proxy import Proxy, Request, Rule
from support.s3 import S3Server, aws_variables
from support.server import wait_for

Matcher = Callable[[Request], bool]


def of_kind(*kinds: str) -> Matcher:
    return lambda request: request.kind in kinds


def is_change(request: Request) -> bool:
    return request.kind not in ("list", "get", "head")


def is_commit_record(request: Request) -> bool:
    return request.kind == "put" and "/commits/" in request.key and request.key.endswith(".json")


def is_data_read(request: Request) -> bool:
    return request.kind == "get" and request.key.endswith(".parquet")


class S3Lake(Lake):
    def __init__(self, binary: Path, root: Path, server: S3Server, proxy: Proxy) -> None:
        super().__init__(binary, root)
        self.server = server
        self.proxy = proxy
        self.bucket = server.new_bucket()
        self.url = self.bucket.url
        (root / "tmp").mkdir()
        self.env |= aws_variables(proxy.endpoint) | {
            "BUCKETRY_WAREHOUSE": f"{self.url}/warehouse",
            "TMPDIR": str(root / "tmp"),
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.endpoint,
            "AWS_CONFIG_FILE": str(root / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(root / "aws-credentials"),
        }
        # Should Bucketry ever overlook the endpoint or the keys, its requests still go no further than our server.
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            self.env |= {name: server.endpoint, name.upper(): server.endpoint}
        self.env |= {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}

    def unproxied(self) -> Lake:
        """The same warehouse for a second user, whose requests meet no rule and are not counted."""
        other = Lake(self.binary, self.root / f"user{next(self._numbers)}")
        other.root.mkdir()
        other.env = self.env | aws_variables(self.server.endpoint)
        return other

    def prefix(self, target: Path | str) -> str:
        """Where in the bucket a managed table or a URL lies."""
        _, is_url, key = str(target).partition(f"://{self.bucket.name}/")
        return key.rstrip("/") if is_url else str(super().folder(target).relative_to(self.root))

    def folder(self, target: Path | str) -> Path:
        """A local copy of what a listing shows now."""
        return self.bucket.download(self.prefix(target), self.root / "copies" / self.prefix(target))

    def kill_after(self, matches: Matcher, *command: object, skip: int = 0) -> bool:
        """Kills the command once the server has carried out a request, before the reply. False if none matched."""
        started = []

        def kill() -> None:
            process = wait_for(lambda: started, "the command to start")[0]
            process.kill()

        rule = self.proxy.add(Rule(matches, after=kill, skip=skip))
        started.append(self.start(*command))
        done = self.finish(started[0], check=False)
        self.proxy.settle()
        self.proxy.rules.remove(rule)
        assert done.returncode == (-signal.SIGKILL if rule.hits else 0), done.stderr
        return bool(rule.hits)

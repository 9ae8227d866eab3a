"""A real S3 server, MinIO, and a view of its buckets that does not go through Bucketry."""

import os
import shutil
import socket
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path

import boto3  # type: ignore[import-untyped]

from support.server import LOOPBACK, Server, free_port

ACCESS_KEY = "bucketry-test-key"
SECRET_KEY = "bucketry-test-secret"
REGION = "us-east-1"


def find_minio() -> str | None:
    """`tests/support/minio.sh` installs it and puts it on the path."""
    return shutil.which("minio")


def aws_variables(endpoint: str) -> dict[str, str]:
    """Static keys and an endpoint, so that a client has no reason to ask any other host."""
    return {
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class S3Server(Server):
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_SCANNER_SPEED": "slowest",
            "MINIO_API_ODIRECT": "off",
            # Or it sets gigabytes aside for buffers, and refuses a folder on the system's own disk.
            "MINIO_CI_CD": "on",
            "MINIO_API_REQUESTS_MAX": "1000",
        }
        command = [
            find_minio() or "minio",
            "server",
            "--address",
            f"{LOOPBACK}:{self.port}",
            "--quiet",
            folder / "data",
        ]
        super().__init__(command, folder / "minio.log", settings)
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            region_name=REGION,
        )
        self.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        try:
            with socket.create_connection((LOOPBACK, self.port)) as connection:
                connection.sendall(b"GET /minio/health/cluster HTTP/1.0\r\n\r\n")
                return b" 200 " in connection.makefile("rb").readline()
        except ConnectionError:
            return False

    def new_bucket(self) -> "Bucket":
        name = f"lake-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name)
        return Bucket(self, name)


class Bucket:
    def __init__(self, server: S3Server, name: str) -> None:
        self.client = server.client
        self.name = name
        self.url = f"s3://{name}"

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """The size of each object, by its key."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return {found["Key"]: found["Size"] for page in pages for found in page.get("Contents", [])}

    def open_uploads(self) -> dict[str, int]:
        """The bytes held by each multipart upload that is neither complete nor aborted, by its key."""
        held: Counter[str] = Counter()
        # MinIO lists those of every bucket, but finds the parts only of this bucket's.
        for upload in self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", []):
            with suppress(self.client.exceptions.NoSuchUpload):
                found = self.client.list_parts(Bucket=self.name, Key=upload["Key"], UploadId=upload["UploadId"])
                held[upload["Key"]] += sum(part["Size"] for part in found.get("Parts", []))
        return dict(held)

    def get(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=self.name, Key=key)["Body"].read())

    def put(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def delete(self, key: str) -> None:
        self.client.delete_object(Bucket=self.name, Key=key)

    def upload(self, folder: Path, prefix: str) -> None:
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())

    def download(self, prefix: str, folder: Path) -> Path:
        """Makes `folder` a copy of the objects under `prefix`, for checks that read a folder."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for key in self.sizes(f"{prefix}/"):
            path = folder / key.removeprefix(f"{prefix}/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.get(key))
        return folder

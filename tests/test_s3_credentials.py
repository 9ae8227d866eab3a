"""Keys, region and endpoint come from the usual AWS places, and secrets go nowhere else."""

import json
import sys

import pytest
from support.data import contents, numbered, queried_ids
from support.proxy import Fault, Rule
from support.s3 import ACCESS_KEY, SECRET_KEY
from support.s3_lake import is_change

KEYS = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
WRONG_KEYS = "aws_access_key_id = wrong\naws_secret_access_key = wrong\n"


def use_files(s3, config: str, credentials: str, profile: str | None = None) -> None:
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ENDPOINT_URL"):
        del s3.env[name]
    (s3.root / "aws-config").write_text(config)
    (s3.root / "aws-credentials").write_text(credentials)
    if profile:
        s3.env["AWS_PROFILE"] = profile


def assert_signs_for(s3, region: str) -> None:
    s3.write(numbered(0, 5), "t")
    assert queried_ids(s3, "t") == list(range(5))
    assert {request.headers["authorization"].split("/")[2] for request in s3.proxy.requests} == {region}


def test_the_default_profile(s3):
    use_files(s3, f"[default]\nregion = eu-west-2\nendpoint_url = {s3.proxy.endpoint}\n", f"[default]\n{KEYS}")
    assert_signs_for(s3, "eu-west-2")


def test_a_named_profile(s3):
    endpoint = f"endpoint_url = {s3.proxy.endpoint}\n"
    config = f"[default]\nregion = us-west-1\n{endpoint}\n# the lake\n[profile lake]\nregion=eu-north-1\n{endpoint}"
    use_files(s3, config, f"[default]\n{WRONG_KEYS}\n[lake]\n{KEYS}", profile="lake")
    assert_signs_for(s3, "eu-north-1")


def test_keys_in_the_config_file(s3):
    use_files(s3, f"[profile lake]\nregion = eu-west-2\nendpoint_url = {s3.proxy.endpoint}\n{KEYS}", "", "lake")
    assert_signs_for(s3, "eu-west-2")


def test_keys_from_a_credential_process(s3):
    script = s3.root / "keys.py"
    keys = json.dumps({"Version": 1, "AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY})
    script.write_text(f"print({keys!r})")
    settings = f"region = eu-west-2\nendpoint_url = {s3.proxy.endpoint}\ncredential_process = {sys.executable} {script}"
    use_files(s3, f"[default]\n{settings}\n", "")
    assert_signs_for(s3, "eu-west-2")


def test_the_environment_beats_the_files(s3):
    (s3.root / "aws-config").write_text("[default]\nregion = eu-west-2\n")
    (s3.root / "aws-credentials").write_text(f"[default]\n{WRONG_KEYS}")
    assert_signs_for(s3, s3.env["AWS_REGION"])


def test_a_profile_that_does_not_exist_is_named(s3):
    use_files(s3, "", f"[default]\n{KEYS}", profile="mistyped")
    s3.env["AWS_ENDPOINT_URL"] = s3.proxy.endpoint
    assert "mistyped" in s3.fails("sql", "SHOW TABLES")


def test_no_output_or_stored_file_holds_the_secret(s3):
    commands = [
        ("write", s3.source(numbered(0, 5)), "--to", "t"),
        ("describe", "t", "--ddl", "spark"),
        ("doctor", "t", "--html", "report.html"),
        ("sql", "SET; DESCRIBE EXTENDED t; EXPLAIN ANALYZE SELECT * FROM t"),
        ("sql", "--help"),
    ]
    shown = [s3.run(*command) for command in commands]
    s3.proxy.add(Rule(is_change, Fault.DENY, times=None))
    refusal = s3.fails(*commands[0], "--mode", "append")
    stored = [*map(s3.bucket.get, s3.bucket.sizes()), *contents(s3.root).values()]
    assert SECRET_KEY not in repr([shown, refusal, stored])


@pytest.mark.parametrize("variable", ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"])
def test_a_wrong_secret_is_refused_without_being_shown(s3, variable):
    s3.env[variable] = "a-mistyped-secret"
    message = s3.fails("write", s3.source(numbered(0, 5)), "--to", "t")
    assert s3.bucket.name in message
    assert "a-mistyped-secret" not in message


def test_keys_written_into_a_url_are_refused_without_being_shown(s3):
    url = f"s3a://{ACCESS_KEY}:{SECRET_KEY}@{s3.bucket.name}/t"
    assert SECRET_KEY not in s3.fails("write", s3.source(numbered(0, 5)), "--to", url)

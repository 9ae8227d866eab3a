"""The manual's shell and SQL examples run and print what it shows, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.lake import HANG_SECONDS, Lake
from support.server import LOOPBACK, Server, free_port

README = Path(__file__).parent.parent / "README.md"
PAGES = [README, README.with_name("CHANGELOG.md"), *sorted(README.with_name("docs").glob("*.md"))]
# A language, its code, and the output that directly follows it, if any.
EXAMPLE = re.compile(r"```(sh|sql)\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
# These lead to this test, so it cannot run them.
BUILDS = ("cargo install ", "scripts/test")
# A finding of `doctor` is no failure.
PRELUDE = 'bucketry() { command bucketry "$@" || [ $? = 3 ]; }\n'


def examples(page: Path) -> list[tuple[str, str, str]]:
    return [] if page.name in ("python.md", "benchmarks.md") else EXAMPLE.findall(page.read_text())


def words(text: str) -> str:
    """Without the numbers, which depend on the machine."""
    return " ".join(re.sub(r"\d[\d.,]*", "0", text).split())


def run(lake: Lake, servers: ExitStack, language: str, code: str, shown: str) -> None:
    script = []
    for line in code.splitlines() if language == "sh" else [f"bucketry sql {shlex.quote(code)}"]:
        if line.startswith("bucketry-cluster "):
            command = shlex.split(line)
            servers.enter_context(Server(command, lake.root / command[1] / "log", lake.env)).announced_address()
        elif not line.startswith(BUILDS):
            script.append(line)
    command = ["bash", "-ec", PRELUDE + "\n".join(script)]
    done = subprocess.run(command, cwd=lake.root, env=lake.env, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, f"{code}\n{done.stderr}"
    for line in shown.splitlines():
        assert words(line.removesuffix("...")) in words(done.stdout), f"{line}\nis not in\n{done.stdout}"


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order_after_the_readmes(page, request):
    text = "".join(code for _, code, _ in examples(page))
    lake = request.getfixturevalue("s3" if "s3://" in text else "lake")
    lake.env.pop("BUCKETRY_WAREHOUSE", None)
    lake.env |= {"PATH": f"{lake.binary.parent}{os.pathsep}{lake.env['PATH']}", "BUCKETRY_THREADS": "2"}
    stand_ins = {r"bucketry demo": "bucketry demo --rows 1000", r"10\.0\.0\.\d+": LOOPBACK, ":50050": f":{free_port()}"}
    if "s3://" in text:
        stand_ins[r"s3://[\w-]+"] = lake.url
    if "thrift://" in text:
        stand_ins[r"thrift://\S+"] = request.getfixturevalue("metastore").uri

    with ExitStack() as servers:
        for language, code, shown in examples(README) if page == README else [examples(README)[-1], *examples(page)]:
            for pattern, ours in stand_ins.items():
                code = re.sub(pattern, ours, code)
            run(lake, servers, language, code, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], path

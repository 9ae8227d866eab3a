# shellcheck shell=bash
# Sourced from the repository's root: sets $target and puts a Python with tests/requirements.txt on PATH.
target=${CARGO_TARGET_DIR:-target}
mkdir -p "$target"
target=$(cd "$target" && pwd)
venv=$target/test-venv

# The copy is made last, so an install that was cut off is done again.
if ! cmp -s tests/requirements.txt "$venv/requirements.txt" || ! "$venv/bin/python" -c '' 2>/dev/null; then
  python=${PYTHON:-python3}
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "The tests need Python 3.11 or later. Set PYTHON to one." >&2
    exit 1
  fi
  echo "Installing the tests' Python packages into $venv" >&2
  "$python" -m venv --clear "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r tests/requirements.txt
  cp tests/requirements.txt "$venv/requirements.txt"
fi
PATH=$venv/bin:$PATH

# shellcheck shell=bash
# Sourced after venv.sh: puts MinIO, the tests' S3 server, on PATH if it can be had.
minio_version=2025.01.20.14.49.07
minio=$target/minio-$minio_version

if [ ! -x "$minio/bin/minio" ] && command -v micromamba >/dev/null; then
  echo "Installing MinIO into $minio" >&2
  micromamba create --quiet --yes --prefix "$minio" --override-channels --channel conda-forge \
    "minio-server=$minio_version" >&2 || rm -rf "$minio"
fi
PATH=$minio/bin:$PATH

"""Find the files that a path names, and tell their format."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256

import pyarrow as pa
from pyarrow import fs

from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location

MAX_FILES = 500_000

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("csv", "tsv", "tab", "txt"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    "orc": "orc",
}
FILE_FORMATS = frozenset(_FORMAT_OF_SUFFIX)
_FORMAT_OF_START = {b"PAR1": "parquet", b"ORC": "orc", b"{": "json"}
_COMPRESSIONS = ("gz", "bz2", "zst")
_REMEDY_OF_SUFFIX = {
    **dict.fromkeys(("xlsx", "xls", "ods"), "is a workbook. Save the sheet as CSV"),
    **dict.fromkeys(("zip", "7z", "xz", "tar"), "is an archive. Unpack it, or use gzip"),
}
_NOT_DATA = re.compile(r"(^|/)([.]|~\$|_(?![^/]*=))|\.(md|pdf|html|crc)$|\$folder\$$")
_WILDCARDS = {
    "*": "[^/]*",
    "?": "[^/]",
    "{": "(?:",
    "}": ")",
    ",": "|",
    "[": "[",
    "]": "]",
    "-": "-",
}


@dataclass(frozen=True)
class Files:
    locations: list[Location]
    """In order of name."""
    sizes: list[int]
    base: Location | None
    """The folder below which `key=value` folders hold partition columns, if there are any."""
    fingerprint: str
    """It changes if a file is added, removed or rewritten."""


def find_files(given: Location, is_wanted: Callable[[str], bool] = bool) -> Files | None:
    """The data files at a file, folder or glob, by their paths. None if nothing is there."""
    info = given.info()
    if info.type == fs.FileType.File:
        return Files([given], [info.size], None, _fingerprint([info]))
    base, pattern = given, ".*"
    if info.type == fs.FileType.NotFound:
        wildcard = re.search(r"/[^/]*[*?\[{]", given.path)
        if wildcard is None:
            return None
        base = Location(given.root, given.path[: wildcard.start()])
        pattern = _as_pattern(given.path[wildcard.start() + 1 :]) + "(/.*)?"
    selector = fs.FileSelector(base.key, recursive=True, allow_not_found=True)
    entries = (e for e in base.filesystem.get_file_info(selector) if e.type == fs.FileType.File)
    infos = {entry.path[len(base.key) + 1 :]: entry for entry in entries if is_wanted(entry.path)}
    names = sorted(n for n in infos if re.fullmatch(pattern, n) and not _NOT_DATA.search(n))
    if len(names) > MAX_FILES:
        raise PmtaError(f"{given} has over {MAX_FILES:,} files. Compact them, or narrow the glob.")
    names = [name for name in names if infos[name].size]
    first_folders = {name.partition("/")[0] for name in names}
    if partitioned := re.search("/[^/]*=", base.path if base != given else ""):
        root: Location | None = Location(base.root, base.path[: partitioned.start()])
    else:
        root = base if all("=" in folder for folder in first_folders) else None
    found = [infos[name] for name in names]
    return Files(
        [base / name for name in names], [f.size for f in found], root, _fingerprint(found)
    )


def _fingerprint(files: list[fs.FileInfo]) -> str:
    return sha256(repr([(f.path, f.size, f.mtime_ns) for f in files]).encode()).hexdigest()[:16]


def format_of(files: Files, setting: str | None) -> str:
    """Spark's name for the format: by the setting, the file names or the first bytes."""
    if setting:
        return _FORMAT_OF_SUFFIX[setting]
    examples = {_suffix(file): file for file in files.locations}
    formats = {_format_of(file): file for file in examples.values()}
    if len(formats) > 1:
        raise PmtaError(
            f"The files differ in format, as do {' and '.join(map(str, formats.values()))}. "
            "Choose one kind with a glob, such as 'folder/*.csv'."
        )
    return next(iter(formats))


def read_start(file: Location, size: int) -> bytes:
    """Up to `size` bytes, after any decompression."""
    try:
        with file.filesystem.open_input_stream(file.key) as stream:
            return stream.read(size)
    except (OSError, pa.ArrowException) as error:
        raise PmtaError(f"{file} cannot be read: {error}") from None


def _suffix(file: Location) -> str:
    _, *suffixes = file.name.lower().split(".")
    return next((suffix for suffix in reversed(suffixes) if suffix not in _COMPRESSIONS), "")


def _format_of(file: Location) -> str:
    suffix = _suffix(file)
    if suffix in _REMEDY_OF_SUFFIX:
        raise PmtaError(f"{file} {_REMEDY_OF_SUFFIX[suffix]}.")
    if suffix in _FORMAT_OF_SUFFIX:
        return _FORMAT_OF_SUFFIX[suffix]
    start = read_start(file, 4)
    return next(
        (name for magic, name in _FORMAT_OF_START.items() if start.startswith(magic)), "csv"
    )


def _as_pattern(glob: str) -> str:
    """Hadoop's globs have `{a,b}`, which `fnmatch` lacks."""
    pattern = "".join(_WILDCARDS.get(character, re.escape(character)) for character in glob)
    try:
        return f"(?:{re.compile(pattern.replace('[!', '[^')).pattern})"
    except re.error:
        raise PmtaError(f"'{glob}' names no file, and is not a valid glob.") from None

"""A file or folder, on a local disk or in an object store, reached without a JVM."""

import os
import re
from dataclasses import dataclass
from functools import cache

import pyarrow as pa
from pyarrow import fs

from pmta_spark.errors import PmtaError

_SCHEMES = ("file", "s3", "s3a", "gs", "abfs", "abfss", "hdfs")
_URI = re.compile(r"(?P<scheme>[a-z][a-z0-9+]+):(//(?P<authority>[^/]*))?(?P<path>/.*)?", re.DOTALL)
_SECRETS = "pwd|passw(?:or)?d|passphrase|secret|token|credentials?|key|sig|signature|jaas"
SECRET_NAME = rf"(?i:[\w-]*(?:{_SECRETS}))"
_CREDENTIALS = re.compile(
    rf"(?<=://)[^/@\s]*:[^@\s]*(?:@[^/@\s]*)*@|(?<=:thin:)[^@\s]*"
    rf"|(?<=[?&;:]){SECRET_NAME}=(?:{{[^}}]*}}|[^&;\s]*)"
)


def redact(text: str) -> str:
    """The text without any password or signature that a URI in it holds."""
    return _CREDENTIALS.sub("", text)


@dataclass(frozen=True)
class Location:
    root: str
    """Scheme and authority, such as `s3a://bucket`."""
    path: str

    @classmethod
    def of(cls, text: str | os.PathLike[str]) -> "Location":
        """A path with no scheme is on the local disk, also where Spark's default is HDFS."""
        uri = _URI.fullmatch(os.fspath(text))
        if uri is None:
            return cls("file://", os.path.abspath(os.path.expanduser(text)))
        return cls(f"{uri['scheme']}://{uri['authority'] or ''}", (uri["path"] or "").rstrip("/"))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.root, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.path if self.root == "file://" else redact(self.uri)

    @property
    def uri(self) -> str:
        return self.root + self.path

    @property
    def literal_glob(self) -> str:
        """The URI for Spark's readers, which would take brackets in a name for a pattern."""
        return self.root + re.sub(r"([\\*?\[\]{}])", r"\\\1", self.path)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.root, self.path.rpartition("/")[0])

    @property
    def filesystem(self) -> fs.FileSystem:
        return _connect(self.root)[0]

    @property
    def key(self) -> str:
        """The path as `filesystem` knows it."""
        return _connect(self.root)[1] + self.path

    def info(self) -> fs.FileInfo:
        try:
            return self.filesystem.get_file_info(self.key)
        except OSError as error:
            raise PmtaError(redact(f"{self} cannot be reached: {error}")) from None

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def entries(self) -> list[fs.FileInfo]:
        return self.filesystem.get_file_info(fs.FileSelector(self.key, allow_not_found=True))

    def folders(self) -> list["Location"]:
        return [self / e.base_name for e in self.entries() if e.type == fs.FileType.Directory]

    def create(self) -> None:
        self.filesystem.create_dir(self.key)

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_stream(self.key) as stream:
            return stream.read()

    def write_text(self, text: str) -> None:
        with self.filesystem.open_output_stream(self.key) as stream:
            stream.write(text.encode())


@cache
def _connect(root: str) -> tuple[fs.FileSystem, str]:
    scheme = root.partition(":")[0]
    if scheme not in _SCHEMES:
        raise PmtaError(
            f"'{scheme}:' locations are not supported. Use one of: {', '.join(_SCHEMES)}."
        )
    if scheme == "file":
        return fs.LocalFileSystem(), ""
    try:
        filesystem, prefix = fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", root))
    except (pa.ArrowException, OSError) as error:
        raise PmtaError(redact(f"{root} cannot be reached: {error}")) from None
    return filesystem, prefix.rstrip("/")

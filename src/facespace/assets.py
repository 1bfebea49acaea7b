"""The pretrained files that facespace needs, and their download from the Hugging Face hub."""

import hashlib
import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
lazy from http.client import responses as status_names

lazy from huggingface_hub import constants, get_session, hf_hub_url
lazy from huggingface_hub.errors import OfflineModeIsEnabled

from facespace.errors import DetectorError, FacespaceError, NetworkError, StorageError
from facespace.files import whole_file
from facespace.progress import track
from facespace.version import __version__

# If the hub is busy and asks for a pause of at most this long, it is asked once more after that.
_LONGEST_PAUSE_SECONDS = 10
# The progress bar moves once for each piece of this size.
_PIECE_BYTES = 16_384
_MAX_OWN_FILE_BYTES = 500_000_000


@dataclass(frozen=True)
class Asset:
    """One pretrained file on the hub, and the ways in which a user can name a local copy."""

    title: str
    """What messages call it, such as "face detector"."""
    repository: str
    filename: str
    revision: str
    sha256: str
    size: int
    """The file's length in bytes."""
    argument: str
    """The Python argument that names a local copy."""
    variable: str
    """The environment variable that names a local copy."""
    error: type[FacespaceError]
    alternative: str = ""
    """A sentence on how to do without the file, if that is possible."""

    def failure(self, problem: str) -> FacespaceError:
        """An error that states the problem, and then what the user can do about it."""
        advice = f"Name a copy of {self.filename} with `{self.argument}` or {self.variable}."
        return self.error(f"{problem} {advice} {self.alternative}".rstrip())


YUNET = Asset(
    title="face detector",
    repository="opencv/face_detection_yunet",
    filename="face_detection_yunet_2023mar.onnx",
    revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    size=232_589,
    argument="detector",
    variable="FACESPACE_DETECTOR",
    error=DetectorError,
    alternative='Or use `detector="haar"`, which needs no download but is less accurate.',
)

SFACE = Asset(
    title="face network",
    repository="opencv/face_recognition_sface",
    filename="face_recognition_sface_2021dec_int8bq.onnx",
    revision="3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    sha256="fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    size=10_667_852,
    argument="network",
    variable="FACESPACE_NETWORK",
    error=NetworkError,
)


class _DownloadError(Exception):
    """Holds the reason why a download failed, worded as the end of a sentence."""


def read_asset(asset: Asset, path: str | os.PathLike[str] | None = None) -> tuple[bytes, Path]:
    """The content and the location of a pretrained file.

    The file is `path` if that is given, or else the one that the asset's environment variable
    names, or else the hub's, which is downloaded once and then cached. Only the hub's file must
    have the pinned checksum, as a user's own may be another network. Any failure is raised as
    `asset.error`.
    """
    named = path or os.environ.get(asset.variable)
    if named:
        return _read_own_file(asset, Path(named).expanduser())
    return _read_hub_file(asset)


def _read_own_file(asset: Asset, path: Path) -> tuple[bytes, Path]:
    """Read the file that the user named."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_OWN_FILE_BYTES + 1)
    except OSError as error:
        problem = f"{path}: the {asset.title} cannot be read: {error.strerror}."
        raise asset.failure(problem) from error
    if len(content) > _MAX_OWN_FILE_BYTES:
        megabytes = _MAX_OWN_FILE_BYTES // 1_000_000
        raise asset.failure(f"{path}: is over {megabytes} MB, the limit for a {asset.title}.")
    return content, path


def _read_hub_file(asset: Asset) -> tuple[bytes, Path]:
    """Read an intact copy from the cache, or else download one into it."""
    our_copy = Path(constants.HF_ASSETS_CACHE, "facespace", asset.sha256[:16], asset.filename)
    # `hf download` and other programs keep their copies in the hub's shared cache.
    shared = Path(constants.HF_HUB_CACHE, "models--" + asset.repository.replace("/", "--"))
    shared_copies = []
    with suppress(OSError):
        shared_copies = list(shared.glob(f"snapshots/*/{asset.filename}"))
    for copy in [our_copy, *shared_copies]:
        with suppress(OSError):
            content = copy.read_bytes()
            if _is_intact(asset, content):
                return content, copy

    try:
        # Each download has its own draft, so threads and processes never see half a file.
        with whole_file(our_copy) as draft:
            content = _download(asset)
            draft.write_bytes(content)
    except StorageError as error:
        raise asset.failure(
            f"The {asset.title} cannot be cached. {error} HF_HOME chooses the cache's folder."
        ) from error
    except _DownloadError as error:
        raise asset.failure(
            f"The {asset.title} could not be downloaded from {asset.repository} "
            f"at {constants.ENDPOINT}: {error}."
        ) from error
    return content, our_copy


def _download(asset: Asset) -> bytes:
    """Fetch the file and check it, or raise a `_DownloadError`."""
    try:
        status, content = _request(asset, asset.revision)
        if status == 404:
            # A mirror may lack the revision. Another is as good, since the checksum decides.
            status, content = _request(asset, "main")
    except OfflineModeIsEnabled as error:
        raise _DownloadError("offline mode is on (HF_HUB_OFFLINE)") from error
    except Exception as error:  # The hub's HTTP library, and so its errors, vary with its version.
        detail = str(error).rstrip(".") or type(error).__name__
        raise _DownloadError(f"the connection failed ({detail})") from error
    if status != 200:
        raise _DownloadError(f"the hub answered {status} {status_names.get(status, '')}".rstrip())
    if not _is_intact(asset, content):
        raise _DownloadError("the file that arrived has the wrong checksum")
    return content


def _request(asset: Asset, revision: str, *, may_wait: bool = True) -> tuple[int, bytes]:
    """Ask the hub for the file, and give the HTTP status and the content.

    `hf_hub_download` is no use here: it retries for minutes, and reports on the user's software.
    """
    url = hf_hub_url(asset.repository, asset.filename, revision=revision)
    headers = {"User-Agent": f"facespace/{__version__}"}
    # This limits each silence. The download's total time has no limit.
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with get_session().stream("GET", url, headers=headers, timeout=timeout) as response:
        pause = response.headers.get("Retry-After", "")
        is_brief = pause.isdecimal() and int(pause) <= _LONGEST_PAUSE_SECONDS
        if response.status_code in (429, 503) and is_brief and may_wait:
            time.sleep(int(pause))
            return _request(asset, revision, may_wait=False)
        if response.status_code != 200:
            return response.status_code, b""
        pieces = response.iter_bytes(_PIECE_BYTES)
        piece_count = math.ceil(asset.size / _PIECE_BYTES)
        content = bytearray()
        for piece in track(pieces, f"Downloading the {asset.title}", piece_count):
            content += piece
            if len(content) > asset.size:  # It is the wrong file, and it may never end.
                break
        return response.status_code, bytes(content)


def _is_intact(asset: Asset, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == asset.sha256

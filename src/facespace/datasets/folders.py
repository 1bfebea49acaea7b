"""Finding the images in a folder, among everything else that folders hold."""

import math
import os
import re
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path

from facespace.datasets.faces import Face, Faces, counted, examples
from facespace.errors import DataError, ImageError, LimitError
from facespace.images import image_size
from facespace.limits import MAX_MANIFEST_ROWS
from facespace.names import natural_key

_IMAGE = r"\.(?:jpe?g|jpe|jfif|png|p[bgnp]m|tiff?|bmp|gif|webp|hei[cf]|avif)"
IMAGE_SUFFIX = re.compile(_IMAGE + r"(?:\.bz2)?$", re.IGNORECASE)
# Files with these endings are never opened, although some would decode: camera raw files beside
# their JPEGs, and images that were set aside by renaming, as in `1.pgm.bad`.
_OTHER_FILE = re.compile(
    _IMAGE + r"\.\w+$|~$|\.(?:bad|bak|old|orig|tmp|part|txt|md|log|info|csv|tsv|json|xml|html|db"
    r"|ini|pos|pts|gnd|srt|names|mat|np[yz]|zip|gz|pdf|ico|psd|xmp|aae|mov|mp4|cr[23]|nef|arw|dng"
    r"|orf|raf|rw2)$",
    re.IGNORECASE,
)
# The file in which a report lists its own.
REPORT_LIST = "report-files.json"
_SYSTEM_FOLDERS = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}

# A folder is a set of crops if this share of its images have one size, and that size is small.
_CROP_SHARE = 0.9
_LARGEST_CROP = 224
_HEADERS_SAMPLED = 256


@dataclass
class Listing:
    """A folder's contents, as relative POSIX paths. `skipped` were not looked into."""

    files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def list_folder(root: Path) -> Listing:
    """Every visible file below `root`, in natural order. Links are followed, each folder once."""
    listing = Listing()
    top = root.resolve()
    # Counting the folders above as seen keeps a link from leading up and around again.
    seen = set(top.parents)
    pending = deque([("", top)])
    while pending:
        prefix, folder = pending.popleft()
        if folder in seen:
            listing.skipped.append(prefix)
            continue
        seen.add(folder)
        for entry in _entries(root / prefix):
            name = prefix + entry.name
            kind = _kind(entry)
            if kind == "file":
                listing.files.append(name)
            elif kind == "folder":
                pending.appendleft((f"{name}/", folder / entry.name))
            elif kind == "link":
                # Links wait until last, so that a folder is known by its own name if it has one.
                pending.append((f"{name}/", Path(entry.path).resolve()))
            else:
                listing.skipped.append(name)
        if len(listing.files) > MAX_MANIFEST_ROWS:
            raise LimitError(f"{root}: holds more than the limit of {MAX_MANIFEST_ROWS:,} files.")
    # Without the suffix, ann.jpg comes before ann2.jpg.
    listing.files.sort(key=lambda name: (natural_key(IMAGE_SUFFIX.sub("", name)), name))
    return listing


def images_among(root: Path, listing: Listing) -> tuple[list[str], list[str]]:
    """The images, and a note on the rest. Only a file with a strange suffix is opened."""
    images: list[str] = []
    others = sorted(listing.skipped)
    compressed_copies = {f"{name}.bz2" for name in listing.files}
    # A report that was written among the photos has pictures of its own.
    lists = [name for name in listing.files if name.rpartition("/")[2] == REPORT_LIST]
    reports = tuple(name.removesuffix(REPORT_LIST) for name in lists)
    for name in listing.files:
        is_figure = name.startswith(reports) and "figures/basis-" in name
        if not is_figure and _is_image(root, name) and name not in compressed_copies:
            images.append(name)
        else:
            others.append(name)
    kinds = Counter(map(_file_type, others)).most_common()
    summary = examples([f"{kind} ({count:,})" if count > 1 else kind for kind, count in kinds])
    note = f"Left out {counted(len(others), 'other file')}: {summary}."
    return images, [note] if others else []


def without_odd_frames(root: Path, faces: list[Face]) -> tuple[list[Face], list[str]]:
    """Leave out the few images of another size in a set of small crops. Photos all stay.

    A large set is sampled. Beyond the sample, only files with more or fewer bytes than any
    sampled crop are opened.
    """
    step = math.ceil(len(faces) / _HEADERS_SAMPLED)
    sizes = {face.name: _size(root / face.name) for face in faces[::step]}
    usual, count = Counter(sizes.values()).most_common(1)[0]
    if usual is None or max(usual) > _LARGEST_CROP or count < _CROP_SHARE * len(sizes):
        return faces, []
    crop_bytes = [(root / name).stat().st_size for name, size in sizes.items() if size == usual]
    fewest_bytes, most_bytes = min(crop_bytes), max(crop_bytes)
    for face in faces:
        path = root / face.name
        if face.name not in sizes and not fewest_bytes <= path.stat().st_size <= most_bytes:
            sizes[face.name] = _size(path)
    # An unreadable image stays, to be reported with its cause when it is decoded.
    odd = {name for name, size in sizes.items() if size not in (usual, None)}
    kept = [face for face in faces if face.name not in odd]
    loses_many_images = len(kept) < _CROP_SHARE * len(faces)
    loses_a_person = Faces(kept).people != Faces(faces).people
    if not odd or loses_many_images or loses_a_person:
        return faces, []
    return kept, [
        f"Left out {counted(len(odd), 'odd frame')} among crops of {usual[0]}x{usual[1]}: "
        f"{examples(sorted(odd, key=natural_key))}."
    ]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise DataError(f"{folder}: cannot be read: {error.strerror or error}.") from error


def _kind(entry: os.DirEntry[str]) -> str | None:
    """One of "file", "folder" and "link" (to a folder), or None for an entry to pass over."""
    if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
        return None
    try:
        if entry.is_dir():
            return "link" if entry.is_symlink() else "folder"
        return "file" if entry.is_file() else None
    except OSError:  # This is a link that leads back to itself.
        return None


def _is_image(root: Path, name: str) -> bool:
    if IMAGE_SUFFIX.search(name):
        return True
    return not _OTHER_FILE.search(name) and _size(root / name) is not None


def _size(path: Path) -> tuple[int, int] | None:
    try:
        return image_size(path)
    except ImageError, LimitError:
        return None


def _file_type(name: str) -> str:
    """What a note calls this kind of file: `*.txt`, or the whole name if it has no suffix."""
    path = Path(name)
    return f"*{path.suffix}" if path.suffix else path.name

"""Authenticated encryption, by AES-256-GCM, and the file that holds the owner's key."""

import hmac
import os
import secrets
from pathlib import Path
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from facespace.errors import EncryptionError
from facespace.files import whole_file

KEY_VARIABLE = "FACESPACE_KEY_FILE"
KEY_BYTES = 32
_NONCE_BYTES = 12
# No more of a key's file is read, in case it is something else, and huge.
_MOST_FILE_BYTES = 1024

KeySource = str | os.PathLike[str] | None


def new_key() -> bytes:
    return secrets.token_bytes(KEY_BYTES)


def seal(key: bytes, content: bytes) -> bytes:
    """A random nonce, the encrypted content, and the tag that shows any change to them."""
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, content, None)


def unseal(key: bytes, sealed: object) -> bytes | None:
    """The content, or None unless this is exactly what `seal` made with this key."""
    if not isinstance(sealed, bytes) or len(sealed) < _NONCE_BYTES:
        return None
    try:
        return AESGCM(key).decrypt(sealed[:_NONCE_BYTES], memoryview(sealed)[_NONCE_BYTES:], None)
    except InvalidTag:
        return None


def keyed_hash(key: bytes, text: str) -> int:
    """A number of 56 bits that stands for a text. Without the key, no guess can be checked."""
    return int.from_bytes(hmac.digest(key, text.encode(), "sha256")[:7])


class KeyFile:
    """A file with the owner's key, as 64 hexadecimal digits. It is read when first needed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.label = os.fspath(path)
        self.path = Path(path).absolute()
        self._key: bytes | None = None

    @classmethod
    def named(cls, path: KeySource) -> Self | None:
        """The file at this path, or else the one that the environment names, if it does."""
        if path is None:
            path = os.environ.get(KEY_VARIABLE) or None
        return None if path is None else cls(path)

    @property
    def key(self) -> bytes:
        return self._key or self.read()

    def read(self) -> bytes:
        """The key that the file holds now."""
        try:
            with self.path.open("rb") as file:
                key = bytes.fromhex(file.read(_MOST_FILE_BYTES))
        except OSError as error:
            raise EncryptionError(
                f"{self.label}: the key cannot be read: {error.strerror}."
            ) from error
        except ValueError:
            key = b""
        if len(key) != KEY_BYTES or not any(key):
            raise EncryptionError(
                f"{self.label}: is not a key, which is {2 * KEY_BYTES} random hexadecimal digits. "
                "`facespace encrypt` makes one if you name a new file."
            )
        self._key = key
        return key

    def create_if_missing(self) -> None:
        """Write a new key, and sync it to disk. A file that is there is never replaced."""
        if not self.path.exists():
            with whole_file(Path(self.label), replace=False, private=True) as draft:
                draft.write_text(new_key().hex() + "\n")

"""Reads the text files that users write, in the encodings that their editors use."""

import codecs
import re
from pathlib import Path

from vecrl.errors import VecrlError, suggest


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise missing_file(path) from None
    except OSError as error:
        raise VecrlError(f"Cannot read {path}: {error.strerror}. Give the path of a readable file.") from None


def read_text(path: Path, encoding_hint: str | None = None) -> str:
    """`encoding_hint` is a regular expression whose first group finds an encoding declared at the file's start."""
    data = read_bytes(path)
    encodings = ["utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"]
    if encoding_hint and (declared := re.match(encoding_hint, data[:200].decode("latin-1"))):
        encodings.append(declared[1])
    for encoding in encodings:
        try:
            return data.decode(encoding)
        except (UnicodeError, LookupError):
            continue
    raise VecrlError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.")


def missing_file(path: Path) -> VecrlError:
    neighbours = sorted(other.name for other in path.parent.glob("*") if path.suffix and other.suffix == path.suffix)
    hint = suggest(path.name, neighbours) if neighbours else f"Check the path; the working directory is {Path.cwd()}."
    return VecrlError(f"There is no file {path}. {hint}")

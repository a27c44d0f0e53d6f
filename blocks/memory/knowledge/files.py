"""The files under a path, the sources that they count as, and their text."""

import os
from pathlib import Path

from crux import InvalidInput, LimitExceeded, NotFound, limits
from crux.errors import shown

MARKDOWN = ".md", ".markdown", ".mdx"
_TEXT = *MARKDOWN, ".txt"
_ADVICE = "save it as UTF-8, or give its encoding=, such as 'cp1252' or 'utf-16'"


def located(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise InvalidInput(f"expected the path of a file or a folder, not {shown(path)}")
    if not os.path.exists(found := Path(os.path.abspath(os.path.expanduser(path)))):
        raise NotFound(f"there is no file or folder {shown(str(path))}; add() takes a text")
    return found


def source_of(path: Path) -> str:
    """Its path from the working folder if it lies in there, so that any spelling gives one name."""
    return (path.relative_to(here) if path.is_relative_to(here := Path.cwd()) else path).as_posix()


def under(folder: Path) -> list[Path]:
    """Text and Markdown files, other than hidden ones and links, which could lead anywhere."""

    def refuse(error: OSError) -> None:  # passed over, its files would count as gone
        raise InvalidInput(f"cannot read {error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, n) for n in names if n.lower().endswith(_TEXT) and n[0] != "."]
    return sorted(path for path in found if path.is_file() and not path.is_symlink())


def text_of(path: Path, encoding: str) -> str:
    try:
        if (size := path.stat().st_size) > limits.SOURCE_BYTES:
            raise LimitExceeded(f"{path} has {size:,} bytes; the limit is {limits.SOURCE_BYTES:,}")
        text = path.read_text(encoding)
    except UnicodeError as error:
        raise InvalidInput(f"{path} is not {encoding} text ({error}); {_ADVICE}") from None
    except (LookupError, TypeError):
        raise InvalidInput(f"there is no encoding {shown(encoding)}") from None
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise InvalidInput(
            f"{path} is not {encoding} text (line {line} holds a NUL); take that out, or {_ADVICE}"
        )
    return text

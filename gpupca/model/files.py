"""Files that appear whole or not at all."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path of the same name to write. It replaces `path` if the block ends well."""
    target = Path(path).resolve()  # a symbolic link keeps pointing at the new file
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device. Give a file name.")
    try:
        if target.exists() and not os.access(target, os.W_OK):  # a rename would not ask
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        # Beside the target, because a rename is atomic only within one file system.
        folder = tempfile.TemporaryDirectory(prefix=".gpupca-", dir=target.parent)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror}") from None
    with folder:
        draft = Path(folder.name, Path(path).name)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())  # or a power cut could keep the rename and lose the contents
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)

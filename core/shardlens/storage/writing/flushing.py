"""Put writes on the device. A rename can reach it before the data does, and a crash then leaves a file of zeros."""

import errno
import os
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)  # some network and FUSE file systems, for folders


def flush(path: Path) -> None:
    """A file's bytes, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    """With its parents, so that all of them outlast a crash."""
    absent = list(takewhile(lambda folder: not folder.exists(), (path, *path.parents)))
    path.mkdir(parents=True, exist_ok=True)
    for folder in absent:
        with suppress(PermissionError):  # a drop box may be written to, but not opened
            flush(folder.parent)

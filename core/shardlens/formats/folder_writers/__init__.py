"""The writers of the layouts that own a folder."""

from shardlens.formats.folder_writers import arrow, litdata, mds
from shardlens.formats.staged import Writer

WRITERS: dict[str, Writer] = {writer.name: writer for writer in (arrow.WRITER, mds.WRITER, litdata.WRITER)}

"""The writers of the layouts that own a folder."""

from shardlens.formats.staged import Writer

WRITERS: dict[str, Writer] = {}

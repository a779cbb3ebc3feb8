"""What the rest of the code may know about how a shard is stored. It never goes by the name."""

from shardlens.frozen import frozen


@frozen
class Layout:
    name: str  # as reports give it
    dialect: str = ""
    rewritten_as: str = "megatron"  # the writer that holds all that this layout does
    own_dtypes: tuple[str, ...] = ()  # which a repair keeps, though that writer offers them to no one else
    bare: bool = False  # no header or extension vouches that the bytes are ids
    decoded: bool = False  # the ids are unpacked from the file, so their bytes can't be swapped or shifted
    rows_are_parsed: bool = False  # each row says itself where it ends, so no index can miss it
    records_dtype: bool = True  # if not, a decoded layout still takes the one that the user states
    preallocated: bool = False  # the writer makes the file at full size, and trims it when it is done
    holds_labels: bool = False  # its name says that it has the labels of another shard
    marks_lead: bool = False  # the end mark is written before each document
    sequences_are_documents: bool = False
    id_offset: int = 0  # added to every id by the writer
    refusal: str | None = None  # why Megatron-core won't read this pair
    series: str | None = None  # the same for the files of one writer, across which documents run on
    number: int = 0  # in that series
    owns_folder: bool = False  # the shard is a folder, whose records list its files
    split: str = ""  # the name that a dataset of several splits has for this one
    shuffled: bool = False  # its rows were cut from a stream and then mixed, so no document runs on into the next

    def follows(self, before: "Layout") -> bool:
        return self.series is not None and (self.series, self.number) == (before.series, before.number + 1)


UNKNOWN = Layout("unknown")

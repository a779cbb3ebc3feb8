"""What a file can be instead of a shard."""

from enum import Enum, auto

from shardlens import storage
from shardlens.errors import NoVerdict
from shardlens.findings import Finding, finding
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.storage import Source

NOT_IDS = "It holds no training ids; look for the dataset's .bin/.idx, .ds, .npy, .parquet or .arrow files."
STATE_DTYPE = phrase("If it does hold ids, give their type, such as {@dtype:uint16}.")


class Nature(Enum):
    FAILED_DOWNLOAD = auto()  # a fault, whatever the file is called
    IMPOSTOR = auto()  # a fault under a shard's extension, and just another file under any other
    UNRELATED = auto()  # known to hold no ids
    LAYOUT = auto()  # may be a healthy dataset, in a layout that shardlens can't read
    UNPROVEN = auto()  # bytes that can't be shown to be ids


class OtherKind(NoVerdict):
    """Says what the file is, so that a folder can list it among those skipped."""

    kind: "Kind"


@frozen
class Kind:
    name: str  # goes after "is"
    nature: Nature
    advice: str = NOT_IDS

    @property
    def may_hold_ids(self) -> bool:
        return self.nature in (Nature.LAYOUT, Nature.UNPROVEN)

    @property
    def reason(self) -> str:
        endings = {Nature.LAYOUT: ", which shardlens can't read", Nature.UNPROVEN: ", not ids as far as can be told"}
        return self.name + endings.get(self.nature, ", not a token shard")

    def refusal(self, path: str) -> OtherKind:
        error = OtherKind(f"{path} is {self.reason}.", self.advice)
        error.kind = self
        return error

    def fault(self, source: Source) -> Finding:
        """For a file that stands where only a shard, or a half of one, can."""
        name = storage.file_name(source.name)
        advice = "Download or copy it again." if self.may_hold_ids else self.advice
        return finding("not-a-shard", f"{name} is {self.name}, not a token shard.", advice, file=name, kind=self.name)


def layout(name: str, advice: str = "Save its ids as Parquet or .npy with its own library, and check those.") -> Kind:
    return Kind(name, Nature.LAYOUT, advice)


def unproven(name: str, advice: str = STATE_DTYPE) -> Kind:
    return Kind(name, Nature.UNPROVEN, advice)

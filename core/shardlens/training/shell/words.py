"""What reading a script gives: the commands that it would run, with all that is not known of them marked."""

from collections.abc import Mapping
from dataclasses import dataclass, field

NAMELESS = "a value"  # the subject of a doubt until a variable holds that value


@dataclass(frozen=True)
class Doubt:
    """Why a value is not known."""

    name: str  # the variable to set, which is a number for an argument; empty where no variable holds the value
    why: str  # as in "DATA comes from `python pick.py` (train.sh, line 12), which is not run"
    is_unset: bool = False  # nothing gives it a value, so bash would take it for empty

    @property
    def reason(self) -> str:
        """To follow the name of what is not known."""
        return "it" + self.why.removeprefix(NAMELESS) if self.why.startswith(NAMELESS) else self.why


@dataclass(frozen=True)
class Word:
    text: str  # what is not known stands as the script spells it, such as $SCRATCH/web
    doubt: Doubt | None = None  # about its first unknown part; one that is not merely unset comes first
    is_open: bool = False  # nothing of it is known, and it may turn into any number of words


@dataclass(frozen=True)
class Invocation:
    """A program with its arguments."""

    words: tuple[Word, ...]
    place: str  # as in "train.sh, line 40"
    folder: str | None = None  # where a `cd` has led; relative to the folder that the script starts in, or whole
    doubt: Doubt | None = None  # about a condition that it depends on
    after_exit: str = ""  # why the script would have ended before it, as in "train.sh exits at line 9"
    folder_doubt: Doubt | None = None  # about `folder`, which then stands as the script spells it
    job: Mapping[str, Word] = field(default_factory=dict)  # the variables in which Slurm gives its size


@dataclass(frozen=True)
class Script:
    invocations: tuple[Invocation, ...]
    used: frozenset[str] = frozenset()  # the names that it reads or assigns
    inherited: tuple[str, ...] = ()  # the names whose values came from the environment
    unset: tuple[Doubt, ...] = ()  # the names that a condition took for empty
    files: tuple[str, ...] = ()  # the whole paths of all that was read, itself first
    unread: tuple[str, ...] = ()  # each as "env.sh, which train.sh sources at line 3: it does not exist"
    written: Mapping[str, Word] = field(default_factory=dict)  # by whole path: what it would put in a file, or change
    relied_on: tuple[str, ...] = ()  # the names that were taken for unset, though something unread may set them
    reordered: tuple[str, ...] = ()  # places that sort names which this locale may sort otherwise

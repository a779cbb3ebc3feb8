"""The tokenizer that a run names, and the embedding that the trainer builds for it."""

import os
from dataclasses import dataclass, field

from shardlens.errors import ShardlensError
from shardlens.tokenizers import TokenizerSpec
from shardlens.tokenizers.identification.profiles import Profile, profile_of
from shardlens.training.start import Start


@dataclass(frozen=True)
class Vocabulary:
    spec: TokenizerSpec = field(default_factory=lambda: TokenizerSpec(""))  # with no name where ids are only numbers
    spelled: str = ""  # as in the launch file
    is_file: bool = False  # so that it is never looked for on the Hub
    multiple: int = 1  # that the size is rounded up to
    size: int | None = None  # in place of the tokenizer's
    added: int = 0  # ids that the trainer puts after the tokenizer's
    padded_size: int | None = None  # where that is stated outright
    end_spelling: str = ""  # that the trainer looks up, whatever the tokenizer's configuration says
    end_marks: tuple[int, ...] | None = None  # in place of the tokenizer's; versions may differ on it
    doubt: ShardlensError | None = None  # why the tokenizer's name is not known

    @staticmethod
    def named(start: Start, name: str, is_file: bool = True, merges: str = "") -> "Vocabulary":
        place = start.locate(name) if name else ""
        spec = TokenizerSpec(place if os.path.lexists(place) else name, merges=start.locate(merges) if merges else None)
        return Vocabulary(spec, name, is_file)

    def profile(self) -> Profile | None:
        if self.doubt:
            raise self.doubt
        if self.is_file and self.spec.name and not os.path.exists(self.spec.location or self.spec.name):
            raise ShardlensError(f"The run's tokenizer, {self.spelled}, does not exist.", "Correct its path.")
        return profile_of(self.spec) if self.spec.name else None

    def rows(self, profile: Profile | None) -> int | None:
        """Of the embedding."""
        size = self.size or (profile.size if profile else None)
        return self.padded_size or (size and -(-(size + self.added) // self.multiple) * self.multiple)

    def ends(self, profile: Profile | None) -> tuple[int, ...]:
        if self.end_marks is not None or profile is None:
            return self.end_marks or ()
        spelled = profile.tokenizer.engine.special_ids.get(self.end_spelling) if profile.tokenizer else None
        return tuple(token for token in (spelled, profile.roles.eos) if token is not None)[:1]

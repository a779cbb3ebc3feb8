"""What a tokenizer library has to provide. One subclass per library."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from shardlens.shards.ragged import Ragged
from shardlens.tokenizers.catalogue import Roles

if TYPE_CHECKING:
    import gigatoken


class Engine:
    library: str
    digest: str  # SHA-256 of the tokenizer's file
    size: int
    specials: Mapping[int, str]
    reserved: Sequence[str] = ()  # spellings, special or not, that are cut out of a text before encoding
    roles: Roles
    template: tuple[Sequence[int], Sequence[int]] = ((), ())  # what it puts around a text when asked to
    adds_space: bool = False  # before the first word, to be taken off again when decoding
    lossy: bool = False
    normalizer: str = "none"
    pre_tokenizer: str = "none"

    def piece(self, token: int) -> bytes:
        """The bytes that an id stands for in running text."""
        raise NotImplementedError

    def encode(self, texts: Sequence[str], parse_specials: bool) -> Ragged:
        """Encode on the calling thread, adding no special tokens."""
        raise NotImplementedError

    def scores(self) -> Sequence[float] | None:
        """A Unigram model's log-probability for each id."""
        return None

    def fast(self) -> "gigatoken.Tokenizer":
        """The same file in the fast engine, whose ids count only once verified."""
        raise NotImplementedError


def roles_by_spelling(specials: Mapping[int, str]) -> Roles:
    """Roles from the usual spellings, for a file that has no configuration beside it."""
    ids = {spelling: token for token, spelling in specials.items()}

    def first(*spellings: str) -> int | None:
        return next((ids[spelling] for spelling in spellings if spelling in ids), None)

    return Roles(
        first("<s>", "[CLS]", "<bos>", "[BOS]", "<|begin_of_text|>", "<|startoftext|>"),
        first("</s>", "[SEP]", "<eos>", "[EOS]", "<|end_of_text|>", "<|endoftext|>", "<eod>"),
        first("<pad>", "[PAD]", "<|padding|>", "<|pad|>"),
        first("<unk>", "[UNK]"),
    )

"""The flags that name the tokenizer, and pad its vocabulary."""

from dataclasses import replace

from shardlens.tokenizers import TokenizerSpec, rank_lists
from shardlens.training.settings import Settings
from shardlens.training.start import Start
from shardlens.training.vocabulary import Vocabulary


def _tokenizer(start: Start, given: Settings) -> Vocabulary:
    kind = given.text("tokenizer_type").lower() or ("gpt2bpetokenizer" if given.has("vocab_file") else "")
    if kind.startswith("null"):
        size = given.number("vocab_size")  # until 2025 the end mark came after these ids, and now it is their last
        stated = given.number("null_tokenizer_eod_id", None, 0)
        is_used = any(map(given.has, ("eod_mask_loss", "reset_position_ids", "reset_attention_mask")))
        return Vocabulary(size=size + 1, end_marks=(size - 1, size) * is_used if stated is None else (stated,))
    if kind.startswith(("gpt2bpe", "bertwordpiece")):
        named = Vocabulary.named(start, given.text("vocab_file"), merges=given.text("merge_file"))
        return replace(named, end_spelling="<|endoftext|>", end_marks=() if kind.startswith("bert") else None)
    named = Vocabulary.named(start, given.text("tokenizer_model"), is_file=kind.startswith(("sentence", "gpt", "tik")))
    specials = (*given.words("tokenizer_special_tokens"), *given.words("tiktoken_special_tokens"))
    if kind == "tiktokenizer" and named.spec.name.lower().endswith(".json"):
        usual = rank_lists.Settings()
        count, pattern = given.number("tiktoken_num_special_tokens", usual.specials), given.text("tiktoken_pattern")
        stated_ranks = rank_lists.Settings(given.number("vocab_size", None), count, pattern or usual.pattern, specials)
        return (
            replace(named, spec=TokenizerSpec(stated_ranks.name_with(named.spec.name)))
            if stated_ranks != usual
            else named
        )
    if kind == "sentencepiecetokenizer" and given.has("legacy_tokenizer"):
        return replace(named, added=5, end_marks=())  # its own marks, <EOD> among them
    return replace(named, added=len(specials))


def read(start: Start, given: Settings) -> Vocabulary:
    named = _tokenizer(start, given)
    return replace(
        named,
        multiple=given.number("make_vocab_size_divisible_by", 128) * given.number("tensor_model_parallel_size", 1),
        added=named.added + given.number("vocab_extra_ids", 0, 0),
        padded_size=given.number("padded_vocab_size", None),
    )

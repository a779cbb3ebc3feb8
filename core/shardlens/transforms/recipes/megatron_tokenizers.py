"""The options of Megatron-LM's script, and the tokenizer that it would build from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from shardlens import arguments, tokenizers
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import Mention, joined, phrase
from shardlens.tokenizers import Tokenizer, TokenizerSpec, rank_lists
from shardlens.tokenizers.rank_lists import RankListEngine, Settings
from shardlens.transforms.recipes import common

_HUGGING_FACE, _TIKTOKEN, _LLAMA2 = "huggingfacetokenizer", "tiktokenizer", "llama2tokenizer"
_LOWERCASE = {"bertwordpiecelowercase": True, "bertwordpiececase": False}
# These add special tokens and find them in text.
_THROUGH_TRANSFORMERS = (_HUGGING_FACE, "gpt2bpetokenizer", *_LOWERCASE)
_TYPES = (*_THROUGH_TRANSFORMERS, "sentencepiecetokenizer", "gptsentencepiecetokenizer", _LLAMA2, _TIKTOKEN)
_REFUSED_TYPES = {
    "nulltokenizer": "it reads ids that are written as numbers, not text",
    "nullmultimodaltokenizer": "it reads ids that are written as numbers, not text",
    "multimodaltokenizer": "it adds image tokens, by flags that only training scripts have",
    "sfttokenizer": "it encodes conversations, by a prompt format in Megatron's code",
}
_ADDED_BY_LEGACY = {"sentencepiecetokenizer": "<EOD>", **dict.fromkeys(_LOWERCASE, "[EOS]")}
_IN_NAME = Option(advanced=True, signed=False)  # signed as a part of the tokenizer's name


@dataclass(frozen=True, kw_only=True)
class MegatronOptions(common.TextOptions):
    """Megatron-LM's preprocess_data.py: a document for each JSON line."""

    example = "--input corpus.jsonl -o out/corpus -t gpt2 --append-eod"
    inputs: Annotated[common.Inputs, Option("JSON lines (also .gz or .zst) or Parquet: a file, folder or glob.")]
    output: Annotated[str, arguments.OUTPUT, Option("Writes PREFIX_KEY_document.bin.", "-o --output --output-prefix")]
    tokenizer: Annotated[common.TokenizerName, Option(flags="-t --tokenizer --tokenizer-model --vocab-file")]
    json_keys: Annotated[Sequence[str], Option("A pair for each.", metavar="KEY...", label="JSON keys")] = ("text",)
    append_eod: Annotated[bool, Option("End each document with the end mark.", label="Append the end mark")] = False
    special_tokens: Annotated[
        bool,
        Option("Let the tokenizer add its own marks.", "--tokenizer-hf-no-include-special-tokens"),
        Option(label="Leave out the tokenizer's own marks", url="no_specials"),
    ] = True
    tokenizer_type: Annotated[str, Option("As in the script.", metavar="TYPE", advanced=True)] = "HuggingFaceTokenizer"
    merge_file: Annotated[
        str | None, Option("The merges.txt of a vocab.json.", metavar="FILE", kind="input", advanced=True, signed=False)
    ] = None
    split_sentences: Annotated[bool, Option("Refused: give each document as a list of strings.", hidden=True)] = False
    vocab_size: Annotated[
        int | str | None, _IN_NAME, Option("TikTokenizer's ids, the special ones included.", metavar="N")
    ] = None
    tiktoken_pattern: Annotated[
        str, _IN_NAME, Option("How TikTokenizer splits text.", metavar="NAME", choices=tuple(rank_lists.PATTERNS))
    ] = Settings.pattern
    tiktoken_num_special_tokens: Annotated[
        int, _IN_NAME, Option("The ids before TikTokenizer's first piece.", label="Tiktoken special ids")
    ] = Settings.specials
    tiktoken_special_tokens: Annotated[
        Sequence[str],
        _IN_NAME,
        Option("Its first special tokens.", "--tiktoken-special-tokens --tokenizer-special-tokens", metavar="TOKEN..."),
    ] = ()
    legacy_tokenizer: Annotated[bool, Option("Follow Megatron's older tokenizer classes.", advanced=True)] = False


@dataclass(frozen=True)
class Usage:
    """What the script's class for a --tokenizer-type does beyond encoding."""

    parse_specials: bool
    marks: tuple[Sequence[int], Sequence[int]] = ((), ())  # around each text


def _kind(options: MegatronOptions) -> str:
    kind = options.tokenizer_type.lower()
    if kind not in _TYPES:
        reason = f": {_REFUSED_TYPES[kind]}" if kind in _REFUSED_TYPES else ""
        raise ShardlensError(
            joined([Mention("tokenizer_type", options.tokenizer_type), f" is not supported{reason}."]),
            f"Use one of {', '.join(_TYPES)}.",
        )
    if options.legacy_tokenizer and kind in _ADDED_BY_LEGACY:
        raise ShardlensError(
            phrase("{@legacy_tokenizer}") + f" is not supported with {options.tokenizer_type}: "
            f"it adds tokens such as {_ADDED_BY_LEGACY[kind]}, whose ids the tokenizer's file doesn't have.",
            "Leave it out to use the file's own tokens.",
        )
    return kind


def _size(options: MegatronOptions) -> int | None:
    try:
        return int(options.vocab_size or 0) or None
    except ValueError:
        raise ShardlensError(phrase("{@vocab_size}") + f" is '{options.vocab_size}'.", "Give a whole number.") from None


def _tiktokenizer(options: MegatronOptions, spec: TokenizerSpec) -> tuple[Tokenizer, Usage]:
    size, plain = _size(options), tokenizers.load(replace(spec, roles=()))
    tokens = tuple(options.tiktoken_special_tokens)
    settings = Settings(None, options.tiktoken_num_special_tokens, options.tiktoken_pattern, tokens)
    if not isinstance(plain.engine, RankListEngine):
        if settings != Settings() or size not in (None, plain.size):
            raise ShardlensError(
                phrase("{@vocab_size}")
                + f" and the tiktoken options are for a JSON list of ranks, which {plain.name} is not.",
                f"Leave them out: it has its own pattern and special tokens, and {plain.size:,} ids.",
            )
        return tokenizers.load(spec), Usage(parse_specials=False)
    settings = replace(settings, size=size)
    if settings != Settings():
        if rank_lists.file_in(spec.name):
            raise ShardlensError(f"{spec.name} has settings, and options give others.", "Give them in one way.")
        spec = replace(spec, name=settings.name_with(str(plain.engine.path)))
    # The script reads no configuration beside the file.
    tokenizer = tokenizers.load(replace(spec, roles=(("eos", "</s>"), *spec.roles)))
    # Only the legacy class runs without the usual tokens, and it leaves spelled ones as text.
    legacy = options.legacy_tokenizer or not set(rank_lists.USUAL_TOKENS) <= set(tokenizer.engine.reserved)
    return tokenizer, Usage(parse_specials=not legacy)


def build(options: MegatronOptions) -> tuple[Tokenizer, Usage]:
    kind = _kind(options)
    spec = replace(options.spec(), merges=options.merge_file, lowercase=_LOWERCASE.get(kind))
    if kind == _TIKTOKEN:
        return _tiktokenizer(options, spec)
    tokenizer = tokenizers.load_for_bulk(spec)
    if isinstance(tokenizer.engine, RankListEngine):
        raise ShardlensError(
            f"{tokenizer.name} is a TikTokenizer's vocabulary, not one for {options.tokenizer_type}.",
            phrase("Give {@tokenizer_type:TikTokenizer}."),
        )
    finds_specials = kind == _HUGGING_FACE if options.legacy_tokenizer else kind in _THROUGH_TRANSFORMERS
    found = tokenizer.engine.special_ids if finds_specials else {}
    if added := [token for token in options.tiktoken_special_tokens if token not in found]:
        raise ShardlensError(
            phrase("{@tiktoken_special_tokens} is not supported with ")
            + f"{options.tokenizer_type}: it would add {added[0]} to {tokenizer.name}, whose files would not say so.",
            "Add the tokens with transformers, save the tokenizer, and give its folder as a HuggingFaceTokenizer.",
        )
    if options.legacy_tokenizer and kind == _LLAMA2:
        return tokenizer, Usage(False, ([tokenizer.require_role("bos")], ()))
    return tokenizer, Usage(
        finds_specials, tokenizer.template if finds_specials and options.special_tokens else ((), ())
    )

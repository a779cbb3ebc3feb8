"""MiniLLM's `process_data_dolly.py`: prompt, sentinel, response."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np

from shardlens import storage, tokenizers
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.formats.text_files import Records
from shardlens.options import Option, require_positive
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Ragged
from shardlens.shards.shard import dtype_for, sentinel_of
from shardlens.storage import Source
from shardlens.tokenizers import Tokenizer
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import common, minillm

_DEFAULT_TEMPLATES = (
    "Carry out the task.\n\nTask:\n{instruction}\n\nAnswer:\n",
    "Carry out the task, using the material given.\n\nTask:\n{instruction}\n\nMaterial:\n{input}\n\nAnswer:\n",
)
_BLANK = b" \t\xef\xbb\xbf"  # with a BOM
_LARGEST_TEMPLATE_FILE = 1 << 20  # a prompt is a few hundred bytes
Example = dict[str, str]


@dataclass(frozen=True, kw_only=True)
class DollyOptions(common.TextOptions):
    """MiniLLM's process_data_dolly.py: prompt, sentinel, response."""

    example = "--input raw.jsonl -o out -t gpt2 --dev-num 1000"
    inputs: Annotated[minillm.Inputs, Option("JSON lines with instruction, input and output, or the script's folder.")]
    output: minillm.Folder
    tokenizer: minillm.TokenizerName
    dev_num: Annotated[minillm.DevNum, Option(label="Validation samples")] = 0
    max_prompt_length: Annotated[int, Option("Skip longer prompts.", label="Longest prompt")] = 256
    max_length: Annotated[int, Option("With prompts only, skip those from this length up.", advanced=True)] = 512
    only_prompt: Annotated[bool, Option("Write neither sentinel nor response.", label="Prompts only")] = False
    template: Annotated[str | None, Option("The prompt, with {instruction}.", advanced=True)] = None
    template_with_input: Annotated[str | None, Option("With {input} as well.", advanced=True)] = None
    template_file: Annotated[
        str | None,
        Option("JSON with 'template' and 'template_with_input'.", metavar="FILE", kind="input", signed=False),
    ] = None


def _templates_in(path: str) -> tuple[str | None, str | None]:
    try:
        content = json.loads(storage.require(path).head(_LARGEST_TEMPLATE_FILE))
        plain = content.get("template", content.get("prompt_no_input"))
        with_input = content.get("template_with_input", content.get("prompt_input"))
        if isinstance(plain, str) and isinstance(with_input, str):
            return plain, with_input
    except (ValueError, AttributeError, RecursionError):
        pass
    raise ShardlensError(
        f"{path} holds no prompt templates.",
        "It must be a JSON object with the strings 'template' and 'template_with_input'.",
    )


def _templates(options: DollyOptions) -> tuple[str, str]:
    from_file = _templates_in(options.template_file) if options.template_file else (None, None)
    # A shell makes real newlines awkward to type.
    typed = (
        text if text is None or "\n" in text else text.replace("\\n", "\n")
        for text in (options.template, options.template_with_input)
    )
    plain, with_input = (
        own or filed or default for own, filed, default in zip(typed, from_file, _DEFAULT_TEMPLATES, strict=True)
    )
    for template, field in ((plain, "{instruction}"), (with_input, "{instruction}"), (with_input, "{input}")):
        if field not in template:
            raise ShardlensError(f"A prompt template lacks {field}.", "Put it where that text belongs.")
    return plain, with_input


def _sample(templates: tuple[str, str], record: common.Record) -> Example:
    given = common.fields(record)
    texts = {key: common.checked_text(common.value_of(given, key), key) for key in ("instruction", "output")}
    texts["input"] = common.checked_text(given.get("input") or "", "input")
    template = templates[1] if texts["input"] else templates[0]
    prompt = re.sub(r"\{(instruction|input)\}", lambda match: texts[match[1]], template)
    return {"instruction": texts["instruction"], "prompt": prompt, "input": texts["input"], "output": texts["output"]}


def _encode(options: DollyOptions, tokenizer: Tokenizer, samples: list[Example]) -> Batch:
    rows = prompts = tokenizer.encode_bulk([sample["prompt"] for sample in samples], parse_specials=True)
    keep = prompts.lengths <= options.max_prompt_length
    if options.only_prompt:
        keep &= prompts.lengths < options.max_length
    else:
        whole = minillm.encode_with_end_mark(
            tokenizer, [sample["prompt"] + sample["output"] for sample in samples]
        ).rows
        sentinel = [sentinel_of(dtype_for(tokenizer.size))]
        rows = Ragged.of_arrays(
            [np.concatenate([p, sentinel, w[len(p) :]]) for p, w in zip(prompts, whole, strict=True)]
        )
    lines = "".join(json.dumps(sample) + "\n" for sample, kept in zip(samples, keep, strict=True) if kept)
    counts = Counter(long_prompts_skipped=int(np.sum(~keep)))
    return replace(Batch.of(rows.take(np.flatnonzero(keep))), text=lines.encode(), counts=counts)


def _end_of_validation(files: Sequence[Source], options: DollyOptions) -> tuple[int, int]:
    """The file and the position after the first `dev_num` records, whether or not their prompts are kept."""
    left = options.dev_num
    for number, file in enumerate(files if left else ()):
        for part in text_files.records_of(file, options.encoding):
            records = enumerate(part.read())
            filled = [n for n, line in records if not isinstance(line, bytes) or line.strip(_BLANK)]
            if len(filled) >= left:
                return number, part.position_of(filled[left - 1] + 1)
            left -= len(filled)
    return len(files) if left else 0, 0


def _split(files: Sequence[Source], options: DollyOptions, valid: bool) -> Iterator[common.Reader]:
    last_file, end = _end_of_validation(files, options)

    def clipped(number: int, size: int) -> Iterator[Records]:
        for part in text_files.records_of(files[number], options.encoding, size=size):
            cut = part.stop if number < last_file else part.start
            if number == last_file:
                cut = min(max(end, part.start), part.stop)
            if valid and cut == part.start:
                return
            yield part.between(part.start, cut) if valid else part.between(cut, part.stop)

    return (partial(clipped, number) for number in range(len(files)))


def plan_dolly(options: DollyOptions) -> Plan:
    require_positive(max_prompt_length=options.max_prompt_length, max_length=options.max_length)
    paths = [minillm.script_input(path, "raw.jsonl") for path in options.inputs]
    files = text_files.find_inputs(paths, common.JSON_EXTENSIONS, options.encoding)
    tokenizer, templates = tokenizers.load_for_bulk(options.spec()), _templates(options)
    tokenizer.require_role("eos")
    options = replace(options, dev_num=max(options.dev_num, 0))
    outputs = [
        common.output(
            "minillm-dolly",
            options,
            tokenizer,
            Packer(f"{split}_0"),
            files,
            partial(_sample, templates),
            partial(_encode, options),
            partial(_split, files, options, split == "valid"),
            {"templates": templates},
            own_size=None if split == "train" else 0,
            records_documents=False,
            text_file=f"{split}.jsonl",
            supersedes=() if options.dev_num else ("valid_0",),
        )
        for split in (["valid", "train"] if options.dev_num else ["train"])
    ]
    own = phrase(
        "The prompts use shardlens's own wording. For a model trained with MiniLLM's, "
        "give its templates with {@template_file}."
    )
    return common.plan_of(outputs, tokenizer, [own] if set(templates) & set(_DEFAULT_TEMPLATES) else [])

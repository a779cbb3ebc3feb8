"""`retokenize`."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, TypedDict, Unpack

from shardlens import arguments, formats, tokenizers
from shardlens.arguments import TOKENIZER, PathLike, Role, as_list, as_name, as_text
from shardlens.commands.running import HowToRun, Run
from shardlens.commands.writing import job
from shardlens.jobs.requests import Planner
from shardlens.options import Option
from shardlens.transforms.inputs import Inputs
from shardlens.transforms.retokenize import plan_retokenize

_WITH_ROWS = tuple(
    name for name, writer in formats.WRITERS.items() if "sequences" in writer.holds or "documents" in writer.holds
)


class Roles(TypedDict, total=False):
    bos: Annotated[Role, Option("The source's BOS, as an id or a spelling.", label="Source's BOS", claim="bos")]
    eos: Annotated[Role, Option("The source's end mark.", label="Source's end mark", claim="eos")]
    pad: Annotated[Role, Option("The source's padding.", label="Source's padding", claim="pad")]
    unk: Annotated[Role, Option("The source's unknown token.", label="Source's unknown token", claim="unk")]
    target_bos: Annotated[Role, Option("The target's BOS.", "--to-bos", label="Target's BOS")]
    target_eos: Annotated[Role, Option("The target's end mark.", "--to-eos", label="Target's end mark")]
    target_pad: Annotated[Role, Option("The target's padding.", "--to-pad", label="Target's padding")]


@job("retokenize", "opt/train_0 -o llama/train_0 --from opt --to llama2", "Retokenizing")
def retokenize(
    paths: arguments.Shards,
    output: arguments.Prefix,
    target: Annotated[PathLike, TOKENIZER, Option("The tokenizer to encode with.", "--to", label="To", url="to")],
    source: Annotated[
        arguments.Tokenizer,
        Option("The source's tokenizer (default: its manifest's).", "--from"),
        Option(label="From", url="from", placeholder="As its manifest says"),
    ] = None,
    *,
    format: Annotated[
        str | None,
        Option(
            "The layout to write (default: a dataset folder's own, else megatron).", metavar="F", choices=_WITH_ROWS
        ),
        Option(label="Write as", url="to_format", placeholder="The usual one", advanced=True),
    ] = None,
    map_tokens: Annotated[
        Sequence[str],
        Option("What a special token with no counterpart becomes, as A=B; A= drops it.", "--map-token", "A=B"),
        Option(label="Map special tokens", url="map", placeholder="<|im_start|>=<s> <mask>=", advanced=True),
    ] = (),
    keep_last_row: Annotated[
        bool, Option("Keep the last, partial row of packed rows.", label="Keep the last, partial row", advanced=True)
    ] = False,
    engine: arguments.Engine = "auto",
    column: arguments.Column = None,
    source_dtype: arguments.SourceDtype = None,
    force: arguments.Force = False,
    run: HowToRun = Run(),
    **roles: Unpack[Roles],
) -> Planner:
    """Decode with one tokenizer and encode with another, keeping the structure."""
    given = {role: as_text(token) for role, token in roles.items()}
    of_source = {role: given.get(role) for role in ("bos", "eos", "pad", "unk")}
    of_target = {role: given.get(f"target_{role}") for role in ("bos", "eos", "pad")}
    inputs = Inputs(
        as_list(paths), tokenizers.spec_of(as_name(source), "reference", **of_source), source_dtype, force, column
    )
    target_spec = tokenizers.spec_of(as_name(target), engine, **of_target)
    return partial(plan_retokenize, inputs, as_name(output), target_spec, format, map_tokens, keep_last_row)

"""`repair`."""

from functools import partial
from typing import Annotated

from shardlens import arguments, tokenizers
from shardlens.arguments import as_list, as_name
from shardlens.commands.running import HowToRun, Run
from shardlens.commands.writing import job
from shardlens.jobs.requests import Planner
from shardlens.options import Option
from shardlens.transforms.inputs import Inputs
from shardlens.transforms.repair import plan_repair
from shardlens.transforms.repairing.mending import Wishes
from shardlens.transforms.repairing.relabelling import DROP_UNTRAINED, MASK_PADDING, TRAIN_END_MARK, UNSHIFT


@job("repair", "data/train_0 -o repaired/train_0 --dry-run", "Repairing")
def repair(
    paths: arguments.Shards,
    output: Annotated[arguments.Prefix, Option(placeholder="repaired/train_0")],
    tokenizer: arguments.Tokenizer = None,
    *,
    vocab_size: arguments.VocabSize = None,
    drop_doubled: Annotated[
        bool, Option("Keep one of each doubled BOS or end mark.", label="Drop doubled marks")
    ] = False,
    drop_filler: Annotated[bool, Option("Drop sequences with a run of filler.")] = False,
    drop_duplicates: Annotated[bool, Option("Keep the first of equal sequences.")] = False,
    drop_empty: Annotated[bool, Option("Drop empty sequences and documents.", label="Drop empty sequences")] = False,
    drop_untrained: Annotated[
        bool, Option("Drop the examples that train no token.", label="Drop untrained examples")
    ] = False,
    train_end_mark: Annotated[
        bool, Option("Train a masked end mark that follows trained text.", label="Train the end mark")
    ] = False,
    mask_padding: Annotated[bool, Option("Take the padding out of the loss.", label="Mask the padding")] = False,
    unshift_labels: Annotated[
        bool, Option("Move shifted labels back to their own tokens.", label="Undo a shift of the labels")
    ] = False,
    eos: arguments.Eos = None,
    column: arguments.Column = None,
    source_dtype: Annotated[arguments.SourceDtype, Option(flags="--source-dtype --dtype")] = None,
    row_length: Annotated[
        int | None,
        Option("Where the index is lost, cut the ids into rows of this length.", claim="row_length", advanced=True),
    ] = None,
    trust_index: Annotated[
        bool,
        Option(
            "Keep sequences where the index has them, though nothing shows that they lie there.",
            label="Trust the index",
            claim="trust_index",
            advanced=True,
        ),
    ] = False,
    force: Annotated[
        bool,
        Option(
            "Go on although less than half of the tokens can be kept.", label="Force: keep under half", claim="force"
        ),
    ] = False,
    run: HowToRun = Run(),
) -> Planner:
    """Write what can be saved of a shard as a healthy one."""
    inputs = Inputs(as_list(paths), tokenizers.spec_of(as_name(tokenizer), eos=eos), source_dtype, column=column)
    drops = {"doubled": drop_doubled, "filler": drop_filler, "duplicates": drop_duplicates, "empty": drop_empty}
    mends = {
        UNSHIFT: unshift_labels,
        MASK_PADDING: mask_padding,
        TRAIN_END_MARK: train_end_mark,
        DROP_UNTRAINED: drop_untrained,
    }
    dropped, mended = ([what for what, wanted in asked.items() if wanted] for asked in (drops, mends))
    wishes = Wishes(dropped, vocab_size, row_length, trust_index, force, mended)
    return partial(plan_repair, inputs, as_name(output), wishes)

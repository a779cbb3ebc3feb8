"""`overlap`."""

from dataclasses import replace
from typing import Annotated

from shardlens import arguments
from shardlens.analysis.overlap.results import Overlap
from shardlens.arguments import as_list, as_name
from shardlens.checks.columns import left_unread
from shardlens.checks.misreadings import require_read_right
from shardlens.commands.doubts import not_entered, warnings_on
from shardlens.commands.listing import Save, Saving
from shardlens.commands.registry import command
from shardlens.commands.sources import open_all, tokenizer_notes
from shardlens.dataset import passes
from shardlens.dataset.others import guesses
from shardlens.dataset.passes import no_progress
from shardlens.options import Option, require_positive


@command("overlap", "data/ --with benchmark.jsonl", "Comparing")
def overlap(
    paths: arguments.Shards,
    other: Annotated[arguments.Others, Option(flags="--with", label="Look for", url="other")],
    tokenizer: arguments.Tokenizer = None,
    *,
    words: arguments.Words = arguments.USUAL_WORDS,
    keys: arguments.Keys = (),
    save: Save = None,
    overwrite: arguments.Overwrite = False,
    limit: arguments.Limit = 10_000,
    boilerplate: arguments.Boilerplate = None,
    other_tokenizer: arguments.OtherTokenizer = None,
    encoding: arguments.Encoding = "utf-8",
    eos: arguments.Eos = None,
    column: arguments.Column = None,
    dtype: arguments.Dtype = None,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    progress: arguments.Progress = no_progress,
) -> Overlap:
    """Find which items of a benchmark, or documents of other shards, occur in the data.

    An item is found if it shares a run of words with a document, or is shorter than a run and occurs whole.
    """
    from shardlens.analysis.overlap import report
    from shardlens.analysis.overlap.others import open_items
    from shardlens.analysis.overlap.tally import Search
    from shardlens.dataset.corpus import Corpus

    require_positive(words=words, boilerplate=boilerplate)
    dataset = open_all(paths, tokenizer, dtype, eos, column)
    corpus = Corpus.of(dataset.readers, with_text=True)
    items, others = open_items(dataset, as_list(other), as_name(other_tokenizer), as_list(keys), encoding)
    require_read_right(dataset.members, dtype)
    require_read_right([member for it in others for member in it.members], None)
    inputs = [*items.files, *(file for shard in corpus.shards for file in shard.files)]
    saving = Saving.checked(save, overwrite, inputs) if save else None
    search = Search(items, words, boilerplate, corpus.tokens)
    with passes.pool(workers, scheduler) as pool:
        found, census, holding = report.overlap_with(search, corpus, limit, pool, progress)
    warnings = (*warnings_on(dataset, dtype), *(line for it in others for line in warnings_on(it, None)))
    warnings += tuple(line for it in others for line in guesses(it, as_name(other_tokenizer)))
    notes = [*warnings, *tokenizer_notes([dataset, *others]), *not_entered(dataset), *found.notes]
    notes += [] if column else left_unread(dataset.shards)
    notes += [saving.write(corpus.shards, census, holding)] if saving else []
    return replace(found, notes=tuple(dict.fromkeys(notes)), warnings=warnings)

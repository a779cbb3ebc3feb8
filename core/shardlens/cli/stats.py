"""Print counts, lengths and frequencies."""

from shardlens import Stats, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import say
from shardlens.commands.stats import ShardStats

_COUNTS = ("sequences", "documents", "tokens", "min_id", "max_id", "distinct_ids", "unused_ids", "bytes_per_token")
_LENGTHS = ("min", "p5", "median", "mean", "p95", "max")


def _print_shard(shard: ShardStats) -> None:
    say((wording.one_line(shard.path), "bold"), wrap=False)
    counts = {name.replace("_", " "): getattr(shard, name) for name in _COUNTS}
    say(", ".join(f"{name} {count:,}" for name, count in counts.items() if count is not None))
    say()
    lengths = {"sequences": shard.lengths, "documents": shard.document_lengths}
    terminal.table(["length of", *_LENGTHS], ([name, *map(found.get, _LENGTHS)] for name, found in lengths.items()))
    for title, tokens in (("commonest", shard.most_frequent), ("special", shard.special_tokens)):
        if tokens:
            say()
            rows = ([t.text and f'"{t.text}"', str(t.id), t.count, f"{t.share:.2%}"] for t in tokens)
            terminal.table([title, "id", "count", "share"], rows)
    if plan := shard.training:
        say()
        say(
            f"At {plan.seq_len:,} tokens by {plan.batch_size:,}: {plan.steps_packed:,} steps an epoch if packed. "
            f"With a document in each row: {plan.steps_padded:,} steps, {plan.padding_share:.1%} padding, "
            f"and {plan.truncated_share:.1%} of the tokens cut off."
        )
    say()


def stats(call: Call[Stats], top: int = 10, json: Json = False) -> None:
    found = call()
    terminal.notes(found.notes)
    if json:
        terminal.print_json(found)
        return
    for shard in found.shards:
        _print_shard(shard)
    if found.differences:
        rows = ([d.text and f'"{d.text}"', str(d.id), d.per_million_a, d.per_million_b] for d in found.differences)
        terminal.table(["differs most", "id", "per million, first", "second"], rows)

"""Print counts, lengths and frequencies."""

from shardlens import Stats, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import say
from shardlens.commands.stats import ShardStats

_COUNTS = ("sequences", "documents", "tokens", "min_id", "max_id", "distinct_ids", "unused_ids", "bytes_per_token")
_LENGTHS = ("min", "p5", "median", "mean", "p95", "max")


def _print_shard(title: str, shard: ShardStats) -> None:
    say((wording.one_line(title), "bold"), wrap=False)
    counts = {name.replace("_", " "): getattr(shard, name) for name in _COUNTS}
    counts["readable tokens"] = None if shard.readable_tokens == shard.tokens else shard.readable_tokens
    counts["padding"] = shard.padding_tokens or None
    counts["trained tokens"] = shard.trained_tokens
    say(", ".join(f"{name} {count:,}" for name, count in counts.items() if count is not None))
    say()
    lengths = {"sequences": shard.lengths, "documents": shard.document_lengths}
    lengths |= {"trained parts": shard.measured.answers.lengths.summary()} if shard.measured.answers else {}
    terminal.table(["length of", *_LENGTHS], ([name, *map(found.get, _LENGTHS)] for name, found in lengths.items()))
    for title, tokens in (("commonest", shard.most_frequent), ("special", shard.special_tokens)):
        if tokens:
            say()
            rows = ([t.text and f'"{t.text}"', str(t.id), t.count, f"{t.share:.2%}"] for t in tokens)
            terminal.table([title, "id", "count", "share"], rows)
    if plan := shard.training:
        say()
        steps = f"At {plan.seq_len:,} tokens by {plan.batch_size:,}: {plan.steps_packed:,} steps an epoch if packed."
        if plan.steps_padded is not None:
            steps += (
                f" With a document in each row: {plan.steps_padded:,} steps, {plan.padding_share:.1%} padding, "
                f"and {plan.truncated_share:.1%} of the tokens cut off."
            )
        say(steps)
        if plan.answers_cut_off:
            say(plan.answers_cut_off)
    say()


def stats(call: Call[Stats], top: int = 10, json: Json = False) -> None:
    found = call()
    terminal.notes(found.notes)
    if json:
        terminal.print_json(found)
        return
    for shard in found.shards:
        _print_shard(shard.path, shard)
    if found.total and len(found.shards) > 1:
        _print_shard(f"All {len(found.shards):,} shards", found.total)
    if found.differences:
        rows = ([d.text and f'"{d.text}"', str(d.id), d.per_million_a, d.per_million_b] for d in found.differences)
        terminal.table(["differs most", "id", "per million, first", "second"], rows)


PRINTERS = {"stats": stats}

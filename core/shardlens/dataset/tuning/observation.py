"""What a few rows of a shard show: what its labels are for, its chat template, and which marks close its answers."""

from collections import Counter
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from shardlens.dataset.conventions import Conventions
from shardlens.dataset.tuning import chat as chats
from shardlens.dataset.tuning.chat import Chat, Turn
from shardlens.dataset.tuning.examples import AFTER_MARK, Examples
from shardlens.dataset.tuning.rows import Rows
from shardlens.dataset.tuning.scheme import LossColumn, Scheme
from shardlens.dataset.tuning.templates import ASSISTANT
from shardlens.formats.tables import lists
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards import roles
from shardlens.shards.batch import Batch
from shardlens.shards.columns import LABELS, LOSS_MASK
from shardlens.shards.ragged import Array, Ragged, commonest, positions_of
from shardlens.shards.runs import Runs
from shardlens.shards.shard import Shard
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification.profiles import Profile

_PLACES, _TOKENS = 4, 1 << 14  # of a sample: some hundred examples of the usual length
_FEWEST_ROWS = 4  # at each place, however long they are
_MAJORITY, _NEARLY_ALL = 0.5, 0.9
_USUAL_ENDING = 0.2  # of the answers; another special token ends the odd tool call
_CLASS_FACTOR = 8  # labels that are so many times smaller than the ids are no tokens
CLASSES, _TARGETS = "classes or scores", "the targets of an encoder-decoder model"
_MASKED_FOR_BERT = 0.02  # of the labels; masking takes 15% as a rule
_ENCODER_FAMILIES = ("t5", "xlmr", "opt", "bert-uncased", "bert-cased", "bert-multilingual")  # BART has OPT's


@frozen
class Conversation:
    start: int  # in the shard
    trained: Array
    turns: list[Turn]

    @property
    def answers(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.role == ASSISTANT]


@frozen
class Tuning:
    scheme: Scheme = field(default_factory=Scheme)
    chat: Chat | None = None
    batches: tuple[tuple[int, Batch], ...] = ()  # a sample, each with its position

    @cached_property
    def sample(self) -> list[Examples]:
        return [Examples(batch, self.scheme) for _, batch in self.batches]

    @cached_property
    def conversations(self) -> list[Conversation]:
        """Of the sample."""
        return [
            Conversation(base + start, examples.trained[start:stop], turns)
            for (base, batch), examples in zip(self.batches, self.sample, strict=True)
            for start, stop in np.transpose(examples.spans).tolist()
            if self.chat and (turns := self.chat.turns(batch.ids[start:stop]))
        ]

    @property
    def has_inner_starts(self) -> bool:
        """Whether a column says that some rows hold several examples."""
        return any(len(cuts) for examples in self.sample for cuts in examples.cuts.values())

    @property
    def shows_examples(self) -> bool:
        """Whether turns or a column tell where an example ends, so that marks inside a row don't."""
        return self.chat is not None or self.has_inner_starts

    @property
    def notes(self) -> list[str]:
        """For the commands that say what is trained."""
        if not self.scheme.uneven_loss:
            return []
        unknown = f"{self.scheme.uneven_loss[0]} has other lengths than the ids, so what is trained is not known. "
        return [unknown + phrase("See {$check}.")]

    def with_scheme(self, **changes: Any) -> "Tuning":
        return replace(self, scheme=replace(self.scheme, **changes))


def _sampled_rows(shard: Shard) -> list[Rows]:
    """From a few places, or from the start alone where each costs much."""
    tokens = shard.readable_tokens
    size = max(_TOKENS, _FEWEST_ROWS * min(shard.longest, _PLACES * _TOKENS))
    if shard.data.seeks or tokens <= _PLACES * size:
        spans = [
            (0, max(_PLACES * size, shard.boundaries.offset(min(1, shard.readable_sequences)) * bool(shard.index)))
        ]
    else:
        spans = [(int(start), int(start) + size) for start in np.linspace(0, tokens - size, _PLACES)]
    return [rows for span in spans if (rows := Rows.ending_in(shard, *span)).size]


def _is_mark(token: int, profile: Profile | None) -> bool:
    return profile is not None and token >= 0 and not profile.is_text(token) and token != profile.roles.unk


def _side_by_side(rows: Ragged, labels: Ragged) -> tuple[Array, Array]:
    """As far as both go in each row."""
    lengths = np.minimum(rows.lengths, labels.lengths)
    return rows.values[positions_of(rows.offsets[:-1], lengths)], labels.values[
        positions_of(labels.offsets[:-1], lengths)
    ]


def _is_an_encoders(rows: Ragged, profile: Profile | None) -> bool:
    """BART opens a text with id 0, and OPT with 2."""
    family = profile and profile.family
    return family in _ENCODER_FAMILIES and (family != "opt" or rows.values[0] == 0)


def _other_task(rows: Ragged, labels: Ragged, profile: Profile | None, has_encoder: bool | None) -> str:
    if not np.any(labels.values >= 0):
        return ""
    ids, values = _side_by_side(rows, labels)
    told = np.flatnonzero((values[1:-1] >= 0) & (ids[1:-1] != ids[:-2])) + 1  # runs may be padding
    unlike = told[values[told] != ids[told]]
    (token, share), are_varied = commonest(ids[unlike]), commonest(values[unlike])[1] < _MAJORITY
    is_mask = share > _MAJORITY and are_varied and (profile is None or _is_mark(token, profile))
    if is_mask and len(unlike) > _MASKED_FOR_BERT * len(told) and has_encoder is not False:
        return "those of a masked language model"
    before, same, after = (np.sum(values[told] == ids[told + step]) for step in (-1, 0, 1))
    have_no_prompt = np.mean(labels.values.take(labels.offsets[:-1], mode="clip") >= 0) > _NEARLY_ALL
    are_the_ids = np.array_equal(values[values >= 0], ids[values >= 0])
    if max(before, same, after) > _MAJORITY * len(told) or are_the_ids:
        # A corrected or edited text is much like its source.
        is_edited = same >= max(before, after) and not (are_the_ids and np.array_equal(rows.lengths, labels.lengths))
        is_sure = _is_an_encoders(rows, profile) if has_encoder is None else has_encoder
        return _TARGETS if is_edited and is_sure and have_no_prompt else ""
    if values.dtype.kind == "f" or int(labels.values.max()) * _CLASS_FACTOR < int(rows.values.max()):
        return CLASSES
    if has_encoder is None:
        has_encoder = profile is None or profile.family in (None, *_ENCODER_FAMILIES)
    return _TARGETS if has_encoder and have_no_prompt else ""


def _with_task(scheme: Scheme, batch: Batch, profile: Profile | None, has_encoder: bool | None) -> Scheme:
    apart = next((name for name in scheme.uneven if roles.plays(name, LABELS)), None)
    if scheme.labels in batch.columns:
        labels = Ragged(batch.columns[str(scheme.labels)], batch.offsets)
    elif apart and batch.fields is not None:
        labels = lists.in_table(batch.fields, apart)
    else:
        return scheme
    if task := _other_task(batch.rows, labels, profile, has_encoder):
        uneven = tuple(name for name in scheme.uneven if name != apart)
        return replace(scheme, loss=(), other_labels=scheme.labels or apart, other_task=task, uneven=uneven)
    return scheme


def _last_trained(sample: list[Examples], reach: Array) -> Array:
    """For each run of trained tokens that no length has cut, the ids so far from its end; -1 past its example."""
    found = []
    for examples in sample:
        (starts, stops), (_, high, owners) = examples.spans, examples.pieces
        places, lengths = high[:, None] + reach, stops - starts
        ids = np.where(places < stops[owners, None], examples.batch.ids.take(places, mode="clip").astype(np.int64), -1)
        found.append(ids[(high < stops[owners]) | (lengths[owners] < lengths.max(initial=0))])
    return np.concatenate(found)


def _end_marks(tuning: Tuning, conventions: Conventions, profile: Profile | None) -> tuple[int, ...]:
    """With those that only the answers show, since a template may have its own."""
    known, answers = tuning.scheme.end_marks, []
    for it in tuning.conversations:  # a packed row may end in mid-answer
        answers += [turn for turn in it.answers if turn.closers or turn is not it.turns[-1] or not conventions.packed]
    closers = Counter(token for turn in answers for token in turn.closers)
    if usual := [token for token, count in closers.items() if count >= _USUAL_ENDING * len(answers)]:
        if profile is None:  # what ends the rows may be the newline after the mark
            return tuple(usual)
        return (*known, *(token for token in usual if _is_mark(token, profile)))
    if not tuning.scheme.has_loss:
        return known
    if profile is None:
        token, share = commonest(_last_trained(tuning.sample, np.array([-1])).ravel())
        return (*known, token) if share > _NEARLY_ALL else known
    ids = _last_trained(tuning.sample, np.arange(-AFTER_MARK, 1))
    openers = {token for examples in tuning.sample for token in examples.batch.ids[examples.spans[0]].tolist()}
    tokens, counts = np.unique(ids, return_counts=True)
    usual = [token for token in tokens[counts >= _USUAL_ENDING * len(ids)].tolist() if _is_mark(token, profile)]
    return (*known, *(token for token in usual if token not in (*openers, conventions.pad, conventions.sentinel)))


def _is_one_ahead(tuning: Tuning) -> bool:
    """Whether a mask stops one token before the end mark, having begun on the prompt's last token or the first."""
    turns = ((it, turn) for it in tuning.conversations for turn in it.answers if not turn.opens_blank)
    answers = [it.trained[turn.text_start - 1 :][:2].tolist() for it, turn in turns]
    if answers.count([False, True]) > answers.count([True, True]):  # answers too may all start alike, as JSON does
        return False
    firsts, short, pieces = list[Array](), 0, 0
    for examples in tuning.sample:
        ids, (low, _, owners) = examples.batch.ids, examples.pieces
        is_first = (low == examples.spans[0][owners]) | examples.follow_a_mark(low, low - 1)
        firsts.append(ids[low[~is_first]])
        short, pieces = short + len(examples.masked_marks[0]), pieces + int(np.sum(~examples.train_nothing))
    ids = np.concatenate(firsts)
    return short > _MAJORITY * pieces and (not len(ids) or commonest(ids)[1] > _NEARLY_ALL)


def _agreeing(sample: list[Examples], mask: str, step: int) -> int:
    """The examples in which a mask says just what the leading column does of the tokens so many places on."""
    count = 0
    for examples in sample:
        (starts, stops), differ = examples.spans, examples.trained != np.roll(examples.batch.columns[mask] != 0, step)
        count += int(np.sum(Runs.of(differ).within(starts + 1, stops) == 0))
    return count


def _starting_alike(sample: list[Examples], mask: str) -> int:
    """The examples in which a mask is first set on the very token at which the leading column starts to train."""
    count = 0
    for examples in sample:
        (starts, stops), runs = examples.spans, Runs.of(examples.batch.columns[mask] != 0)
        first = examples.trained_runs.start_after(starts)
        count += int(np.sum((first == runs.start_after(starts)) & (first > starts + 1) & (first < stops)))
    return count


def _aligned(tuning: Tuning, column: LossColumn) -> LossColumn:
    """`tuning` goes by its leading column alone. A mask may be shifted with that, without it, or not at all."""
    sample, scheme, name = tuning.sample, tuning.scheme, column.name
    if column.holds_ids:
        return replace(column, is_ahead=True)  # `shift_labels`, beside `labels`
    most = _MAJORITY * sum(len(it.spans[0]) for it in sample)
    is_lead_ahead = scheme.is_shifted or sum(int(it.are_shifted.sum()) for it in sample) > most
    is_loss_mask = roles.plays(name, LOSS_MASK)  # no trainer wants the others shifted
    if not (is_loss_mask or is_lead_ahead) or any(name not in it.batch.columns for it in sample):
        return replace(column, is_ahead=False)
    in_place, ahead = max(_agreeing(sample, name, 0), _starting_alike(sample, name)), _agreeing(sample, name, 1)
    if max(in_place, ahead) > most:
        is_ahead = ahead > in_place
    else:
        alone = tuning.with_scheme(loss=(column,))
        is_ahead = is_loss_mask and (is_lead_ahead or scheme.starts is not None or _is_one_ahead(alone))
    return column if is_ahead and is_lead_ahead else replace(column, is_ahead=is_ahead)


def _open_alike(examples: Examples) -> bool:
    ids, starts = examples.batch.ids.astype(np.int64), examples.spans[0]
    return commonest(ids[starts] << 32 | ids.take(starts + 1, mode="clip"))[1] > _MAJORITY


def is_tuning_data(shard: Shard, conventions: Conventions) -> bool:
    """Whether it has labels, masks or anything else that is worth observing."""
    return bool(Scheme.named_in(shard)) or conventions.sentinel is not None


def observe(
    shard: Shard,
    conventions: Conventions,
    profile: Profile | None,
    tokenizer: Tokenizer | None,
    has_encoder: bool | None = None,
) -> Tuning:
    """`has_encoder` is what a model's configuration says."""
    if conventions.are_labels or shard.modes:
        return Tuning()
    marks = (conventions.eos, *(profile.end_marks if profile else ()))
    scheme = replace(
        Scheme.named_in(shard),
        sentinel=conventions.sentinel if shard.index else None,
        padding=conventions.padding,
        usual_pads=conventions.usual_pads if shard.row_length else (),
        end_marks=tuple(mark for mark in marks if mark is not None),
    )
    if not (sampled := _sampled_rows(shard)):
        return Tuning(scheme)
    batches = tuple((rows.start, rows.read(scheme)) for rows in sampled)
    tuning = Tuning(_with_task(scheme, batches[0][1], profile, has_encoder), None, batches)
    lead, beside = tuning.scheme.loss[:1], tuning.scheme.loss[1:]
    tuning = tuning.with_scheme(loss=lead)  # until it is known which tokens the others speak of
    texts = [it.batch.ids[start:stop] for it in tuning.sample for start, stop in np.transpose(it.spans).tolist()]
    tuning = replace(tuning, chat=chats.find(texts, profile, tokenizer))
    tuning = tuning.with_scheme(end_marks=tuple(dict.fromkeys(_end_marks(tuning, conventions, profile))))
    if shard.table and lead and roles.plays(lead[0].name, LOSS_MASK):
        tuning = tuning.with_scheme(is_shifted=scheme.is_shifted or _is_one_ahead(tuning))
    tuning = tuning.with_scheme(loss=(*lead, *(_aligned(tuning, column) for column in beside)))
    run_on = conventions.packed and not scheme.lengths and not _open_alike(tuning.sample[0])
    return tuning.with_scheme(rows_run_on=run_on or sampled[0].first is None)

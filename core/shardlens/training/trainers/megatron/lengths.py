"""The flags that decide the batches, and how many of them the run takes."""

import math
import re
from bisect import bisect_left

from shardlens.training import flags
from shardlens.training.schedule import Schedule
from shardlens.training.settings import Settings, if_known
from shardlens.training.start import Start

SCHEDULE, RAMP = "step_batch_size_schedule", "rampup_batch_size"
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


def _data_parallel(start: Start, given: Settings) -> int:
    sizes = ("tensor_model_parallel_size", "pipeline_model_parallel_size", "context_parallel_size")
    return max(1, flags.processes(start, given) // math.prod(given.number(name, 1) for name in sizes))


def group(start: Start, given: Settings) -> int:
    """The samples of one micro batch on every rank."""
    return given.number("micro_batch_size") * _data_parallel(start, given)


def _steps(given: Settings, seq_length: int) -> Schedule:
    entries = " ".join(given.words(SCHEDULE)).upper().replace(",", " ").split()
    found = [re.fullmatch(r"(\d{1,18}(?:\.\d+)?)([KMBT]?):([1-9]\d{0,8})", entry) for entry in entries]
    steps = sorted((int(float(it[1]) * _UNITS[it[2]]) // seq_length, int(it[3])) for it in found if it)
    if not steps or len(steps) < len(entries) or steps[0][0]:
        raise given.invalid(SCHEDULE, "entries such as 0:256 10B:512")
    return Schedule.stepped(steps)


def _ramp(given: Settings, batch: int, samples: int) -> Schedule:
    words = given.words(RAMP)
    first, step, span = map(int, words) if len(words) == 3 and all(map(str.isdecimal, words)) else (0, 0, 0)
    if not (0 < first < batch and step and span) or (batch - first) % step:
        raise given.invalid(RAMP, "a first batch, a step that leads to the global batch size, and a count of samples")
    count = (batch - first) // step
    starts = (bisect_left(range(span + 1), n, key=lambda taken: int(taken / (span / count))) for n in range(count + 1))
    schedule = Schedule.stepped(zip(starts, range(first, batch + 1, step), strict=True))
    ramped = schedule.iteration_at(min(span, samples))
    return schedule.until(ramped + max(0, samples - schedule.until(ramped).samples) // batch)


def read(start: Start, given: Settings, seq_length: int, ramps: bool) -> tuple[Schedule, int, int | None]:
    """The schedule, the samples that are asked for, and the batch of an evaluation."""
    samples, iterations = given.number("train_samples", None), given.number("train_iters", None)
    if not samples and not iterations:
        raise given.lacks("train_iters", "train_samples")
    if given.has(SCHEDULE):
        schedule = _steps(given, seq_length)
        if samples:
            return schedule.until(schedule.iteration_at(samples - 1)), samples, if_known(lambda: group(start, given))
        return schedule.until(iterations or 0), (iterations or 0) * group(start, given), group(start, given)
    if not given.has("global_batch_size") and not given.has("micro_batch_size"):
        raise given.lacks("global_batch_size", "micro_batch_size")
    batch = given.number("global_batch_size", None) or group(start, given)
    if samples and ramps:
        return _ramp(given, batch, samples), samples, batch
    samples = samples or (iterations or 0) * batch
    return Schedule.constant(batch, samples // batch), samples, batch


def evaluations(given: Settings, iterations: int, batch: int | None) -> tuple[int | None, int | None]:
    """The samples for validation and for the test."""
    rounds, interval = (
        if_known(lambda: given.number("eval_iters", 100, 0)),
        if_known(lambda: given.number("eval_interval")),
    )
    batch = if_known(lambda: given.number("eval_global_batch_size")) or batch
    if not rounds or not batch:
        return (0, 0) if rounds == 0 else (None, None)
    is_whole = given.has("full_validation") or given.has("multiple_validation_sets")
    return (iterations // interval + 1) * rounds * batch if interval and not is_whole else None, rounds * batch

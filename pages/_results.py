"""A result holds for a command's values and for its files as they are now. When either changes, so does the page."""

import itertools
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import streamlit as st

from pages import _state, _widgets
from shardlens import ShardlensError
from shardlens.hosting import background
from shardlens.hosting.background import Background
from shardlens.hosting.calls import Call

Result = TypeVar("Result")
GLANCE = 0.3  # seconds: work that ends within them gets no bar, and a bar moves that often
_LOOK_EVERY, _MOST_LOOKING = 3, 0.02  # seconds; and the share of the time, since the file system may be shared


def awaited(label: str, task: Background[Result], meanwhile: Callable[[], None] = lambda: None) -> Result:
    """While the bar shows, the style sheet hides what is left of an earlier result."""
    if not task.wait(GLANCE):
        bar = st.empty()
        while not task.wait(GLANCE):
            share, value = (f" {task.share:.0%}", f' value="{task.share}"') if task.share else ("", "")
            bar.html(f'<label class="sl-awaiting">{label}…{share}<progress{value}></progress></label>')
            meanwhile()
        bar.empty()
    return task.result()


def _every(seconds: float, look: Callable[[], None]) -> None:
    """From now on, while the page is open."""
    calls = itertools.count()

    @st.fragment(run_every=seconds)
    def watch() -> None:
        if next(calls):  # the first is a part of the run that has just looked
            with suppress(ShardlensError):
                look()

    watch()


class Reading:
    """The files of a call, as they are at this run of the page."""

    def __init__(self, call: Call, with_outputs: bool = False) -> None:
        self.call, self._with_outputs, began = call, with_outputs, time.monotonic()
        self.stamp = self._stamp_now()
        self._interval = max(_LOOK_EVERY, round((time.monotonic() - began) / _MOST_LOOKING))
        self._tasks: list[Background[Any]] = []

    def _stamp_now(self) -> Hashable:
        return self.call.stamp(), self._with_outputs and self.call.stamp(outputs=True)

    def start(self, work: Callable[..., Any] | None = None, *variant: Hashable) -> Background[Any]:
        """The call itself or, with the `variant` that tells it from others, some work on the same values."""
        key = (self.call.key, self.stamp, variant)
        self._tasks.append(task := background.started(key, work or self.call.run, self.call.paths))
        return task

    def _watch(self) -> None:
        """What was quick is read again unasked. Anything else is only marked, since a login node is shared."""
        if self._stamp_now() == self.stamp:
            return
        if all(task.is_quick for task in self._tasks):
            st.rerun()
        st.html(f'<span class="sl-outdated">{_widgets.badge("warning", "The files have changed since")}</span>')

    def show_time(self, again: str = "Read again") -> None:
        """In the page's header: when the files were read, and a button to read them afresh."""
        with _widgets.header_end():
            st.caption(
                f"As of {_widgets.clock(min((it.began for it in self._tasks), default=time.time()))}", width="content"
            )
            if self.call.is_local:  # a server is asked only when the page is drawn
                _every(self._interval, self._watch)
            _state.button(again, then=partial(background.forget, self.call.paths), icon=":material/refresh:")


def read(call: Call, label: str, work: Callable[..., Any] | None = None) -> Any:
    """For a page with one result."""
    reading = Reading(call)
    task = reading.start(work)
    reading.show_time()
    return awaited(label, task)


def written(call: Call, button: str, label: str) -> Any:
    """For a command that writes and is no job. It runs only when the button is pressed, and its result stays for as
    long as the values and the files do. Without one, the page ends here."""
    task = background.known(call.key)
    outcome = task.result() if task and task.wait(0) and not task.failed else None
    holds = outcome is not None and outcome.holds_for(call)
    is_done = holds and outcome is not None and not outcome.error and not call.values.get("overwrite")
    if _state.button(button, type="primary", icon=":material/play_arrow:") and not is_done:
        task = background.started(call.key, call.outcome, again=True)
    elif task is None or (outcome and not holds):
        why = "Its files have changed since the last run." if outcome and not outcome.error else ""
        _widgets.banner("note", f"Nothing is written until you press {button}.", why)
        st.stop()
    outcome = awaited(label, task)
    if call.is_local:
        _every(_LOOK_EVERY, lambda: None if outcome.holds_for(call) else st.rerun())
    if outcome.error:
        raise outcome.error
    _widgets.notes([f"Run at {_widgets.clock(task.began)}."])
    return outcome.result

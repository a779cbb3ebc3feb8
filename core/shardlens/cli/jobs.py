"""Print jobs, and what they wrote."""

from typing import Annotated

from shardlens import Job, JobResult, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import STYLES, say
from shardlens.options import Option

_SIDES = ("SOURCE", "OUTPUT")  # stand for a folder or glob, where a side has several paths
_STATUS = {"written": "Wrote", "finished": "Already finished, so left as it is:", "planned": "Would write"}


def print_result(result: JobResult, json: bool) -> None:
    if json:
        terminal.notes(result.notes)
        terminal.print_json(result)
        return
    for note in result.notes:
        say(note)
    for output in result.outputs:
        say(f"{_STATUS[output.status]} ", (wording.one_line(output.path), "bold"), wrap=False)
        line: list[terminal.Part] = [output.sizes or output.dtype or ""]
        if output.verdict:
            extent = "quick" if output.share_kept is None else "full"
            line += [f", {extent} check: ", (output.verdict, STYLES[output.verdict])]
        say(*line, indent=2)
        if output.share_kept is not None:
            say(output.kept, indent=2)
    is_plan = any(output.status == "planned" for output in result.outputs)
    for done, planned, paths in (("Replaced", "replace", result.replaced), ("Deleted", "delete", result.deleted)):
        for path in paths:
            say((f"Would {planned} " if is_plan else f"{done} ", "yellow"), wording.one_line(path), wrap=False)
    for kept in result.selected:
        say(("Would select: " if is_plan else "Selected: ", "green"), kept + ".")
    for dropped in result.dropped:
        say(("Would drop: " if is_plan else "Dropped: ", "cyan"), dropped + ".")
    for loss in result.losses:
        say(("Would lose: " if is_plan else "Lost: ", "yellow"), loss + ".")
    for change in result.mended:
        say(("Would mend: " if is_plan else "Mended: ", "green"), change + ".")
    for kept in result.overlong:
        say(("Too long: ", "yellow"), kept + ".")


def write(call: Call[JobResult], json: Json = False) -> None:
    print_result(call(), json)


def write_and_offer_diff(call: Call[JobResult], paths: Annotated[list[str], Option()], json: Json = False) -> None:
    """To verify the result, run: shardlens diff SOURCE OUTPUT"""
    print_result(result := call(paths=paths), json)
    if not json and any(output.status == "written" for output in result.outputs):
        sides = (paths, [output.path for output in result.outputs])
        words = (
            wording.as_argument(side[0]) if len(side) == 1 else name for side, name in zip(sides, _SIDES, strict=True)
        )
        say("To verify it: " + wording.command("diff", *words), wrap=False)


def listing(call: Call[list[Job]], json: Json = False) -> None:
    found = call()
    if json:
        terminal.print_json({"jobs": found})
        return
    if not found:
        say("No jobs yet. retokenize, repair, convert, select, export and tokenize each run as one.")
    for job in found:
        share = f" {wording.percent(job.done, job.total)}" if job.total and job.status != "done" else ""
        say((job.id, "bold"), f"  {job.status}{share}, on {job.host}")
        say(job.command_line, indent=2, wrap=False)
        outputs = job.result.outputs if job.result else ()
        fates = [f"{output.path} {fate}." for output in outputs if (fate := job.fate_of(output))]
        for line in (*job.troubles, *fates[:1]):
            say(line, indent=2)


def cancel(call: Call[None], job_id: str) -> None:
    call()
    say(f"Asked it to stop. To go on later: shardlens jobs resume {job_id}")


def remove(call: Call[None], job_id: str) -> None:
    call()
    say(f"Removed job {job_id}.")


PRINTERS = {
    "repair": write,
    "retokenize": write_and_offer_diff,
    "convert": write_and_offer_diff,
    "select": write,
    "export": write,
    "jobs": listing,
    "jobs cancel": cancel,
    "jobs remove": remove,
    "jobs resume": write,
}

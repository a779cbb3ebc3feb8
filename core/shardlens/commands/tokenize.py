"""`tokenize`, and a command for each recipe."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from shardlens import arguments
from shardlens.commands.registry import COMMANDS, public, summary_of
from shardlens.commands.running import RUN, HowToRun, Run
from shardlens.commands.writing import HubToken, execute
from shardlens.errors import ShardlensError
from shardlens.jobs.requests import JobCommand, Planner
from shardlens.jobs.results import JobResult
from shardlens.options import Option, document, options_of
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import RECIPES

__all__ = ["RECIPES", "tokenize"]


@public
def tokenize(
    recipe: Annotated[str, Option("Whose script to follow.", choices=tuple(RECIPES))],
    inputs: Annotated[arguments.Paths, Option("Files, folders or globs of text.")],
    output: Annotated[arguments.PathLike, Option("A prefix or a folder, as the recipe takes it.")],
    tokenizer: arguments.Tokenizer = None,
    *,
    hub_token: HubToken = None,
    run: HowToRun = Run(),
    **options: Any,
) -> JobResult:
    """Build shards from text, as an upstream script would.

    `options` are the recipe's own, such as `append_eod=True`.
    """
    if recipe not in RECIPES:
        raise ShardlensError(f"There is no recipe '{recipe}'.", f"Use one of {', '.join(RECIPES)}.")
    given = {"inputs": inputs, "output": output, "tokenizer": tokenizer, **options}
    return execute(f"tokenize {recipe}", given, run, hub_token)


def _register(recipe: str, declaration: Any, plan: Callable[[Any], Plan]) -> None:
    def planner(**values: Any) -> Planner:
        return lambda pool, quick: plan(declaration(**values))

    name, function, own = f"tokenize {recipe}", partial(tokenize, recipe), tuple(options_of(declaration))
    summary = summary_of(declaration)
    COMMANDS.add(JobCommand(name, function, (*own, RUN), summary, declaration.example, "Tokenizing", planner))
    document(tokenize, own, f"Args of {recipe}")


for _recipe, (_declaration, _plan) in RECIPES.items():
    _register(_recipe, _declaration, _plan)

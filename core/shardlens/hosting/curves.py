"""A loss curve for the Run page."""

import os

from shardlens.commands.registry import one_command
from shardlens.hosting.stamps import stamp
from shardlens.options import Option
from shardlens.training import losses
from shardlens.training.losses import Curve as Curve


@one_command()
def version_of(path: str) -> str:
    """A log grows while its job runs."""
    return stamp(Option(kind="input"), [os.path.abspath(os.path.expanduser(path))])


@one_command()
def read(path: str) -> Curve:
    return losses.read(path)

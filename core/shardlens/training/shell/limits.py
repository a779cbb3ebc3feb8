"""How much of a script is read before it is refused."""

from shardlens.errors import ShardlensError

MAX_FILE_BYTES = 16 << 20
MAX_VALUE_LENGTH = 32 << 20
MAX_WORDS = 200_000  # of one brace range, `seq` or list
MAX_LISTED = 500_000  # names in folders that one glob or `find` looks at
MAX_DEPTH = 64  # of blocks, calls, substitutions and scripts within each other
MAX_COMMANDS = 100_000  # in one file
MAX_STEPS = 500_000
CHARACTERS_PER_STEP = 200_000  # a value this long takes about as long to copy as a statement takes to read
MAX_ROUNDS = 50_000  # after which a `while` loop counts as endless
MAX_WAITING_ROUNDS = 100  # the same, for one that starts programs and reads no input


def too_much(place: str, what: str) -> ShardlensError:
    return ShardlensError(f"{place}: {what}.", "Give a simpler script, with the command that this one ends up running.")


def too_deep(place: str) -> ShardlensError:
    return too_much(place, f"blocks, calls or scripts are nested too deeply (the limit is {MAX_DEPTH} levels)")


def check_count(count: int, place: str) -> None:
    if count > MAX_WORDS:
        raise too_much(place, f"a list has more than {MAX_WORDS:,} words")


def check_length(length: int, place: str) -> None:
    if length > MAX_VALUE_LENGTH:
        raise too_much(place, f"a value grows beyond {MAX_VALUE_LENGTH:,} characters")

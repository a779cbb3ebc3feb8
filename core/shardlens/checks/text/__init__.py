"""Text that was damaged before it was tokenized, or by the tokenizing."""

from collections.abc import Callable, Iterator

from shardlens.checks.case import Case, Conclusion

DIAGNOSES: tuple[Callable[[Case], Iterator[Conclusion]], ...] = ()


def not_checked(case: Case) -> Iterator[str]:
    if case.tokenizer is None:
        yield "the text, for damage such as a wrong encoding: no tokenizer is at hand to decode it"

"""How chat templates open a turn: the common ones, and whichever a tokenizer brings."""

import operator
import re
from collections.abc import Mapping
from datetime import datetime
from itertools import takewhile

from shardlens.frozen import frozen
from shardlens.storage.memory import remembering
from shardlens.tokenizers import Tokenizer

SYSTEM, USER, ASSISTANT = "system", "user", "assistant"
_ALIASES = {"model": ASSISTANT, "gpt": ASSISTANT, "human": USER, "developer": SYSTEM, "ipython": "tool"}
_ROLE = r"(system|user|assistant|tool|function|human|gpt|model)"
_STAND_INS = [f"\ue000{number}\ue001" for number in range(4)]  # for the turns' texts; no template has such characters
_MOST_ROUNDS = 1000  # of counting loops; templates count their messages


@frozen
class Template:
    name: str
    headers: tuple[tuple[str, str], ...]  # a pattern, and its role unless its one group holds that

    @property
    def pattern(self) -> re.Pattern[bytes]:
        return re.compile("|".join(f"({header})" if role else header for header, role in self.headers).encode())

    def role_of(self, match: re.Match[bytes]) -> str:
        number = match.lastindex or 1
        role = self.headers[number - 1][1] or match[number].decode().lower()
        return _ALIASES.get(role, role)


COMMON = (
    Template("ChatML", ((r"<\|im_start\|> ?(\w+) ?(?:\n|<\|im_sep\|>)", ""), (rf"⟦\d+⟧ ?{_ROLE}\n", ""))),
    Template(
        "LLaMA 3", ((r"<\|(?:start_header_id|header_start)\|>(\w+)<\|(?:end_header_id|header_end)\|>\n{0,2}", ""),)
    ),
    Template("Gemma", ((r"(?:<start_of_turn>|<\|turn>) ?(\w+)\n", ""),)),
    Template(
        "LLaMA 2 or Mistral",
        (
            (r"\[INST\] ?<<SYS>>\n?|\[SYSTEM_PROMPT\]", SYSTEM),
            (r"\[INST\]|(?<=<</SYS>>)\n+", USER),
            (r"\[/INST\]", ASSISTANT),
        ),
    ),
    Template("role tags", ((rf"<\|{_ROLE}\|>\n?", ""),)),
)

_IM = ("<|im_start|>", "<|im_end|>")
_TURN = ("<start_of_turn>", "<end_of_turn>")
# Just the pieces that its headers are made of, for a vocabulary whose files are not at hand.
# fmt: off
HEADER_PIECES: Mapping[str, Mapping[int, str]] = {
    "smollm2": {1: _IM[0], 2: _IM[1], 9690: SYSTEM, 4093: USER, 520: "ass", 9531: "istant", 198: "\n"},
    "qwen": {151644: _IM[0], 151645: _IM[1], 8948: SYSTEM, 872: USER, 77091: ASSISTANT, 198: "\n", 271: "\n\n"},
    "llama3": {128000: "<|begin_of_text|>", 128006: "<|start_header_id|>", 128007: "<|end_header_id|>",
               128009: "<|eot_id|>", 9125: SYSTEM, 882: USER, 78191: ASSISTANT, 271: "\n\n"},
    "llama4": {200000: "<|begin_of_text|>", 200005: "<|header_start|>", 200006: "<|header_end|>", 200008: "<|eot|>",
               1556: USER, 140680: ASSISTANT, 368: "\n\n"},
    "llama2": {1: "<s>", 2: "</s>", 518: " [", 29961: "[", 29914: "/", 25580: "INST", 29962: "]", 29871: " "},
    "mistral": {1: "<s>", 2: "</s>", 733: " [", 28792: "[", 28748: "/", 16289: "INST", 28793: "]", 28705: " "},
    "tekken": {1: "<s>", 2: "</s>", 3: "[INST]", 4: "[/INST]"},  # as in Mistral's third vocabulary
    "gemma": {1: "<eos>", 2: "<bos>", 106: _TURN[0], 107: _TURN[1], 1645: USER, 2516: "model", 108: "\n"},
    "gemma3": {1: "<eos>", 2: "<bos>", 105: _TURN[0], 106: _TURN[1], 2364: USER, 4368: "model", 107: "\n"},
}
# fmt: on


def _rendered(source: str, tokenizer: Tokenizer) -> str:
    """Two exchanges. A template is a stranger's code, so it runs in Jinja's sandbox, as in transformers."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    rounds = iter(range(_MOST_ROUNDS))
    # One allowance for all loops, so that nested ones end soon.
    environment.globals["range"] = lambda *limits: [number for number, _ in zip(range(*limits), rounds, strict=False)]
    roles = {f"{role}_token": getattr(tokenizer.roles, role) for role in ("bos", "eos")}
    return environment.from_string(re.sub(r"(\{%-?\s*)(end)?generation\b", r"\1\2with", source)).render(
        messages=[{"role": (USER, ASSISTANT)[number % 2], "content": text} for number, text in enumerate(_STAND_INS)],
        add_generation_prompt=False,
        strftime_now=datetime.now().strftime,
        **{name: "" if token is None else tokenizer.spelling(token) for name, token in roles.items()},
    )


def _header(between: str, closing: str, tokenizer: Tokenizer) -> str:
    """A pattern for what stands between two turns, without the part that closes the first."""
    pieces, closers = (list(filter(None, tokenizer.engine.special_pattern.split(it))) for it in (between, closing))
    header = "".join(pieces[len([*takewhile(bool, map(operator.eq, pieces, closers))]) :])
    return r"\s*".join(map(re.escape, header.split())) + r"\n*" * header.endswith("\n") if header.strip() else ""


@remembering(8)
def of_tokenizer(tokenizer: Tokenizer) -> Template | None:
    """None where it has none, or one that can't be rendered or puts nothing between the turns."""
    source = tokenizer.chat_template
    try:
        gaps = re.split("|".join(_STAND_INS), _rendered(source, tokenizer)) if source else []
    except Exception:  # noqa: BLE001 - a template can raise anything, and the data is not at fault
        return None
    if len(gaps) != len(_STAND_INS) + 1:
        return None
    assistant, user = (_header(gap, gaps[-1], tokenizer) for gap in gaps[1:3])
    return Template("the tokenizer's own", ((assistant, ASSISTANT), (user, USER))) if assistant and user else None

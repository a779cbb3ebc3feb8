"""What shardlens knows of the common tokenizers without loading them."""

from dataclasses import replace

from shardlens.frozen import frozen

MOST_ADDED = 1024  # makers and users add a few tokens; more than this is another vocabulary


@frozen
class Roles:
    bos: int | None = None
    eos: int | None = None
    pad: int | None = None
    unk: int | None = None


@frozen
class Entry:
    name: str
    title: str
    hub_id: str
    base_size: int  # the trained vocabulary
    size: int  # with the tokens that its makers added
    padded_size: int  # the rows in its models' embedding tables
    roles: Roles
    other_end_marks: tuple[int, ...] = ()
    extends: str | None = None
    fallback_hub_id: str | None = None
    seldom_differs: bool = False  # from its base, on English: thousands of ids can go by without one of its own

    @property
    def end_marks(self) -> tuple[int, ...]:
        return self.other_end_marks if self.roles.eos is None else (self.roles.eos, *self.other_end_marks)


def _bert(name: str, title: str, hub_id: str, size: int) -> Entry:
    return Entry(name, title, f"google-bert/{hub_id}", size, size, size, Roles(101, 102, 0, 100))


_SENTENCEPIECE = Roles(1, 2, None, 0)
# fmt: off
CATALOGUE = {entry.name: entry for entry in (
    Entry("gpt2", "GPT-2", "openai-community/gpt2", 50257, 50257, 50304, Roles(50256, 50256)),
    Entry("opt", "OPT", "facebook/opt-125m", 50265, 50265, 50272, Roles(2, 2, 1, 3),
          fallback_hub_id="FacebookAI/roberta-base"),
    Entry("neox", "GPT-NeoX", "EleutherAI/pythia-70m", 50254, 50277, 50432, Roles(0, 0, 1)),
    Entry("smollm2", "SmolLM2", "HuggingFaceTB/SmolLM2-135M-Instruct", 49152, 49152, 49152, Roles(1, 2, 2), (0,)),
    Entry("llama2", "LLaMA-2", "meta-llama/Llama-2-7b-hf", 32000, 32000, 32000, _SENTENCEPIECE),
    Entry("cl100k", "cl100k", "Xenova/gpt-4", 100256, 100277, 100352, Roles(None, 100257)),
    Entry("llama3", "LLaMA 3", "meta-llama/Meta-Llama-3-8B", 128000, 128256, 128256,
          Roles(128000, 128001, 128004), (128009,), extends="cl100k", seldom_differs=True),
    Entry("llama4", "Llama 4", "meta-llama/Llama-4-Scout-17B-16E", 200000, 202048, 202048,
          Roles(200000, 200001, 200018), (200008,)),
    Entry("mistral", "Mistral 7B", "mistralai/Mistral-7B-v0.1", 32000, 32000, 32000, _SENTENCEPIECE),
    Entry("tekken", "Tekken", "mistralai/Mistral-Nemo-Base-2407", 131072, 131072, 131072, Roles(1, 2, 11, 0)),
    Entry("qwen", "Qwen", "Qwen/Qwen2.5-0.5B", 151643, 151851, 152064, Roles(None, 151643, 151643), (151645,)),
    Entry("yuan2", "Yuan 2.0", "IEITYuan/Yuan2-2B-hf", 134953, 134958, 135040, Roles(1, 77185, 77188, 0),
          (2,), extends="llama2"),
    Entry("t5", "T5", "google-t5/t5-small", 32000, 32100, 32128, Roles(None, 1, 0, 2)),
    Entry("xlmr", "XLM-R", "FacebookAI/xlm-roberta-base", 250002, 250002, 250002, Roles(0, 2, 1, 3)),
    _bert("bert-uncased", "BERT uncased", "bert-base-uncased", 30522),
    _bert("bert-cased", "BERT cased", "bert-base-cased", 28996),
    _bert("bert-multilingual", "BERT multilingual", "bert-base-multilingual-cased", 119547),
)}
# fmt: on


@frozen
class BaseModel:
    """Where a catalogue name is a tuned model: the one that it was tuned from, with its vocabulary and other marks."""

    hub_ids: tuple[str, ...]
    roles: Roles


BASE_MODELS = {
    "smollm2": BaseModel(tuple(f"HuggingFaceTB/SmolLM2-{size}" for size in ("135M", "360M", "1.7B")), Roles(0, 0))
}

# Lower-case Hub ids with a catalogue vocabulary, which `check` can therefore judge offline.
BY_HUB_ID = {entry.hub_id.lower(): entry for entry in CATALOGUE.values()}
BY_HUB_ID["facebookai/roberta-base"] = replace(CATALOGUE["opt"], roles=Roles(0, 2, 1, 3))
BY_HUB_ID |= {
    hub_id.lower(): replace(CATALOGUE[name], hub_id=hub_id, roles=base.roles)
    for name, base in BASE_MODELS.items()
    for hub_id in base.hub_ids
}

YUAN_SEPARATOR = 77187
YUAN_ADDED = ("<mask>", "<predict>", "<FIM_SUFFIX>", "<FIM_PREFIX>", "<FIM_MIDDLE>")
YUAN_SPECIALS = (77185, YUAN_SEPARATOR, 77188, *range(96630, 96638))  # plain pieces that its script makes special


def lookup(name: str) -> Entry | None:
    """The entry for a catalogue name, in any letter case."""
    return CATALOGUE.get(name.strip().lower())


def about_base_model(name: str) -> str:
    """For a name in `BASE_MODELS`."""
    entry, base = CATALOGUE[name], BASE_MODELS[name]
    return (
        f"{name} is the Instruct model, whose end mark is {entry.roles.eos}. "
        f"The base model's is {base.roles.eos}, and its name is {base.hub_ids[0]}."
    )


def related(first: str, second: str) -> bool:
    """Whether two catalogue names are the same, or one vocabulary extends the other."""
    return second in (first, CATALOGUE[first].extends) or CATALOGUE[second].extends == first

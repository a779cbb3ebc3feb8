"""Real text that every Python has, and the reference tokenizers' ids for it."""

import random
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import pytest

from support.shards import shared

HUB = {
    "gpt2": ("openai-community/gpt2", 50256),
    "opt": ("FacebookAI/roberta-base", 2),
    "neox": ("EleutherAI/pythia-70m", 0),
    "t5": ("google-t5/t5-small", 1),
    "xlmr": ("FacebookAI/xlm-roberta-base", 2),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", 2),
    "bert-uncased": ("google-bert/bert-base-uncased", 102),
}
ROBERTA = "FacebookAI/roberta-base"  # the vocabulary of OPT, with 0 for BOS
OTHER_LANGUAGES = [
    "春眠不觉晓，处处闻啼鸟。夜来风雨声，花落知多少。床前明月光，疑是地上霜。举头望明月，低头思故乡。",
    "اللغة العربية من أكثر اللغات انتشارًا في العالم، ويتحدث بها أهل المدن والقرى من المحيط إلى الخليج.",
    "हिन्दी भारत में सबसे अधिक बोली जाने वाली भाषा है और इसे देवनागरी लिपि में लिखा जाता है।",
    "İstanbul'da ılık bir gün; çocuklar ağaçların gölgesinde oyun oynuyor, büyükler çay içiyor.",
]


def _grouped(paragraphs):
    rng, documents, parts = random.Random(0), [], []
    for paragraph in dict.fromkeys(paragraphs):
        parts.append(paragraph)
        if sum(map(len, parts)) > rng.randrange(200, 2500):
            documents.append("\n\n".join(parts))
            parts = []
    rng.shuffle(documents)
    return documents


@cache
def prose():
    return _grouped(p for _, text in sorted(topics.items()) for p in text.split("\n\n") if p.strip())


@cache
def code():
    folder = Path(sysconfig.get_paths()["stdlib"])
    return _grouped(
        p for name in ("argparse", "tarfile", "pdb") for p in (folder / f"{name}.py").read_text().split("\n\n")
    )


@cache
def hub_file(name):
    """Skips only where the Hub's own client can't get the file. A failure of shardlens fails the test."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    import shardlens

    place = (HUB[name][0], "tokenizer.json")
    try:
        try_to_load_from_cache(*place) or get_hf_file_metadata(hf_hub_url(*place))
    except Exception as error:  # noqa: BLE001 - whatever its HTTP client raises
        pytest.skip(f"the Hub doesn't serve the tokenizer {name}: {error}")
    shardlens.compare(name, name)  # fetches the files beside it too
    return try_to_load_from_cache(*place) or hf_hub_download(*place)


@cache
def reference(name):
    """A function from texts to lists of ids, and the end mark."""
    if name in ("llama2", "yuan2"):
        from sentencepiece import SentencePieceProcessor

        model = SentencePieceProcessor(model_file=str(shared("tokenizers", name, "tokenizer.model")))
        return model.encode, 2 if name == "llama2" else 77185
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hub_file(name))
    tokenizer.encode_special_tokens = True
    return lambda texts: [e.ids for e in tokenizer.encode_batch(list(texts), add_special_tokens=False)], HUB[name][1]


def encoded(name, texts):
    encode, end_mark = reference(name)
    return [[*ids, end_mark] for ids in encode(texts)]


@cache
def documents(name):
    return encoded(name, prose())


def train_byte_pairs(path, texts, size=3000):
    from tokenizers.implementations import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts, size, show_progress=False, special_tokens=["<s>", "</s>", "<|turn|>"])
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(path))
    return lambda texts: [[*e.ids, 1] for e in tokenizer.encode_batch(list(texts))]

"""Small runs, and what their trainers read, worked out position by position with none of shardlens's code."""

import hashlib
import json
import math
from functools import cache
from pathlib import Path

import numpy as np

from support import texts
from support.shards import write_pair
from tokenizers import Tokenizer

GPT2 = "--tokenizer-type HuggingFaceTokenizer --tokenizer-model openai-community/gpt2"
USUAL = "--seq-length 32 --micro-batch-size 2 --global-batch-size 8 --train-iters 20 --eval-interval 10 --eval-iters 1"


@cache
def gpt2():
    return Tokenizer.from_file(texts.hub_file("gpt2"))


def write_sources(**counts):
    """GPT-2 pairs of real text under data/, no two of which share a document."""
    documents, start = texts.documents("gpt2"), 0
    for name, count in counts.items():
        write_pair(f"data/{name}", documents[start : start + count])
        start += count


def script(flags, before="", name="train.sh"):
    """Flags come after the usual ones, and so replace them."""
    Path(name).write_text(f"{before}\ntorchrun --nproc_per_node 2 pretrain_gpt.py {USUAL} {GPT2} {flags}\n")
    return name


def neox(name="config.yml", **changes):
    usual = {"seq_length": 32, "train_iters": 20, "train_micro_batch_size_per_gpu": 4, "global_num_gpus": 2}
    usual |= {"data_impl": "mmap", "tokenizer_type": "HFGPT2Tokenizer", "eval_iters": 1, "eval_interval": 10}
    Path(name).write_text(json.dumps({key: value for key, value in (usual | changes).items() if value is not None}))
    return name


def indexes(rows, numbers, asked, length, seed, sets_last_apart):
    """The order of the sequences, the table of starts, and the shuffle of the samples."""
    tokens, epochs = sum(len(rows[number]) for number in numbers), 1
    while asked is not None and epochs * tokens < asked * length + 1:
        epochs += 1
    samples, earlier = (epochs * tokens - 1) // length, ((epochs - 1) * tokens - 1) // length
    is_apart = sets_last_apart and epochs > 1 and asked - earlier < int(0.8 * ((tokens - 1) // length))
    random, order, shuffle = np.random.RandomState(seed), [], []
    for times in (epochs - 1, 1) if is_apart else (epochs,):
        order += random.permutation(list(numbers) * times).tolist()
    for part in (range(earlier), range(earlier, samples)) if is_apart else (range(samples),):
        shuffle += random.permutation(np.array(part, np.int64)).tolist()
    places = [(place, offset) for place, number in enumerate(order) for offset in range(len(rows[number]))]
    return order, [(0, 0), *places[length::length]], shuffle


def samples(rows, numbers, asked, length, seed, sets_last_apart):
    """Each as its (sequence, offset) pairs."""
    order, _, shuffle = indexes(rows, numbers, asked, length, seed, sets_last_apart)
    stream = [(number, offset) for number in order for offset in range(len(rows[number]))]
    return [stream[row * length : (row + 1) * length + 1] for row in shuffle]


def blend(weights, size):
    taken = [0] * len(weights)
    for position in range(size):
        behind = [weight * max(position, 1) - count for weight, count in zip(weights, taken, strict=True)]
        source = behind.index(max(behind))
        yield source, taken[source]
        taken[source] += 1


def normalized(weights):
    return (np.array(weights, float) / np.sum(np.array(weights, float))).tolist()


def megatron_order(sources, weights, share, size, length, seed):
    """For each position, its source and its sample. `share` of each source's sequences are for training."""
    numbers = [range(round(share * len(rows))) for rows in sources]
    if weights:
        asked = [math.ceil(math.ceil(size * weight) * 1.005) for weight in normalized(weights)]
    else:
        asked = [size if len(sources) == 1 else None] * len(sources)
    cut = [samples(*each, length, seed, True) for each in zip(sources, numbers, asked, strict=True)]
    shares = normalized(normalized(weights)) if weights else normalized(list(map(len, cut)))
    return [(source, cut[source][sample]) for source, sample in blend(shares, min(size, sum(map(len, cut))))]


def neox_order(sources, weights, size, length, seed):
    shares = [weight / sum(weights) for weight in weights]
    cut = [
        samples(rows, range(len(rows)), math.ceil(size * share * 1.005), length, seed, False)
        for rows, share in zip(sources, shares, strict=True)
    ]
    return [(source, cut[source][sample]) for source, sample in blend(normalized(shares), size)]


def save_indexes(names, arrays):
    for name, array, dtype in zip(names, arrays, ("i4", "i4", "u4"), strict=True):
        np.save(name, np.array(array, dtype))


def describe(folder, kind, content):
    text = json.dumps({"class": kind, **content}, indent=4)
    stem = f"{folder}/{hashlib.md5(text.encode()).hexdigest()}-{kind}-train-"
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(stem + "description.txt").write_text(text)
    return stem


def megatron_cache(prefix, arrays, asked=160, folder=None, **changes):
    """As for the usual flags with a split of 100,0,0. Gives its description."""
    content = {"dataset_path": prefix, "num_samples": asked, "index_split": "train", "random_seed": 1234}
    content |= {"sequence_length": 32, "split": "100,0,0", "tokenizer": {"tokenizer_path": "openai-community/gpt2"}}
    stem = describe(folder or f"{prefix}/cache/GPTDataset_indices", "GPTDataset", content | changes)
    save_indexes([f"{stem}{name}_index.npy" for name in ("document", "sample", "shuffle")], arrays)
    return {"class": "GPTDataset", **content, **changes}

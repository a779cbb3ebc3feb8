"""Put tokenizers on the fast engine's shipped list: python scripts/verify_fast_engine.py FILE.jsonl [NAME=]TOKENIZER...

It is the verification of `shardlens verify-engine`. Entries that are not verified again stay, unless gigatoken's
version has changed.
"""

import json
import sys
from dataclasses import asdict, replace

from shardlens import storage, tokenizers
from shardlens.analysis import verification
from shardlens.dataset import passes
from shardlens.tokenizers.verified import GIGATOKEN, SHIPPED_FILE


def main(corpus: str, *names: str) -> None:
    real = verification.real_texts([storage.require(corpus)], "utf-8")
    for word in names:
        tokenizer = tokenizers.load(word.rpartition("=")[2])
        with passes.pool() as pool:
            outcome = verification.verify(tokenizer, real, pool, passes.no_progress)
        shipped = json.loads(SHIPPED_FILE.read_text())
        listed = shipped["tokenizers"] if shipped["gigatoken"] == GIGATOKEN else {}
        listed[tokenizer.engine.rules_digest] = asdict(replace(outcome.verdict, name=word.partition("=")[0]))
        SHIPPED_FILE.write_text(
            json.dumps({"gigatoken": GIGATOKEN, "tokenizers": listed}, separators=(",", ":")) + "\n"
        )
        why = outcome.refusal or outcome.differs_on
        print(f"{word}: {why!r:.100}" if why else f"{word}: the same on {outcome.texts:,} texts", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""One file for each command: the library's public functions."""

# By a command's first word, which also names its file. They stand here so that listing them imports none.
SUMMARIES = {
    "check": "Say whether shards are broken, why, and what to do.",
    "preflight": "Check a training run, and all the data that it names.",
    "step": "Show what a run trains on at an iteration.",
    "show": "Decode sequences, under one tokenizer or several.",
    "identify": "Name the tokenizer that wrote some ids.",
    "stats": "Count tokens and measure lengths.",
    "search": "Find a text, a pattern or some ids.",
    "overlap": "Find a benchmark, or other shards, in the data.",
    "diff": "Say how two datasets differ.",
    "repair": "Write what can be saved of a shard as a healthy one.",
    "retokenize": "Move shards to another tokenizer.",
    "convert": "Write the same ids in another layout; merge and split.",
    "select": "Filter, sample, shuffle and mix documents.",
    "export": "Write the documents as text.",
    "compare": "Can a shard written with one tokenizer be read with another?",
    "parity": "Check SentencePiece against its Hugging Face conversion.",
    "verify-engine": "Earn the fast engine for your own tokenizer.",
    "tokenize": "Build shards from text, as an upstream script would.",
    "vocab": "Check, repair and train WordPiece vocabularies.",
    "jobs": "List, cancel and resume conversions.",
}

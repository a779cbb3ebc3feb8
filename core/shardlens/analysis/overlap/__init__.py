"""Which items, of a benchmark or of other shards, share a run of words with some documents."""

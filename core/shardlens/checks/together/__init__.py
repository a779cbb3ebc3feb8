"""The check of all that some paths hold: each shard in turn, their published hashes, and faults between them."""

"""Test data that is made without shardlens, so that it can judge shardlens."""

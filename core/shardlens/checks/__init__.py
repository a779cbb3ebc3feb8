"""Is a shard broken, and why: probe a sample, scan every byte, then diagnose in a fixed order."""

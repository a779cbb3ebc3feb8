"""What the layouts of rows and columns share: groups of rows that are read on demand, and the shard made of them."""

"""The readers of what lies inside one file of a layout: batches, chunks, samples and members."""

"""The app's pages. Each parses its inputs, calls shardlens and renders the result."""

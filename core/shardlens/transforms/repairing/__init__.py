"""The steps of `repair`: what it drops, mends and refuses."""

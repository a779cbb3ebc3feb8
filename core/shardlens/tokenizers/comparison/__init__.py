"""Two tokenizers side by side: their vocabularies, and their encodings of the same text."""

"""Name the tokenizer that wrote some ids."""

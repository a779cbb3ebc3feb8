"""Fine-tuning data: which tokens are trained, and where examples, padding and the turns of a conversation lie."""

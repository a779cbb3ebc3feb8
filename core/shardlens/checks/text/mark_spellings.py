"""How the common tokenizers spell their marks.

Zephyr's <|user|>, LLaMA-2's [INST] and their like are not here: those templates mean them to be ordinary text.
"""

ENDS = ("</s>", "<|endoftext|>", "<|end_of_text|>", "<eos>", "<EOS>", "[EOS]", "<eod>", "<｜end▁of▁sentence｜>")
STARTS = ("<s>", "<|startoftext|>", "<|begin_of_text|>", "<bos>", "<BOS>", "[BOS]", "<｜begin▁of▁sentence｜>")
PADS = ("<pad>", "<PAD>", "[PAD]", "<|pad|>", "<|padding|>", "<|finetune_right_pad_id|>")
TURN_ENDS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<end_of_turn>", "<|end|>", "<|END_OF_TURN_TOKEN|>")
TURN_STARTS = ("<|im_start|>", "<|start_header_id|>", "<|header_start|>", "<start_of_turn>", "<|START_OF_TURN_TOKEN|>")
KNOWN = (*ENDS, *STARTS, *PADS, *TURN_ENDS, *TURN_STARTS)
IF_SPECIAL = ("[INST]", "<|system|>", "<|user|>", "<｜User｜>")  # marks only for a tokenizer that has ids for them

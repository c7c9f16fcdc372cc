#!/usr/bin/env python3
"""Writes the logits and the vocabulary that the next_token example embeds.

Needs torch, transformers and safetensors, and downloads GPT-2 (about 550 MB) on first use.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

MODEL = "openai-community/gpt2"
DATA = Path(__file__).resolve().parent.parent / "examples" / "next_token" / "data"


def token_bytes(vocabulary: dict[str, int]) -> list[bytes]:
    """Each token's raw bytes, by id. Decoding would lose the tokens that are partial UTF-8."""
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    return [bytes(byte_of[character] for character in token) for token in tokens]


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompts = (DATA / "prompts.txt").read_text(encoding="utf-8").splitlines()
    with torch.inference_mode():
        rows = [model(**tokenizer(prompt, return_tensors="pt")).logits[0, -1] for prompt in prompts]
    save_file({"logits": torch.stack(rows)}, DATA / "logits.safetensors")

    tokens = token_bytes(tokenizer.get_vocab())
    vocabulary = {
        "bytes": torch.tensor(list(b"".join(tokens)), dtype=torch.uint8),
        "lengths": torch.tensor([len(token) for token in tokens], dtype=torch.uint8),
    }
    save_file(vocabulary, DATA / "vocabulary.safetensors")


if __name__ == "__main__":
    main()

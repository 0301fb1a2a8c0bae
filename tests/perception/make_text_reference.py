"""Writes text_reference.npz: what the ONNX export of the text encoder gives. Needs onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

# "topple a domino ."
TOKENS = np.array([[101, 2327, 10814, 1037, 23968, 1012, 102]])

session = onnxruntime.InferenceSession(
    hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
)
inputs = {"input_ids": TOKENS, "attention_mask": 1 + 0 * TOKENS, "token_type_ids": 0 * TOKENS}
states = session.run(None, inputs)[0][0, :, ::8]
np.savez_compressed(Path(__file__).with_name("text_reference.npz"), tokens=TOKENS[0], states=states)

"""Turns a model's name into a folder, with ONNX Runtime's model builder."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import huggingface_hub

BUILT = Path(os.environ.get("GE_ZOO", "~/.cache/ge-zoo")).expanduser() / "built"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What the builder calls each kind of weights. GE itself narrows f32 to f16.
WEIGHTS = {"fp16": "fp32", "int8": "int8", "int4": "int4"}


def built(name: str, weights: str) -> Path:
    """The first call for a model on Hugging Face downloads and converts it."""
    folder = BUILT / f"{name.replace('/', '--')}-{weights}"
    if not folder.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILT, prefix=".") as scratch:
            source, result = Path(scratch, "source"), Path(scratch, "result")
            huggingface_hub.snapshot_download(
                name, local_dir=source, allow_patterns=["*.json", "*.txt", "*.safetensors"]
            )
            paths = ["-i", str(source), "-o", str(result), "-c", scratch]
            settings = ["-e", "cpu", "-p", WEIGHTS[weights], "--extra_options", "hf_token=false"]
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            print(f"Converting {name}, once.", file=sys.stderr)
            ended = subprocess.run([*builder, *paths, *settings], capture_output=True, text=True, check=False)
            if ended.returncode:
                sys.exit(f"{ended.stderr}\nerror: the model builder cannot convert {name}")
            result.rename(folder)
    return folder

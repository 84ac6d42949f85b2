"""`python -m tests.local_model.setup` installs llama.cpp from conda-forge, and a small model from Hugging Face."""

from pathlib import Path

from tests.support.tools import CACHE, install_from_conda_forge, run

BUILD = "9222"
PREFIX = CACHE / f"llama.cpp-{BUILD}"
SERVER = PREFIX / "bin" / "llama-server"
WEIGHTS = PREFIX / "model.gguf"
_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PACKAGES = ("gguf==0.19.0", "huggingface_hub==0.36.0", "safetensors==0.6.2")


def main():
    if WEIGHTS.exists():
        return
    print(f"Installing llama.cpp and {_MODEL} into {PREFIX} (once; 2 GB)", flush=True)
    install_from_conda_forge(PREFIX, "python=3.12", "pip", f"llama.cpp={BUILD}=cpu*")
    python, draft = PREFIX / "bin" / "python", WEIGHTS.with_suffix(".part")
    run(python, "-m", "pip", "install", "--quiet", *_PACKAGES)
    run(python, "-P", Path(__file__).with_name("convert.py"), _MODEL, draft)
    draft.rename(WEIGHTS)


if __name__ == "__main__":
    main()

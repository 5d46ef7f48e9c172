"""Compares wick's tokenizer with transformers', and times both on one thread.

    cmake --build build --target wick-tokenizer-runner
    python scripts/pytorch/token_ids.py --bin build/bin TEXT... [--models OWNER/NAME,...]

Debian's translated manual pages and fortunes are real text in many scripts. Besides the files, it encodes
seeded random text, every character, and very long words. It exits with 1 if an id differs.
"""

import argparse
import array
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import transformers

MODELS = (
    "openai-community/gpt2,FacebookAI/roberta-base,HuggingFaceTB/SmolLM2-135M-Instruct,EleutherAI/pythia-70m"
)
# Later models divide a text with a pattern of their own, such as this.
OWN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def altered(file: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A file with the settings that the published ones leave out."""
    byte_level = file["pre_tokenizer"]
    split = {"type": "Split", "pattern": {"Regex": OWN_PATTERN}, "behavior": "Isolated", "invert": False}
    steps = [split, byte_level | {"use_regex": False}]
    whole = file["model"] | {"ignore_merges": True}
    yield (
        "own pattern",
        file | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, "model": whole},
    )
    steps = [{"type": "Digits", "individual_digits": False}, byte_level | {"add_prefix_space": True}]
    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in file["model"]["merges"]]
    random.Random(0).shuffle(merges)
    yield (
        "shuffled merges",
        file
        | {
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "model": file["model"] | {"merges": merges},
            "added_tokens": [token | {"lstrip": True, "rstrip": True} for token in file["added_tokens"]],
        },
    )


def made_up_texts(file: dict[str, Any], longest_word: int) -> Iterator[tuple[str, str]]:
    dice = random.Random(1)
    atoms = [*"aeistT'.,-0123456789<|>é中٣²ſ😀 \n\r\t\0\x1c\x85\xa0\u180e\u2003\u2028\u200b\u0301\ufeff"]
    atoms += ["  ", "'s", "'LL", " the", "aaa", "ing", "=" * 40, "thethe" * 15]
    atoms += [token["content"] for token in file["added_tokens"][:20]]
    yield "random", "".join(dice.choices(atoms, k=100_000))
    # A character that is newer than the installed PCRE2 is no letter to it, as tokenizer.h says. So this
    # leaves out those that grep, which uses the same library, doesn't know.
    letters = [chr(code) for code in range(0x32000) if not 0xD800 <= code < 0xE000]
    lines = "".join(f"{letter}'s a{letter}'s\n" for letter in letters).encode()
    known = subprocess.check_output(["env", "LC_ALL=C.UTF-8", "grep", "-avP", r"\p{Cn}"], input=lines)
    yield "every character", known.decode()
    for size in (longest_word // 4, longest_word):
        yield "one word", "".join(dice.choices("etaoinshrdlu", k=size))
        yield "one letter", "a" * size
    yield "spaces", " " * (longest_word // 4) + "a"


def compare(runner: Path, file: dict[str, Any], texts: list[tuple[str, str]], folder: Path) -> bool:
    path, text_file, ids_file, decoded_file = (
        folder / name for name in ("tokenizer.json", "text", "ids", "out")
    )
    path.write_text(json.dumps(file))
    theirs = transformers.PreTrainedTokenizerFast(tokenizer_file=str(path)).backend_tokenizer
    all_equal = True
    for name, whole in texts:
        # wick refuses a byte that the vocabulary lacks, and transformers drops it.
        lost = [
            letter
            for letter in set(whole)
            if not all(
                byte in file["model"]["vocab"]
                for word, _ in theirs.pre_tokenizer.pre_tokenize_str(letter)
                for byte in word
            )
        ]
        text = whole.translate(dict.fromkeys(map(ord, lost)))
        text_file.write_bytes(text.encode())
        printed = subprocess.check_output([runner, path, text_file, ids_file, decoded_file], text=True)
        start = time.perf_counter()
        expected = theirs.encode(text, add_special_tokens=False).ids
        their_seconds = time.perf_counter() - start
        ids = array.array("i", ids_file.read_bytes()).tolist()
        decoded = theirs.decode(expected, skip_special_tokens=False)
        verdict = "equal" if decoded_file.read_bytes() == decoded.encode() else "DECODED OTHERWISE"
        if ids != expected:
            at = next(at for at in range(len(ids) + 1) if ids[at : at + 1] != expected[at : at + 1])
            verdict = f"DIFFERENT at token {at}: {theirs.decode(expected[max(at - 4, 0) : at + 8])!a}"
        all_equal &= verdict == "equal"
        print(
            f"  {name:20} {text_file.stat().st_size / 1e6:6.2f} MB {len(ids):9} ids   wick "
            f"{float(printed.split()[1]):6.3f} s   transformers {their_seconds:6.3f} s   {verdict}",
            flush=True,
        )
    return all_equal


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("texts", nargs="*", type=Path)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--models", default=MODELS, help="the first is also tried with other settings")
    parser.add_argument("--longest-word", type=int, default=4_000_000, help="in bytes")
    arguments = parser.parse_args()
    real = [(path.name, path.read_bytes().decode()) for path in arguments.texts]
    files = {
        model: json.loads(Path(huggingface_hub.hf_hub_download(model, "tokenizer.json")).read_bytes())
        for model in arguments.models.split(",")
    }
    all_equal = True
    with tempfile.TemporaryDirectory() as folder:
        for name, file in [*files.items(), *altered(next(iter(files.values())))]:
            print(name)
            texts = [*(real if name in files else []), *made_up_texts(file, arguments.longest_word)]
            all_equal &= compare(arguments.bin / "wick-tokenizer-runner", file, texts, Path(folder))
    sys.exit(0 if all_equal else 1)


if __name__ == "__main__":
    main()

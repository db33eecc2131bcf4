"""Encode the corpus into packed token files: data/tokens."""

from pathlib import Path

from sproutlm.data.encode import encode_corpus
from sproutlm.data.tokenizer import Tokenizer
from sproutlm.pipeline.stage import Stage, run_stage


def main(stage: Stage) -> None:
    written = encode_corpus(Path("data/corpus"), Tokenizer.load(Path("models/tokenizer")), Path("data/tokens"))
    print(f"Wrote {written['tokens']['train']:,} training and {written['tokens']['val']:,} held-out tokens.")


if __name__ == "__main__":
    run_stage("tokenize_to_bin", main)

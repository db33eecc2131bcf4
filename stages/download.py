"""Fetch or read the text, and hold some of it out: data/corpus."""

from pathlib import Path

from sproutlm.data.settings import DataSettings
from sproutlm.data.split import build_corpus
from sproutlm.pipeline.stage import Stage, project_root, run_stage


def main(stage: Stage) -> None:
    settings = stage.settings("data", DataSettings)
    corpus = build_corpus(settings, Path("data/corpus"), project_root() / ".scratch" / "downloads")
    train, val = corpus["train"]["characters"], corpus["val"]["characters"]
    print(f"Read {corpus['source']}: {train:,} characters to train on, {val:,} held out.")


if __name__ == "__main__":
    run_stage("download", main)

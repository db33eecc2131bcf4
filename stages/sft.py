"""Teach the base model to answer, from demonstrations: models/sft."""

from pathlib import Path

from sproutlm.objectives.post_settings import PostSettings
from sproutlm.objectives.sft import Dialogues, Sft
from sproutlm.pipeline.post_training import post_train
from sproutlm.pipeline.stage import run_stage
from sproutlm.pipeline.training import Training, training_stage


@training_stage
def main(training: Training) -> None:
    post_train(training, Path("models/pretrain"), training.stage.settings("sft", PostSettings), Dialogues, Sft)


if __name__ == "__main__":
    run_stage("sft", main)

"""Move the SFT model towards chosen answers and away from rejected ones: models/dpo."""

from pathlib import Path

from sproutlm.objectives.dpo import Dpo, Pairs
from sproutlm.objectives.dpo_settings import DpoSettings
from sproutlm.pipeline.post_training import post_train
from sproutlm.pipeline.stage import run_stage
from sproutlm.pipeline.training import Training, training_stage


@training_stage
def main(training: Training) -> None:
    post_train(training, Path("models/sft"), training.stage.settings("dpo", DpoSettings), Pairs, Dpo)


if __name__ == "__main__":
    run_stage("dpo", main)

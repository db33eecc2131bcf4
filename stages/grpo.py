"""Let the DPO model practise on prompts whose answers a verifier judges: models/grpo."""

from pathlib import Path

from sproutlm.objectives.grpo import Grpo
from sproutlm.objectives.grpo_settings import GrpoSettings
from sproutlm.objectives.prompts import Prompts
from sproutlm.pipeline.post_training import post_train
from sproutlm.pipeline.stage import run_stage
from sproutlm.pipeline.training import Training, training_stage


@training_stage
def main(training: Training) -> None:
    settings = training.stage.settings("grpo", GrpoSettings)
    post_train(training, Path("models/dpo"), settings, lambda tokenizer: Prompts(tokenizer, settings), Grpo)


if __name__ == "__main__":
    run_stage("grpo", main)

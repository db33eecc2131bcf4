"""Train the base model to predict the corpus: models/pretrain."""

from pathlib import Path

from sproutlm.data.tokenizer import Tokenizer
from sproutlm.data.tokens import open_token_files
from sproutlm.model.settings import ModelSettings
from sproutlm.model.start import starting_model
from sproutlm.objectives.pretrain import Pretrain
from sproutlm.objectives.pretrain_settings import PretrainSettings
from sproutlm.pipeline.stage import run_stage
from sproutlm.pipeline.training import Data, Training, training_stage


@training_stage
def main(training: Training) -> None:
    settings = training.stage.settings("pretrain", PretrainSettings)
    tokenizer = Tokenizer.load(Path("models/tokenizer"))
    tokens = open_token_files(Path("data/tokens"), tokenizer)
    saved = starting_model(training.stage.settings("model", ModelSettings), tokenizer, training.seed)
    model = training.place(saved.model, settings)
    objective = Pretrain(model, tokenizer, tokens, settings, training.world, training.seed)
    training.train(saved, objective, settings, Data("corpus", f"{tokens.source} ({len(tokens.train):,} tokens)"))


if __name__ == "__main__":
    run_stage("pretrain", main)

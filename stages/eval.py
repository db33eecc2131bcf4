"""Score the four models on held-out data: metrics/eval.json and metrics/report.html."""

from pathlib import Path

from sproutlm.data.tokens import open_token_files
from sproutlm.evaluate.report import print_summary, write_report, write_scores
from sproutlm.evaluate.settings import EvalSettings
from sproutlm.evaluate.suite import Suite
from sproutlm.model.folder import load_model
from sproutlm.model.hardware import choose_device
from sproutlm.objectives.dpo_settings import DpoSettings
from sproutlm.objectives.grpo_settings import GrpoSettings
from sproutlm.objectives.post_settings import PostSettings
from sproutlm.pipeline.stage import Stage, run_stage
from sproutlm.train.settings import RuntimeSettings


def main(stage: Stage) -> None:
    base = load_model(Path("models/pretrain"))
    text = open_token_files(Path("data/tokens"), base.tokenizer).val
    trained = (
        stage.settings("sft", PostSettings),
        stage.settings("dpo", DpoSettings),
        stage.settings("grpo", GrpoSettings),
    )
    settings, context = stage.settings("eval", EvalSettings), base.model.config.block_size
    suite = Suite(base.tokenizer, text, Path("data/corpus"), context, settings, trained, int(stage.param("seed")))
    device = choose_device(stage.settings("runtime", RuntimeSettings).device)
    results = suite.run_all([Path("models", name) for name in ("pretrain", "sft", "dpo", "grpo")], device)
    write_scores(results, Path("metrics/eval.json"))
    write_report(results, base, text[:64].tolist(), Path("metrics/curves"), Path("metrics/report.html"))
    print_summary(results)
    print("\nThe full report is metrics/report.html.")


if __name__ == "__main__":
    run_stage("eval", main)

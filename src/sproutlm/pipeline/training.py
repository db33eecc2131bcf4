"""Run a training stage: its processes, its checkpoints and its outputs."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

from sproutlm.data.order import mix
from sproutlm.errors import UserError
from sproutlm.model.card import StageRecord
from sproutlm.model.folder import SavedModel, save_model
from sproutlm.model.hardware import DTYPES, choose_precision
from sproutlm.model.transformer import Transformer
from sproutlm.pipeline import scratch
from sproutlm.pipeline.launch import launch, needs_launcher
from sproutlm.pipeline.results import peak_memory_mb, write_results
from sproutlm.pipeline.stage import Stage, project_root
from sproutlm.train.log import Log
from sproutlm.train.loop import Loop, Run
from sproutlm.train.objective import Loss, Objective
from sproutlm.train.settings import RuntimeSettings, TrainSettings
from sproutlm.train.world import World

MODELS = Path("models")


class Training:
    def __init__(self, stage: Stage, runtime: RuntimeSettings) -> None:
        self.stage, self._runtime = stage, runtime
        self.world = World.join(runtime.device)
        self.seed = int(mix(int(stage.param("seed")), zlib.crc32(stage.name.encode()))[0] >> 1)

    def place(self, model: Transformer, settings: TrainSettings) -> Transformer:
        model.dtype = DTYPES[choose_precision(settings.mixed_precision, self.world.device)]
        return model.to(self.world.device)

    def train(
        self,
        saved: SavedModel,
        objective: Objective,
        settings: TrainSettings,
        origin: Any,
        data: str,
        extras: Sequence[Loss] = (),
        counts: dict[str, int] | None = None,
    ) -> None:
        """Train `saved.model` and write the stage's outputs. `origin` and `data` go into its history."""
        stage, world, fingerprint = self.stage, self.world, self.stage.fingerprint()
        if len(set(world.gather(int(fingerprint[:12], 16)))) > 1:
            raise UserError(f"the machines' params, code or data for {stage.name} differ. Check out and pull the same.")
        passes = settings.max_iters / objective.steps_per_pass
        world.say(
            f"{stage.name}: {saved.model.parameter_count():,} parameters, {settings.max_iters:,} steps, "
            f"{passes:,.2f} passes over {data}"
        )
        folder = project_root() / self._runtime.checkpoint_dir.expanduser() / f"{stage.name}-{fingerprint}"
        with scratch.claim(folder) if world.writes else nullcontext():
            run = Run(stage.name, self.seed, world, self._runtime, folder, saved.tokenizer.hash)
            log, scores = Loop(saved.model, objective, settings, run, extras).train()
            described = {
                key: value.name if isinstance(value, Path) else value for key, value in settings.model_dump().items()
            }
            described["seed"] = stage.param("seed")
            saved.history.append(
                StageRecord(
                    stage=stage.name, origin=origin, data=data, settings=described, scores=scores, samples=log.samples
                )
            )
            costs = {
                "tokens_per_second": round(log.tokens_per_second),
                "peak_memory_mb": peak_memory_mb(world.device),
                "seconds": round(log.seconds, 1),
                "setup": ", then ".join(log.setups),
            }
            self._write(saved, scores | (counts or {}) | costs, log)

    def pass_through(self, saved: SavedModel, reason: str) -> None:
        self.world.say(f"{self.stage.name} passes the model through unchanged: {reason}.")
        self._write(saved, {"passed_through": reason}, Log())

    def _write(self, saved: SavedModel, metrics: dict[str, Any], log: Log) -> None:
        self.stage.check_unchanged()
        if self.world.writes:
            save_model(saved, MODELS / self.stage.name)
            write_results(self.stage.name, metrics, log)


def training_stage(main: Callable[[Training], None]) -> Callable[[Stage], None]:
    """Run `main` in each of `runtime.processes` processes."""

    @wraps(main)
    def run(stage: Stage) -> None:
        runtime = stage.settings("runtime", RuntimeSettings)
        if needs_launcher(runtime.processes):
            launch(stage.name, runtime.processes)
        else:
            training = Training(stage, runtime)
            main(training)
            training.world.leave()

    return run

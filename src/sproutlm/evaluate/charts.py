"""The report's curves, as SVG images."""

import base64
import io
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

# stage, title, the column of the training curve, the column of the held-out curve
CURVES = [
    ("pretrain", "Pretraining loss", "loss", "val_loss"),
    ("sft", "SFT loss on answers", "loss", "val_loss"),
    ("dpo", "DPO loss", "loss", "val_loss"),
    ("grpo", "GRPO reward", "reward", "val_reward"),
    ("dpo", "DPO reward margin", "margin", "margin"),
    ("dpo", "DPO loss on chosen answers", "chosen_loss", "chosen_loss"),
    ("grpo", "GRPO groups with no spread", "no_spread", None),
    ("grpo", "GRPO KL from its start", None, "kl"),
]
_STYLE = {
    "svg.hashsalt": "sproutlm",  # equal runs give equal bytes
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa39a",
    "axes.grid": True,
    "grid.color": "#eceee9",
}


def curve_charts(folder: Path) -> dict[str, str]:
    """A data URL by title, for each curve of the stages that trained."""
    charts = {}
    for stage, title, train_column, val_column in CURVES:
        train, val = (pd.read_csv(folder / f"{stage}{suffix}.csv").dropna() for suffix in ("", "_val"))
        if train.empty:
            continue
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = Figure(figsize=(3.2, 2.2))
            axes = figure.add_axes((0.16, 0.19, 0.79, 0.77), xlabel="step")
            if train_column:
                axes.plot(train["step"], train[train_column], color="#7fb685", linewidth=1.2, label="training")
            if val_column:
                axes.plot(
                    val["step"], val[val_column], "o-", color="#1f4e79", linewidth=1.2, markersize=3, label="held out"
                )
            axes.legend(frameon=False)
            figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
        charts[title] = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return charts

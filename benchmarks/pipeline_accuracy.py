"""Does fine-tuning through the DCT pipeline match the RGB pipeline? Same splits and settings.

python benchmarks/pipeline_accuracy.py PACS OUT
"""

import cyclopts
import numpy as np

import dctvision as dv
from dctvision.scores.comparison import summarize


def main(data: str, out: str, precision: str = "bf16"):
    summary = dv.compare(
        data,
        out,
        layout="context/class",
        model="vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        methods=["erm"],
        sweep="pipeline",
        values=["dct", "rgb"],
        seeds=3,
        bias="minimum",
        train_size=480,
        test_size=1800,
        val_share=0,
        epochs=4,
        schedule="plain",
        precision=precision,
    )
    dct, rgb = (100 * np.array(row["accuracy"]["values"]) for row in summary["results"])
    gap = summarize(dct - rgb)
    print(f"DCT {dct.round(2)}, RGB {rgb.round(2)}")
    print(f"DCT - RGB: {gap['mean']:+.2f} ± {gap['half_width']:.2f} points (95%)")


if __name__ == "__main__":
    cyclopts.run(main)

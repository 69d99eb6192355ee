"""The choice of method, and each method's own options."""

from typing import Annotated

from pydantic import Field

from dctvision.settings.base import Settings, Share, Weight

DEFAULT_METHOD = "logit-adjust"  # For data with contexts. docs/context-shift.md says why.


class MethodSettings(Settings):
    method: str | None = None
    """erm, balanced, logit-adjust, groupdro, dfr, coral, cnbb or crlr; add +average to average
    weights. By default logit-adjust if the data has contexts, and otherwise erm."""
    adjustment: Weight = 1.0
    """logit-adjust: the weight of context in the log prior. Over 1 can overcorrect."""
    groupdro_step: Weight = 0.01
    """groupdro: how fast weight moves to the worst groups."""
    dfr_share: Annotated[Share, Field(gt=0)] = 0.3
    """dfr: the share of each training group that is held out, to refit the head."""
    coral_weight: Weight = 10.0
    """coral: the weight of the gap between contexts' features."""
    target_images: str | None = None
    """coral: unlabelled images to align with, or `test`. Results are marked Targeted."""
    cnbb_alpha: Weight = 1e4
    """cnbb and crlr: larger keeps sample weights more even. It is rescaled from 50 features."""
    cnbb_lambda: Weight = 0.02
    """cnbb: the weight of the quantisation loss, taken as a mean."""

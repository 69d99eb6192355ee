"""Whether the context gives the class away."""

from scipy.stats import contingency

from dctvision.checks.findings import ALARM_LEVEL, Imbalance
from dctvision.data.dataset import Dataset

_ALARM_ASSOCIATION = 0.2


def measure_imbalance(data: Dataset) -> Imbalance:
    """How well context predicts class in the training data, by Cramér's V."""
    rows = data.rows_of("train")
    counts = (data.subset(rows) if len(rows) else data).counts()
    found = Imbalance(
        classes=data.classes, contexts=data.context_names, counts=counts.tolist(), alarm=False
    )
    table = counts[counts.any(1)][:, counts.any(0)]
    if min(table.shape) > 1:
        found["cramers_v"] = association = float(contingency.association(table))
        found["p_value"] = p_value = float(contingency.chi2_contingency(table).pvalue)
        found["alarm"] = association >= _ALARM_ASSOCIATION and p_value <= ALARM_LEVEL
    return found

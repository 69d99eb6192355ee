"""Drawing a report takes longer than a tiny run, so tests that never read one import this."""

import pytest

from dctvision.workflows import results


@pytest.fixture(autouse=True)
def blank_pages(monkeypatch):
    for name in ("write_scores_page", "write_comparison_page"):
        monkeypatch.setattr(results, name, lambda file, *_: file.touch())

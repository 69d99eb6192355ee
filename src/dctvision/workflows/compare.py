"""Comparing methods over paired seeds, and over the values of one setting."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dctvision.base.console import notice
from dctvision.base.errors import InputError, unknown
from dctvision.base.files import StrPath, read_json, refuse_existing, write_json
from dctvision.base.ranks import is_first_rank
from dctvision.data.dataset import Dataset
from dctvision.loading.batches import check_failures
from dctvision.models.registry import own_neck
from dctvision.report.pages import write_comparison_page
from dctvision.scores.accuracy import pool_groups, summarize
from dctvision.scores.non_iid import correlate
from dctvision.settings.comparison import CompareSettings
from dctvision.settings.splitting import SplitSettings
from dctvision.settings.training import CAN_CHANGE_ON_RESUME, TrainSettings
from dctvision.training.machine import Machine, on_first_rank
from dctvision.training.methods import find_method
from dctvision.training.run import (
    FORMAT,
    METRICS,
    REPORT,
    RESUME,
    SETTINGS,
    Run,
    check_format,
    writing_to,
)
from dctvision.workflows.common import Data, Result, has_inferred_contexts, open_data
from dctvision.workflows.completion import complete_run
from dctvision.workflows.split import Splitter
from dctvision.workflows.train import NECK, check_split, reopen, resolve

BASELINE = "erm"
_PLAN, _TRIALS = "comparison.json", "trials"
_MAY_GROW = {"methods", "seeds"}
_MEASURES = ("accuracy", "mean_group_accuracy", "worst_group_accuracy")


def compare(
    data: Data,
    out: StrPath,
    settings: StrPath | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Train each method on each seed's split, and write `metrics.json` and `report.html`.

    The same call again goes on where it stopped. Options are those of `CompareSettings`.

    Args:
        resume: Also go on when `methods` or `seeds` differ, and keep the trials that are done.
    """
    chosen, folder = CompareSettings.load(settings, **options), Path(out)
    with Machine(chosen.device).joined(), ExitStack() as held:
        study = _Study(open_data(data, chosen).require_labels(), chosen, folder)
        on_first_rank(lambda: held.enter_context(study.claim(resume, overwrite)))
        trials = [(v, m, s) for v in study.values for s in study.seeds for m in study.methods]
        results = {}
        for number, trial in enumerate(trials, 1):
            results[trial] = metrics = study.run(*trial)
            scores = metrics.get("test") or metrics["val"]
            notice(f"{number}/{len(trials)} {study.name(*trial)}: {scores['accuracy']:.1%}")
        summary = study.summarize(results)
        if is_first_rank():
            write_json(folder / METRICS, summary)
            write_comparison_page(folder / REPORT, summary)
    return summary


class _Study:
    def __init__(self, data: Dataset, chosen: CompareSettings, folder: Path) -> None:
        if chosen.method:
            raise InputError("compare takes --methods, not --method.")
        self._data, self._chosen, self._folder = data, chosen, folder
        self._key = (chosen.sweep or "").replace("-", "_")
        if self._key and self._key not in TrainSettings.model_fields.keys() - {"method", "seed"}:
            raise unknown("setting to sweep", chosen.sweep, TrainSettings.model_fields)
        if bool(self._key) != bool(chosen.values):
            raise InputError("--sweep and --values go together.")
        self.values = list(dict.fromkeys(chosen.values)) or [""]
        self.methods = list(dict.fromkeys([BASELINE, *chosen.methods]))
        self.seeds = range(chosen.seed, chosen.seed + chosen.seeds)
        self._splitter = Splitter(data, chosen.find_duplicates, chosen.threads)
        self._settings: dict[tuple[str, str], TrainSettings] = {}

    @contextmanager
    def claim(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Check every trial's settings and split, and only then take the folder."""
        file = self._folder / _PLAN
        plan = {"data": str(Path(self._data.name).resolve())}
        plan |= self._chosen.model_dump(exclude=CAN_CHANGE_ON_RESUME)
        saved = read_json(file) if file.exists() and not overwrite else None
        if saved is None:
            refuse_existing(self._folder, overwrite)
        else:
            check_format(file, saved["format"])
            for key, value in plan.items():
                if value != saved["plan"].get(key, value) and not (resume and key in _MAY_GROW):
                    advice = "--resume" if key in _MAY_GROW else "another --out, or --overwrite"
                    raise InputError(f"{self._folder} compares with another {key}. Pass {advice}.")
        shared = saved["shared"] if saved else self._shared_settings()
        for value, method in itertools.product(self.values, self.methods):
            settings = resolve(self._trial_settings(value, method).but(**shared), self._data)
            check_split(settings, self._splitter.if_needed(settings).data)
            self._settings[value, method] = settings
        check_failures(len(self._splitter.failures), len(self._data))
        with writing_to(self._folder):
            if overwrite and file.exists():
                shutil.rmtree(self._folder / _TRIALS, ignore_errors=True)
            write_json(file, {"format": FORMAT, "plan": plan, "shared": shared})
            yield

    def _trial_settings(self, value: str, method: str) -> TrainSettings:
        name, _, model = method.partition("@")
        settings = TrainSettings.part_of(self._chosen).but(
            method=name, model=model or self._chosen.model
        )
        if not name.startswith("coral"):
            settings = settings.but(target_images=None)
        if self._key:
            settings = settings.but(**{self._key: value})
        has_test = settings.bias or settings.hold_out or len(self._data.rows_of("test"))
        return settings if has_test or self._data.has_splits else settings.but(bias="minimum")

    def _shared_settings(self) -> Result:
        """One architecture for all methods, and one training size for all values."""
        chosen, shared = self._chosen, {}
        kinds = [find_method(method.partition("@")[0])[0] for method in self.methods]
        has_own = own_neck(chosen.model)
        needs_neck = chosen.freeze or any(kind.needs_neck(chosen) for kind in kinds)
        if chosen.neck is None and self._key != "neck" and needs_neck and not has_own:
            shared["neck"] = NECK
        is_free = chosen.train_size is None and self._key != "train_size"
        if chosen.same_train_size and is_free and self._key in SplitSettings.model_fields:
            pairs = itertools.product(self.values, self.seeds)
            splits = (
                self._splitter.if_needed(self._trial_settings(v, BASELINE).but(seed=s))
                for v, s in pairs
            )
            shared["train_size"] = min(len(each.data.rows_of("train")) for each in splits)
        return shared

    def name(self, value: str, method: str, seed: int) -> str:
        parts = [f"{self._key}={value}"] * bool(self._key) + [method, f"seed-{seed}"]
        return "/".join(quote(part, safe="=+@") for part in parts)

    def run(self, value: str, method: str, seed: int) -> Result:
        """A finished trial keeps its weights only if it changed more than the head."""
        folder = self._folder / _TRIALS / self.name(value, method, seed)
        if on_first_rank((folder / METRICS).exists):
            return read_json(folder / METRICS)

        def prepare() -> Run:
            settings = self._settings[value, method].but(seed=seed)
            if (folder / SETTINGS).exists():
                return reopen(folder, settings, None)
            made = self._splitter.if_needed(settings)
            return Run.create(folder, settings, made.data, **made.columns)

        run, failures = on_first_rank(lambda: (prepare(), self._splitter.failures))
        completed = complete_run(run, failures, quiet=True)
        if is_first_rank():
            if not run.settings.freeze:
                run.save_model(completed.model)
            write_json(folder / METRICS, completed.metrics)
            (folder / RESUME).unlink(missing_ok=True)
        return completed.metrics

    def summarize(self, results: dict[tuple[str, str, int], Result]) -> Result:
        first = next(iter(results.values()))
        split, rows = "test" if "test" in first else "val", []
        for value, method in itertools.product(self.values, self.methods):
            ours, base = (
                [results[value, m, seed] for seed in self.seeds] for m in (method, BASELINE)
            )
            row = {"value": value, "method": method, "setting": ours[0]["setting"]}
            row |= {"train_size": ours[0]["train"]["count"], "count": ours[0][split]["count"]}
            for key in (key for key in _MEASURES if key in first[split]):
                row[key] = summarize([each[split][key] for each in ours])
                gains = [a[split][key] - b[split][key] for a, b in zip(ours, base, strict=True)]
                row[f"{key}_gain"] = summarize(gains)
            shifts = [each["ni"] for each in ours if each.get("ni")]
            row |= {key: summarize([s[key] for s in shifts]) for key in ("ni", "floor") if shifts}
            rows.append(row | {"groups": pool_groups([each[split]["groups"] for each in ours])})
        baselines = [metrics for (_, method, _), metrics in results.items() if method == BASELINE]
        classes = [
            pair for each in baselines if each.get("ni") for pair in each["ni"]["classes"].items()
        ]
        points = [
            {"label": name, "ni": each["ni"], "error": each["error"]} for name, each in classes
        ]
        return {
            key: first[key] for key in ("format", "model", "pretrained", "frozen", "selection")
        } | {
            "data": self._data.name,
            "inferred_contexts": has_inferred_contexts(self._data),
            "split": split,
            "seeds": list(self.seeds),
            "sweep": self._key or None,
            "results": rows,
            "ni_points": points,
            "ni_against_error": correlate([p["ni"] for p in points], [p["error"] for p in points]),
        }

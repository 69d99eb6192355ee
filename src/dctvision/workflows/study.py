"""The part of `compare` that needs PyTorch: checking, running and summing up the trials."""

import itertools
from functools import partial
from pathlib import Path

from dctvision.base.console import notice
from dctvision.base.errors import InputError
from dctvision.base.files import read_json, write_json
from dctvision.base.ranks import is_first_rank
from dctvision.loading.batches import check_failures
from dctvision.models.classifier import Classifier
from dctvision.models.registry import own_neck
from dctvision.scores.comparison import BASELINE
from dctvision.settings.base import flag
from dctvision.settings.comparison import CompareSettings
from dctvision.settings.training import CAN_CHANGE_ON_RESUME, TrainSettings
from dctvision.training.machine import Machine, on_first_rank
from dctvision.training.methods import NECK, find_method
from dctvision.training.run import FORMAT, MANIFEST, METRICS, RESUME, Run, check_format
from dctvision.training.survey import Choice
from dctvision.workflows.common import Result
from dctvision.workflows.completion import complete_run, initial_model
from dctvision.workflows.contents import fingerprint
from dctvision.workflows.design import Design, Trial
from dctvision.workflows.output_kinds import COMPARISON
from dctvision.workflows.outputs import final_place
from dctvision.workflows.preparation import (
    fingerprint_of_targets,
    fit_to_split,
    framing_for,
    new_run,
    resolve,
)
from dctvision.workflows.results import summarize_trials, write_comparison, write_trial
from dctvision.workflows.resuming import PLACES, follow, on_this_machine
from dctvision.workflows.running import abandoned_if_diverging, metrics_of
from dctvision.workflows.split import Split, Splitter

_MAY_GROW = {"methods", "seeds"}
_ARCHITECTURE = {"model", "pretrained", "size", "neck", "embedding", "subblock", "patch"}
_START_AGAIN = "Pass another --out, or --overwrite."


def run_comparison(
    folder: Path, chosen: CompareSettings, design: Design | None, resume: bool
) -> Result:
    """Run every unfinished trial, and sum up. Every rank calls this.

    Only the first rank has the design. It hands the others one run at a time.
    """
    study: _Study

    def begin() -> list[tuple[Trial, str]]:
        nonlocal study
        assert design
        study = _Study(folder, design, resume)
        return [(trial, design.name(trial)) for trial in design.trials()]

    def prepare(trial: Trial) -> tuple[Run, dict[str, str]] | None:
        return study.prepare(trial)

    with Machine(chosen.device).joined(), abandoned_if_diverging(folder):
        trials = on_first_rank(begin)
        for number, (trial, name) in enumerate(trials, 1):
            if unfinished := on_first_rank(partial(prepare, trial)):
                _finish(*unfinished)
            if is_first_rank():
                notice(f"{number}/{len(trials)} {name}: {study.accuracy(trial):.1%}")
        return on_first_rank(lambda: study.summarize())


def _finish(run: Run, failures: dict[str, str]) -> None:
    """Train and score a trial. Its weights are saved unless the encoder was frozen."""
    completed = complete_run(run, failures, quiet=True)
    if is_first_rank():
        if not run.settings.freeze:
            run.save_model(completed.model)
        write_trial(run.folder, metrics_of(run, completed), completed.outputs)
        (run.folder / RESUME).unlink(missing_ok=True)


class _Study:
    """A comparison's folder. Making one checks that the trials can run and belong there."""

    def __init__(self, folder: Path, design: Design, resume: bool) -> None:
        self._folder, self._design, chosen = folder, design, design.chosen
        sources = design.sources.values()
        self._splitters = {data: Splitter(data, True, chosen.threads) for data in set(sources)}
        self._models: dict[str, Classifier] = {}
        self._framings: dict[tuple[str, int, str], Choice] = {}
        plan = chosen.model_dump(mode="json", exclude=CAN_CHANGE_ON_RESUME | PLACES)
        plan["methods"] = design.methods
        saved = self._saved(plan, resume)
        self._shared = self._shared_settings(saved["shared"] if saved else None)
        contents = sorted({part for trial in self._kinds() for part in self._check(trial)})
        if saved and not set(saved["contents"]) <= set(contents):
            raise self._differs(
                f"other data: images, labels or splits have changed. {_START_AGAIN}"
            )
        record = {"format": FORMAT, "plan": plan, "shared": self._shared, "contents": contents}
        write_json(folder / COMPARISON.sign, record)

    def prepare(self, trial: Trial) -> tuple[Run, dict[str, str]] | None:
        """The trial's run and the files that are known to fail, or None if it is finished."""
        folder, asked = self._place(trial), self._design.settings(trial)
        if (folder / METRICS).exists():
            return None
        source = self._design.sources[trial.value]
        if (folder / MANIFEST).exists():
            run = on_this_machine(follow(Run.open(folder), source), asked)
        else:
            settings, model, made = self._draft(trial)
            settings = settings.but(**self._framing(trial, settings, made).settings)
            run = new_run(folder, fit_to_split(settings, model, made.data), model, source, made)
        return run, self._splitters[source].failures

    def accuracy(self, trial: Trial) -> float:
        metrics = read_json(self._place(trial) / METRICS)
        return float((metrics.get("test") or metrics["val"])["accuracy"])

    def summarize(self) -> Result:
        design = self._design
        places = {(t.value, t.method, t.seed): self._place(t) for t in design.trials()}
        summary = summarize_trials(places, design.sources[design.values[0]], design.key or None)
        write_comparison(self._folder, summary)
        return dict(summary)

    def _place(self, trial: Trial) -> Path:
        return self._folder / "trials" / self._design.name(trial)

    def _kinds(self) -> list[Trial]:
        """One trial for each method and swept value: that of the first seed."""
        return [trial for trial in self._design.trials() if trial.seed == self._design.seeds[0]]

    def _draft(self, trial: Trial) -> tuple[TrainSettings, Classifier, Split]:
        """A trial's settings and split, and a model that serves only to show its shape."""
        source = self._design.sources[trial.value]
        settings = resolve(
            self._design.settings(trial).but(**self._shared), source, self._design.flags
        )
        shape = repr((settings.model_dump(include=_ARCHITECTURE), len(source.classes)))
        if shape not in self._models:
            self._models[shape] = initial_model(settings, source.classes, bool(settings.pretrained))
        return settings, self._models[shape], self._splitters[source](settings)

    def _check(self, trial: Trial) -> list[str]:
        """Refuse a trial that cannot run, and return the fingerprints of what it reads."""
        source, (settings, model, made) = self._design.sources[trial.value], self._draft(trial)
        check_failures(len(self._splitters[source].failures), len(source))
        if not (len(made.data.rows_of("test")) or len(made.data.rows_of("val"))):
            raise InputError(
                "A comparison needs images to score, and these settings hold none out."
            )
        fit_to_split(settings, model, made.data)
        own = fingerprint(source, made.summary["kept_together"]) if trial.method == BASELINE else ""
        return list(filter(None, [own, fingerprint_of_targets(settings)]))

    def _framing(self, trial: Trial, settings: TrainSettings, made: Split) -> Choice:
        """Choose the framing once for each split and model, and announce each new choice."""
        key = (trial.value, trial.seed, settings.model)
        if key not in self._framings:
            failures = self._splitters[self._design.sources[trial.value]].failures
            choice = framing_for(self._design.settings(trial), settings, made.data, failures)
            if all(choice.settings != each.settings for each in self._framings.values()):
                notice(" ".join(choice.sentences))
            self._framings[key] = choice
        return self._framings[key]

    def _saved(self, plan: Result, resume: bool) -> Result | None:
        """What the folder records of an earlier start, if any. Another plan is refused."""
        file = self._folder / COMPARISON.sign
        if not file.exists():
            return None
        saved: Result = read_json(file)
        check_format(file, saved["format"])
        if "contents" not in saved:
            raise InputError(
                f"{self._folder} was begun by dctvision 0.1.0, which split and trained otherwise,"
                f" so its trials cannot be paired with new ones. {_START_AGAIN}"
            )
        for key, value in plan.items():
            if value != saved["plan"].get(key, value) and not (resume and key in _MAY_GROW):
                advice = "Pass --resume." if key in _MAY_GROW else _START_AGAIN
                raise self._differs(
                    f"another {key}: {flag(key)} was {saved['plan'][key]}. {advice}"
                )
        return saved

    def _differs(self, how: str) -> InputError:
        return InputError(f"{final_place(self._folder)} compares with {how}")

    def _shared_settings(self, saved: Result | None) -> Result:
        """Settings that keep the trials comparable: one neck, and one training size."""
        design, chosen, shared = self._design, self._design.chosen, dict(saved or {})
        is_free = chosen.neck is None and design.key != "neck" and not own_neck(chosen.model)
        needy = next((trial for trial in self._kinds() if self._needs_neck(trial)), None)
        if is_free and needy and "neck" not in shared:
            if saved is not None:
                raise InputError(
                    f"{needy.method} needs a tanh layer, and the trials in"
                    f" {final_place(self._folder)} have none, so the methods would differ in more"
                    f" than their loss. {_START_AGAIN}"
                )
            shared["neck"] = NECK
        if design.fixes_train_size and saved is None:
            trials = (
                Trial(v, BASELINE, s) for v, s in itertools.product(design.values, design.seeds)
            )
            shared["train_size"] = min(map(self._most_train_size, trials))
        return shared

    def _needs_neck(self, trial: Trial) -> bool:
        settings = self._design.settings(trial)
        needs = find_method(settings.method).needs_neck(settings)
        return needs and not own_neck(settings.model)

    def _most_train_size(self, trial: Trial) -> int:
        splitter = self._splitters[self._design.sources[trial.value]]
        return splitter.most_train_size(self._design.settings(trial))

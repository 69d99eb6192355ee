"""What the loop promises: its schedule, its micro-batches, the weights it keeps, and its errors."""

import json
import os
import signal
from collections import Counter

import numpy as np
import pytest
import timm
import torch
from helpers import QUICK, TINY, make_tree, save
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy.stats import binomtest
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import dctvision as dv
from dctvision.loading.batches import BaseLoader
from dctvision.models.sizes import sides_of
from dctvision.settings.training import TrainSettings
from dctvision.training import pace, validation
from dctvision.training.acceleration import compiling, plain_attention
from dctvision.training.defaults import settle
from dctvision.training.machine import Machine
from dctvision.training.methods import METHODS
from dctvision.training.optimizers import make_optimizer
from dctvision.training.run import build_model, load_tensors, save_tensors
from dctvision.training.schedule import Schedule, with_length
from dctvision.training.selection import is_better_beyond_chance
from dctvision.training.stages import Stage, glance_size, stages_of
from dctvision.training.step import Stepper, TrainingBatch


def settled(pretrained=True, images=1000, **options):
    """Settings as a run would have them, and its model, with no download."""
    settings = TrainSettings(**{"model": "test_vit", "device": "cpu", "neck": 0} | options)
    settings = settings.with_defaults(pretrained)
    model = build_model(settings, list("abc"), pretrained=False)
    return settle(settings, model, images), model


def watch_steps(monkeypatch, look):
    step, seen = Stepper.step, []

    def watched(self, batch, *rest):
        seen.append(look(self, batch))
        return step(self, batch, *rest)

    monkeypatch.setattr(Stepper, "step", watched)
    return seen


def test_the_rate_by_hand():
    options = {"batch_size": 24, "epochs": 3, "warmup": 2}
    plain = Schedule.of(TrainSettings(**options), 100, 2)
    assert (plain.steps_per_epoch, plain.steps) == (4, 12)
    assert [plain.rate(step) for step in (0, 1, 2, 4)] == pytest.approx([0.5, 1, 1, 0.9045085])
    progressive = Schedule.of(TrainSettings(**options, schedule="progressive"), 100, 2)
    assert [progressive.rate(step) for step in (0, 2, 4, 11)] == pytest.approx([0.5, 1, 0.8, 0.1])


@given(st.integers(1, 3000), st.integers(1, 9), st.integers(1, 64))
def test_stages_cover_every_step_once_and_end_whole(images, epochs, batch_size):
    stages = (Stage(0.45, cost=0.3), Stage(0.85, cost=0.5), Stage())
    schedule = Schedule.of(TrainSettings(epochs=epochs, batch_size=batch_size), images, 1, stages)
    ends = [0, *map(schedule.end_of, range(epochs))]
    spans = [s for e in range(epochs) for s in schedule.spans(ends[e], ends[e + 1])]
    assert [step for _, steps in spans for step in steps] == list(range(schedule.steps))
    assert spans[-1][0] is stages[-1]


def test_more_images_get_fewer_epochs_and_larger_batches():
    lengths = [with_length(TrainSettings(), 10**power, 1, 9) for power in range(2, 8)]
    epochs, batches = [s.epochs for s in lengths], [s.batch_size for s in lengths]
    assert epochs == sorted(epochs, reverse=True) and batches == sorted(batches)
    assert epochs[4] <= epochs[1] / 2 and batches[4] > batches[1]
    assert with_length(TrainSettings(epochs=50, batch_size=8), 10**6, 1, 9).chosen() == {
        "epochs": 50,
        "batch_size": 8,
    }


@given(st.integers(1, 128), st.integers(2, 7))
def test_the_default_batch_suits_any_number_of_ranks(ranks, power):
    each, rest = divmod(with_length(TrainSettings(), 10**power, ranks, 9).batch_size, ranks)
    assert 4 <= each <= 64 and not rest


def test_the_plain_schedule_has_the_old_defaults():
    settings, model = settled(schedule="plain", size=224)
    old = {"epochs": 10, "batch_size": 32, "lr": 1e-4, "head_lr": 1e-3, "layer_decay": None}
    assert settings.model_dump(include=set(old)) == old
    assert stages_of(settings, model) == (Stage(),)


@pytest.mark.parametrize(
    ("name", "shown", "epochs"),
    [("test_vit", [(224, 0.5), (224, 1)], 6), ("test_resnet", [(128, 1), (176, 1), (224, 1)], 9)],
)
def test_fine_tuning_ends_on_whole_pictures(name, shown, epochs):
    settings, model = settled(model=name, size=224)
    assert [(stage.size, stage.patches) for stage in stages_of(settings, model)] == shown
    assert (settings.epochs, glance_size(settings, model)) == (epochs, 128)
    settings, model = settled(model=name, size=96)
    assert (stages_of(settings, model), settings.epochs) == ((Stage(),), 9)


@pytest.mark.parametrize(("size", "tokens"), [((160, 160), [51, 101]), ((128, 192), [75, 97])])
def test_a_run_works_on_fewer_patches_and_then_on_all(tree, tmp_path, monkeypatch, size, tokens):
    shape = {"img_size": size, "depth": 2}
    published = timm.create_model("test_vit", **shape)
    timm.models.save_for_hf(published, tmp_path / "published", model_args=shape)
    seen, forward = [], timm.layers.Attention.forward

    def counted(self, tokens, **options):
        seen.extend([tokens.shape[1]] * self.training)
        return forward(self, tokens, **options)

    monkeypatch.setattr(timm.layers.Attention, "forward", counted)
    options = {"model": str(tmp_path / "published"), "layout": "class/context", "method": "erm"}
    dv.train(tree, tmp_path / "run", **options, device="cpu", batch_size=2, max_steps=10)
    assert seen[::2] == [tokens[0]] * 8 + [tokens[1]] * 2
    with pytest.raises(dv.InputError, match="export it first"):
        dv.train(tree, tmp_path / "again", **options | {"model": str(tmp_path / "run")})


def test_a_stage_costs_about_what_it_computes(data):
    settings, model = settled(model="vit_tiny_patch16_224", precision="fp32")
    stepper, work = Stepper(model, METHODS["erm"](settings, data), settings, Machine("cpu")), []
    stages, label = stages_of(settings, model), torch.tensor([0])
    for stage in stages:
        stepper.enter(stage)
        with FlopCounterMode(display=False) as counter:
            stepper.step(TrainingBatch(torch.rand(1, 3, 224, 224), label, label), 1)
        work.append(counter.get_total_flops())
    assert stages[0].cost == pytest.approx(work[0] / work[1], rel=0.1)


@pytest.mark.parametrize(("size", "rate"), [(0.06, 2e-4), (0.015, 2e-5)])
def test_small_weights_get_a_lower_rate_and_the_head_does_not(size, rate):
    settings = TrainSettings(model="test_vit", device="cpu").with_defaults(True)
    model = build_model(settings, list("abc"), pretrained=False)
    for parameter in model.parameters():
        torch.nn.init.constant_(parameter, size)
    chosen, given = (settle(settings.but(lr=lr), model, 1000) for lr in (None, 1))
    assert (chosen.lr, chosen.head_lr, given.lr, given.head_lr) == (rate, 1e-3, 1, 5)


def test_a_new_transformer_has_no_attention_to_pick_patches_by():
    stages = stages_of(*settled(pretrained=False, size=224))
    assert [(s.size, s.patches) for s in stages] == [(96, 1), (160, 1), (192, 1), (224, 1)]


def test_a_transformer_of_one_size_drops_patches_instead():
    settings, model = settled(size=224)
    model.encoder.size_step_px, model.encoder.picks_patches = 0, False
    stages = stages_of(settings, model)
    assert [(stage.size, stage.patches) for stage in stages] == [(224, 0.33), (224, 0.62), (224, 1)]


def test_pictures_grow_within_a_run_and_it_resumes_exactly(tree, tmp_path, monkeypatch):
    options = QUICK | {"model": "test_resnet", "size": 96, "epochs": 2, "batch_size": 8}
    sizes = watch_steps(monkeypatch, lambda _, batch: sides_of(batch.images)[0])
    steps = dv.train(tree, tmp_path / "whole", **options)["history"][-1]["step"]
    assert sizes == sorted(sizes) and list(Counter(sizes)) == [48, 64, 80, 96]
    assert sizes.count(48) == int(0.46 * steps)
    watch_steps(monkeypatch, lambda *_: len(sizes) == steps + 9 and os.kill(os.getpid(), 2))
    with pytest.raises(KeyboardInterrupt):
        dv.train(tree, tmp_path / "broken", **options)
    dv.train(None, tmp_path / "broken", resume=True)
    whole, broken = (load_file(tmp_path / f"{n}/weights.safetensors") for n in ("whole", "broken"))
    torch.testing.assert_close(whole, broken, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"model": "test_vit"}, torch.int16),
        ({"model": "test_resnet", "mixup": 1}, torch.uint8),
        ({"model": "test_resnet", "input_form": "tiles"}, torch.int16),
        ({"model": "test_resnet", "block_crop": True}, torch.int16),
    ],
    ids=str,
)
def test_a_model_is_trained_and_used_on_the_form_that_suits_it(
    tree, tmp_path, monkeypatch, options, dtype
):
    deliver, seen = BaseLoader._deliver, set()
    dv.train(tree, tmp_path / "first", **QUICK | options, max_steps=1)
    monkeypatch.setattr(
        BaseLoader, "_deliver", lambda self, b: seen.add(b.images.dtype) or deliver(self, b)
    )
    dv.predict(tmp_path / "first", [tree / "cat/day/0.jpg"])
    trained = watch_steps(monkeypatch, lambda _, batch: batch.images.dtype)
    assert seen == {dtype}
    dv.train(tree, tmp_path / "second", **QUICK | options, max_steps=1)
    assert trained == [dtype]


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_uses_bf16_only_where_it_pays(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    large, small = (settled(model=name)[0].precision for name in ("resnet10t", "test_resnet"))
    assert (Machine("cpu", large).dtype, Machine("cpu", small).dtype) == (dtype, torch.float32)


@pytest.mark.parametrize(("picks", "stage_number", "fixed"), [(True, 0, 2), (False, -1, 4)])
def test_fixed_layers_stay_as_they_are(data, picks, stage_number, fixed):
    settings, model = settled(size=128)
    model.encoder.picks_patches = picks
    stepper = Stepper(model, METHODS["erm"](settings, data), settings, Machine("cpu"))
    labels, moved = torch.tensor([0, 1]), []
    for stage in stages_of(settings, model):
        before = [layer[-1].clone() for layer in model.stages()]
        stepper.enter(stage)
        stepper.step(TrainingBatch(torch.rand(2, 3, stage.size, stage.size), labels, labels), 1)
        after = [layer[-1] for layer in model.stages()]
        moved.append([not torch.equal(*pair) for pair in zip(before, after, strict=True)])
    assert moved.pop(stage_number) == [False] * fixed + [True] * (7 - fixed)
    assert moved and all(map(all, moved))


def test_learning_rates_fall_towards_the_input():
    settings, model = settled(lr=1, head_lr=7, layer_decay=0.5)
    groups = make_optimizer(model, settings).param_groups
    rates = {id(p): group["peak_lr"] for group in groups for p in group["params"]}
    backbone = model.encoder.backbone
    layers = [model.head, backbone.blocks[-1].attn.qkv, backbone.blocks[0].mlp.fc1]
    head, last, first = (rates[id(layer.weight)] for layer in layers)
    assert (head, first / last) == (7, 0.5 ** (len(backbone.blocks) - 1))
    assert rates[id(backbone.patch_embed.proj.weight)] == first / 2 and last in (0.5, 1)


@given(st.integers(1, 200), st.integers(1, 70))
def test_micro_batches_are_few_even_and_within_their_limit(images, most):
    rows = torch.arange(images)
    parts = TrainingBatch(rows, rows, rows).split(most)
    sizes = [len(part.images) for part in parts]
    assert max(sizes) <= most and max(sizes) - min(sizes) <= 1 and (len(sizes) - 1) * most < images
    assert torch.equal(torch.cat([part.labels for part in parts]), rows)


@pytest.mark.parametrize(
    "variant",
    [
        {"method": "erm", "mixup": 1},
        {"method": "groupdro", "groupdro_step": 1},
        {"method": "cnbb"},
        {"method": "coral"},
        {"method": "coral", "target_images": "test"},
    ],
    ids=lambda variant: "-".join(map(str, variant.values())),
)
def test_micro_batches_change_no_result(tree, tmp_path, variant):
    options = QUICK | variant | {"optimizer": "sgd", "lr": 0.05, "epochs": 2, "val_share": 0}
    for name, most in (("one", None), ("uneven", 7)):
        dv.train(tree, tmp_path / name, **options, micro_batch=most)
    one, uneven = (load_file(tmp_path / f"{n}/weights.safetensors") for n in ("one", "uneven"))
    torch.testing.assert_close(one, uneven, atol=2e-5, rtol=0)


def test_batch_norm_and_lone_images(tree, data, tmp_path):
    options = QUICK | {"model": "test_resnet", "epochs": 1}
    for option in ("micro_batch", "batch_size"):
        with pytest.raises(dv.InputError, match=f"batch norm.*--{option.replace('_', '-')}"):
            dv.train(tree, tmp_path / option, **options | {option: 1})
    odd = dv.train(tree, tmp_path / "odd", **options | {"batch_size": 5, "micro_batch": 2})
    assert odd["history"][0]["loss"] < 3
    settings, model = settled(model="test_resnet", size=32, batch_size=1)
    before, one = model.encoder.backbone.bn1.running_mean.clone(), torch.zeros(1, dtype=torch.long)
    stepper = Stepper(model, METHODS["erm"](settings, data), settings, Machine("cpu"))
    assert stepper.step(TrainingBatch(torch.rand(1, 3, 32, 32), one, one), 1)["loss"] < 3
    assert torch.equal(model.encoder.backbone.bn1.running_mean, before)


@pytest.mark.parametrize(("wins", "losses"), [(1, 0), (4, 0), (6, 0), (8, 0), (12, 3), (30, 10)])
@pytest.mark.parametrize("looks", [1, 9])
def test_with_one_group_the_rule_is_mcnemars_test(wins, losses, looks):
    earlier = np.repeat([1, 0, 1, -1], [wins, losses, 60, 3])
    last = np.repeat([0, 1, 1, 0], [wins, losses, 60, 3])
    expected = binomtest(wins, wins + losses, alternative="greater").pvalue <= 0.05 / looks
    assert is_better_beyond_chance(earlier, last, np.zeros(len(last), int), looks) == expected


def test_noise_seldom_displaces_the_last_epoch():
    rng, groups, displaced = np.random.default_rng(0), np.repeat(range(4), [60, 30, 8, 2]), 0
    for _ in range(200):
        hits = (rng.random((6, 100)) < 0.8).astype(int)
        best = np.argmax((hits[:-1] / np.bincount(groups)[groups]).sum(1))
        displaced += is_better_beyond_chance(hits[best], hits[-1], groups, 5)
    assert displaced <= 10


@pytest.mark.parametrize(("wrong", "kept"), [((5, 0, 1), 3), ((5, 0, 15), 2)])
def test_an_earlier_epoch_is_kept_only_beyond_chance(tree, tmp_path, monkeypatch, wrong, kept):
    infer, weights = validation.infer, []

    def scripted(model, loader, *rest, **options):
        outputs, labels = infer(model, loader, *rest, **options), loader.dataset.labels
        outputs.predicted[:] = (labels + (np.arange(len(labels)) < wrong[len(weights)])) % 3
        weights.append(model.encoder.backbone.cls_token.clone())
        return outputs

    monkeypatch.setattr(validation, "infer", scripted)
    metrics = dv.train(tree, tmp_path, **QUICK, val_share=0.3)
    assert metrics["selection"]["epoch"] == kept
    assert torch.equal(dv.load_model(tmp_path).encoder.backbone.cls_token, weights[kept - 1])


def test_a_checkpoint_of_the_first_release_resumes(tree, tmp_path, monkeypatch):
    """It has no record of which images were right, and its settings lack the newer ones."""
    options = QUICK | {"schedule": "plain", "input_form": "tiles", "method": "erm", "lr": 1e-6}
    whole = dv.train(tree, tmp_path / "whole", **options)
    steps = watch_steps(monkeypatch, lambda *_: len(steps) == 5 and signal.raise_signal(2))
    with pytest.raises(KeyboardInterrupt):
        dv.train(tree, tmp_path / "old", **options)
    state, file = tmp_path / "old/resume.safetensors", tmp_path / "old/settings.json"
    (tensors, notes), saved = load_tensors(state), json.loads(file.read_text())
    del notes["first_loss"]
    notes["history"][0]["val_mean_group_accuracy"] = 2  # So that it stays the best.
    save_tensors(state, {k: v for k, v in tensors.items() if not k.startswith("hits/")}, notes)
    for name in ("schedule", "layer_decay", "input_form"):
        del saved["settings"][name]
    file.write_text(json.dumps(saved))
    resumed = dv.train(None, tmp_path / "old", resume=True)
    assert [r["loss"] for r in resumed["history"]] == [r["loss"] for r in whole["history"]]
    assert resumed["selection"]["epoch"] == 3


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 1e3},
        {"lr": 1e3, "val_share": 0},
        {"lr": 1e30, "max_steps": 1, "val_share": 0},
        {"lr": 1e3, "model": "test_resnet", "weight_decay": 0},
    ],
    ids=str,
)
def test_diverged_training_is_an_error(tree, tmp_path, options):
    with pytest.raises(dv.InputError, match="--lr"):
        dv.train(tree, tmp_path, **TINY | {"layout": "class/context", "epochs": 2} | options)
    assert not (tmp_path / "weights.safetensors").exists()


@pytest.mark.parametrize("freeze", [False, True])
def test_unreadable_validation_files_count_towards_the_limit(tmp_path, freeze):
    for split in ("train", "val"):
        make_tree(tmp_path / "data" / split, 5, contexts=[""])
    for split, count in (("train", 3), ("val", 4)):
        for number in range(count):
            save(tmp_path / f"data/{split}/cat/bad{number}.jpg", f"{split}{number}".encode())
    options = TINY | {"freeze": True} if freeze else TINY | {"epochs": 1}
    with pytest.raises(dv.InputError, match="7 of 37 images cannot be read"):
        dv.train(tmp_path / "data", tmp_path / "run", **options, find_duplicates=False)


def test_plain_attention_gives_the_same_outputs_and_is_undone():
    model, images = dv.create_model("test_vit", size=64).eval(), torch.rand(2, 3, 64, 64)
    attention, fused = model.encoder.backbone.blocks[0].attn, model(images)
    with plain_attention(model, Machine("cpu", "bf16")):
        torch.testing.assert_close(model(images), fused)
        assert not attention.fused_attn
    assert attention.fused_attn and not attention._forward_pre_hooks


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
def test_each_stage_is_one_graph_however_often_it_runs(data, monkeypatch, name):
    graphs, compile = [], torch.compile
    counting = {"backend": lambda graph, _: graphs.append(graph) or graph, "fullgraph": True}
    monkeypatch.setattr(torch, "compile", lambda f, **options: compile(f, **options | counting))
    torch.compiler.reset()
    settings, model = settled(model=name, size=224, compile=True)
    machine = Machine("cpu", "bf16")
    stepper = Stepper(model, METHODS["erm"](settings, data), settings, machine)
    stages, labels = stages_of(settings, model), torch.tensor([0, 1])
    for stage in stages:
        for _ in range(2):
            stepper.enter(stage)
            tiles = torch.zeros(2, stage.size // 16, stage.size // 16, 6, 8, 8, dtype=torch.int16)
            with plain_attention(model, machine):
                stepper.step(TrainingBatch(tiles, labels, labels), 1)
    assert len(graphs) == len(stages) > 1


class NoReadingBack(TorchDispatchMode):
    """Refuses the operations for which a host would have to wait on a GPU."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        waits = {torch.Tag.data_dependent_output} & set(operation.tags)
        assert not waits and operation is not torch.ops.aten.nonzero.default, operation
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("method", ["erm", "logit-adjust", "groupdro", "cnbb", "coral"])
def test_a_step_reads_no_value_back(data, method):
    settings, model = settled(size=32, method=method, micro_batch=2)
    stepper = Stepper(model, METHODS[method](settings, data), settings, Machine("cpu"))
    numbers = torch.tensor([0, 1, 1, 0])
    with NoReadingBack():
        loss = stepper.step(TrainingBatch(torch.rand(4, 3, 32, 32), numbers, numbers, numbers), 1)
        with pytest.raises(AssertionError):
            float(loss["loss"])


def test_only_long_runs_on_a_gpu_compile_unasked():
    gpu = Machine("cpu")
    gpu.device = torch.device("cuda")

    def choice(machine, images, **options):
        settings = TrainSettings(epochs=3, batch_size=32, **options)
        return compiling(settings, machine, Schedule.of(settings, images, 1))

    assert [choice(gpu, 10**3), choice(gpu, 10**6)] == ["no", "if possible"]
    assert [choice(Machine("cpu"), 10**6), choice(gpu, 10**6, compile=False)] == ["no", "no"]


def test_the_forecast_allows_for_dearer_stages(monkeypatch, capsys):
    stages = (Stage(0.5, cost=0.25), Stage())
    schedule = Schedule.of(TrainSettings(epochs=1, batch_size=1), 7200, 1, stages)
    forecast = pace.Forecast(schedule, 0, could_freeze=True)
    for step in range(1, 20):  # A second each, so an hour at a quarter of the cost, and then four.
        monkeypatch.setattr(pace.time, "perf_counter", lambda step=step: float(step))
        forecast.reach(step)
    said = capsys.readouterr().err
    assert said.count("about 5 hours") == 1 and "--freeze" in said


def test_help_groups_the_options(capsys):
    from dctvision.cli.main import main

    main(["train", "--help"])
    text = capsys.readouterr().out
    landmarks = (" Model ", "--freeze ", " Training ", "--epochs", " Machine ", "--device")
    places = [text.rindex(f"─{word}" if word[0] == " " else f"│ {word}") for word in landmarks]
    assert places == sorted(places)

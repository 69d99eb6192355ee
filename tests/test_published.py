"""Models that others trained: timm's heads and sources, `convert`, and the released checkpoints."""

import copy
import json
import os
import pickle
import re
import shutil
import zlib

import numpy as np
import pytest
import timm
import torch
from helpers import real_data
from test_models import normalized, tiles
from test_savings import DINO, SHALLOW, SWIN

import dctvision as dv
from dctvision.dct.tiles import from_planes
from dctvision.models.class_names import match_classes
from dctvision.models.export import export_timm
from dctvision.models.opening import open_model


def publish(folder, name, labels=None, **arguments):
    """Save a timm model as the hub holds them. No norm is left at its harmless initial state."""
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=5, **arguments).eval()
    for key, value in model.state_dict().items():
        if value.is_floating_point() and ("head" in key or "classif" in key):
            value.add_(0.2 * torch.rand_like(value))
    config = {"label_names": labels} if labels else {}
    timm.models._hub.save_for_hf(model, folder, config, arguments, safe_serialization=True)
    return model


@pytest.mark.parametrize(
    ("name", "arguments", "width"),
    [
        ("efficientvit_m0", {}, 192),
        ("shvit_s1", {}, 320),
        ("volo_d1_224", {"img_size": 64}, 5),
        ("levit_128s", {}, 5),
        ("deit_tiny_distilled_patch16_224", SHALLOW, 5),
        ("dla46_c", {}, 5),
        ("test_efficientnet", {}, 256),
    ],
)
@torch.no_grad()
def test_published_heads_give_timms_logits(name, arguments, width, tmp_path):
    theirs = publish(tmp_path, name, **arguments)
    ours = dv.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()
    pixels = torch.rand(1, 3, ours.pixel_size, ours.pixel_size)
    features = ours.features(pixels)
    torch.testing.assert_close(ours.head(features), theirs(normalized(pixels, theirs)))
    assert features.shape[1] == ours.width == width


@torch.no_grad()
def test_a_folders_model_takes_a_size_and_outlives_the_folder(tmp_path, monkeypatch):
    publish(tmp_path / "source", "vit_tiny_patch16_224", img_size=64, **SHALLOW)
    monkeypatch.chdir(tmp_path)
    model = dv.create_model("local-dir:source", True, 2, size=(32, 48)).eval()
    shutil.rmtree("source")
    batch = tiles(48)[:, :2]
    again = dv.create_model(**json.loads(json.dumps(model.blueprint)), num_classes=2).eval()
    again.load_state_dict(model.state_dict())
    assert again.size == (32, 48) and torch.equal(again(batch), model(batch))
    again.classes = ["a", "b"]
    for folder in ("first", "second"):
        export_timm(again, dv.Crop(center=0.5, stretch=True), True, tmp_path / folder)
        again = open_model(folder)
        torch.testing.assert_close(again(batch), model(batch), atol=1e-4, rtol=0)
    assert again.classes == ["a", "b"] and again.size == (32, 48)
    assert again.framing.items() >= {"center_crop": 0.5, "fit": "stretch"}.items()
    modes = {os.stat(f"first/{name}").st_mode for name in ("model.safetensors", "config.json")}
    assert len(modes) == 1


@pytest.mark.parametrize(("trim_edges", "sees_edge"), [(False, True), (True, False)])
@torch.no_grad()
def test_a_size_between_patches_loses_no_edge(trim_edges, sees_edge):
    model = dv.create_model(DINO, size=64, trim_edges=trim_edges, init_values=1, **SHALLOW).eval()
    pixels = torch.rand(1, 3, 64, 64)
    marked = pixels.clone()
    marked[..., 58:] = 1
    assert torch.equal(model(pixels), model(marked)) != sees_edge
    assert (model.size, model.pixel_size) == (64, 56 if sees_edge else 64)


def test_a_data_sets_classes_are_matched_by_any_of_their_names(tmp_path):
    publish(tmp_path, "test_resnet", ["Cat", "cat", "sea lion", "x", "y"])
    assert match_classes(open_model(tmp_path), ["cat", "Sea_Lion", "dog"]) == [1, 2, None]
    with pytest.raises(dv.InputError, match="Cat or cat"):
        match_classes(open_model(tmp_path), ["CAT"])
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), tmp_path / "imagenet")
    names = ["n01440764", "Carassius auratus", "great_white_shark", "3", "unicorn"]
    assert match_classes(open_model(tmp_path / "imagenet"), names) == [0, 1, 2, 3, None]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vit_tiny_patch16_224", SHALLOW | {"dynamic_img_size": True}),
        ("vit_small_patch8_224", SHALLOW | {"img_size": (32, 64)}),
        ("vit_small_patch32_224", SHALLOW | {"img_size": (32, 64)}),
        ("swinv2_tiny_window8_256", SWIN | {"img_size": (32, 64)}),
        ("test_resnet", {}),
    ],
)
def test_a_converted_model_is_still_the_users(name, options):
    theirs = timm.create_model(name, **options).eval()
    ours = copy.deepcopy(theirs)
    parameters = list(ours.parameters())
    assert dv.convert(ours) is ours and type(ours) is type(theirs)
    assert all(a is b for a, b in zip(ours.parameters(), parameters, strict=True))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    batch = tiles(64)[:, :2]
    pixels = normalized(dv.to_rgb(batch), theirs)
    whole = (255 * dv.to_rgb(batch)).round()
    for model in (ours, pickle.loads(pickle.dumps(ours))):
        assert torch.equal(model(pixels), theirs(pixels))
        torch.testing.assert_close(model(whole.byte()), theirs(normalized(whole / 255, theirs)))
        for method in ("forward", "forward_features", "forward_intermediates"):
            expected = getattr(theirs, method)(pixels)
            torch.testing.assert_close(getattr(model, method)(batch), expected, atol=2e-4, rtol=0)
    twin = copy.deepcopy(ours)
    twin.reset_classifier(2)
    assert twin(batch).shape == (2, 2) and ours(batch).shape == theirs(pixels).shape


@torch.no_grad()
def test_a_converted_model_follows_timms_own_resizing():
    theirs = timm.create_model("vit_tiny_patch16_224", img_size=32, **SHALLOW).eval()
    ours = dv.convert(copy.deepcopy(theirs))
    for patch in (8, 32):
        for model in (ours, theirs):
            model.set_input_size(64, patch)
        expected = theirs(normalized(dv.to_rgb(tiles()), theirs))
        torch.testing.assert_close(ours(tiles()), expected, atol=2e-4, rtol=0)


@torch.no_grad()
def test_convert_takes_feature_extractors_and_asks_for_what_it_cannot_know():
    theirs = timm.create_model("test_resnet", features_only=True).eval()
    expected = theirs(normalized(dv.to_rgb(tiles()), theirs))
    torch.testing.assert_close(dv.convert(theirs)(tiles()), expected)
    layer = torch.nn.Conv2d(3, 2, 1)
    with pytest.raises(dv.InputError, match="Pass `mean` and `std`"):
        dv.convert(layer)
    expected = layer(dv.to_rgb(tiles()) / 2)
    torch.testing.assert_close(dv.convert(layer, [0] * 3, [2] * 3)(tiles()), expected)
    with pytest.raises(dv.InputError, match="takes 1 channels"):
        dv.convert(timm.create_model("test_resnet", in_chans=1))


def draw(name, shape):
    return torch.tensor(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape))


def reference(name):
    """The authors' layout with known weights, and the logits that their code gives."""
    listed = json.loads((real_data("photos").parents[1] / "spec/checkpoints.json").read_text())[
        name
    ]
    weights = {
        key: (0.05 * draw(key, shape) + (len(shape) == 1 and key.endswith("weight"))).float()
        for key, shape in listed["parameters"].items()
    }
    return weights, torch.tensor(listed["logits"])


def reference_input(model):
    if model.blueprint["name"].startswith("rgb"):
        return (128 + 40 * draw("pixels", (1, 3, 224, 224))).round().clamp(0, 255).byte()
    blocks = model.size // 8
    luma = draw("luma", (1, 1, blocks, blocks, 8, 8))[:, 0]
    chroma = draw("chroma", (1, 2, blocks // 2, blocks // 2, 8, 8))
    return (300 * from_planes(luma, chroma)).round().clamp(-1024, 1016).short()


@pytest.mark.parametrize("name", ["jpeg_ti", "rgb_ti", "jpeg_swinv2_t"])
@torch.no_grad()
def test_released_checkpoints_give_the_authors_logits(name, tmp_path):
    weights, logits = reference(name)
    weights |= {"layers.0.blocks.1.attn_mask": torch.zeros(64, 64, 64)} if "swin" in name else {}
    file = tmp_path / ("epoch.ckpt" if name == "rgb_ti" else "model.pth")
    torch.save({"epoch": 3, "model_state_dict": weights} if name == "rgb_ti" else weights, file)
    model = open_model(file)
    error = (model(reference_input(model))[0, :32] - logits).abs().max()
    print(f"{name}: {error:.1e}")
    assert error < 1e-4
    classes = real_data("photos").parents[1] / "spec/checkpoint-classes.txt"
    assert model.classes == classes.read_text().split()
    assert match_classes(model, ["kit fox", "278"]) == [0, 0]


@torch.no_grad()
def test_the_released_swin_on_rgb_is_what_timm_makes_of_its_weights(tmp_path):
    theirs = timm.create_model("swinv2_tiny_window8_256", img_size=64).eval()
    weights = {
        re.sub(r"(\d)\.down", lambda n: f"{int(n[1]) - 1}.down", key).replace("fc.", ""): value
        + 0.05 * torch.rand_like(value)
        for key, value in theirs.state_dict().items()
    }
    theirs.load_state_dict(timm.models.swin_transformer_v2.checkpoint_filter_fn(weights, theirs))
    torch.save(weights, tmp_path / "swin.pth")
    ours = dv.create_model(str(tmp_path / "swin.pth"), pretrained=True, size=64).eval()
    pixels = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(ours(pixels), theirs(2 * pixels - 1))


@torch.no_grad()
def test_a_released_checkpoint_is_fine_tuned_from_all_but_its_head(tmp_path):
    torch.save(reference("jpeg_ti")[0], file := tmp_path / "model.pth")
    whole, batch = open_model(file), tiles()
    fresh = dv.create_model(str(file), True, 3, size=64, new_head=True).eval()
    assert torch.equal(fresh.features(batch), whole.features(batch))
    assert fresh(batch).shape == (2, 3) and not fresh.classes
    bare = dv.create_model(str(file), True, 0, neck=0).eval()
    assert torch.equal(bare(batch), whole.encoder(batch))


class Payload:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_other_files_are_refused_and_run_no_code(tmp_path):
    file, trace = tmp_path / "model.pth", tmp_path / "trace"
    with pytest.raises(dv.InputError, match=r"model\.pth: No such file"):
        open_model(file)
    vit = {"patchembed.projection.0.weight": torch.zeros(192, 384)}
    vit["classhead.ch_linear2.weight"] = torch.zeros(1000, 192)
    for saved, cause in [
        ({"weight": Payload(trace)}, "could run code"),
        ({"weight": torch.zeros(1)}, "neither their ViT"),
        (vit, "is missing"),
    ]:
        torch.save(saved, file)
        with pytest.raises(dv.InputError, match=cause):
            open_model(file)
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(dv.InputError, match="damaged"):
        open_model(file)
    assert not trace.exists()

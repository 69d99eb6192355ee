"""Folding, the paper's embeddings, parameter counts and export."""

import json

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from helpers import (
    TINY,
    VIT_TI,
    block_dct,
    encode,
    picture,
    pillow_crop,
    pixels_of,
    psnr,
    python,
    real_data,
    upright,
    ycc_of,
)
from torch.utils.flop_counter import FlopCounterMode

import dctvision as dv
from dctvision.models.embeddings import positions
from dctvision.models.export import export_timm
from dctvision.models.export_onnx import export_onnx, is_onnx_export
from dctvision.models.opening import open_model
from dctvision.models.transformers import make_embedding


def tiles(side=64, count=2):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(
        -12, 12, (count, side // 16, side // 16, 6, 8, 8), generator=generator
    ).short()


def normalized(pixels, model):
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    return (pixels - mean) / std


def load_pretrained(name):
    try:
        return dv.create_model(name, pretrained=True).eval()
    except dv.InputError as error:
        pytest.skip(str(error))


PARAMETERS = {
    "jpeg_ti": 5_642_728,
    "jpeg_s": 21_975_016,
    "rgb_ti": 5_716_456,
    "rgb_s": 22_122_472,
    "jpeg_swinv2_t": 28_344_850,
    "rgb_swinv2_t": 28_347_154,
    "nico_convnet": 8_394_416,
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameter_counts_are_the_papers(name):
    model = dv.create_model(name, num_classes=10 if "nico" in name else 1000)
    assert sum(parameter.numel() for parameter in model.parameters()) == PARAMETERS[name]


@pytest.mark.parametrize(
    ("kind", "subblock", "millions"),
    [
        ("grouped", False, 28.9),
        ("grouped", True, 28.9),
        ("separate", False, 33.7),
        ("separate", True, 45.0),
        ("concatenated", False, 28.9),
        ("concatenated", True, 28.9),
    ],
)
@torch.no_grad()
def test_conversion_adds_no_multiply_adds_at_inference(kind, subblock, millions):
    embedding = make_embedding(kind, 384, 16, subblock)
    embedding(tiles(224, 1))
    with FlopCounterMode(display=False) as counter:
        embedding(tiles(224, 1))
    assert counter.get_total_flops() / 2e6 == pytest.approx(millions, abs=0.06)


@pytest.mark.parametrize("patch", [4, 8, 16])
@torch.no_grad()
def test_a_grouped_token_is_the_dct_of_its_own_patch(patch):
    from scipy.fft import idctn

    batch, embedding, features = tiles(32, 1), make_embedding("grouped", 12, patch, True), []
    luma, chroma = dv.dct.to_planes((batch[0] + 4) / 1020)
    for plane, side in zip((luma, *chroma), (patch, patch // 2, patch // 2), strict=True):
        samples = idctn(plane.numpy(), axes=(-2, -1), norm="ortho").swapaxes(1, 2)
        features.append(
            block_dct(samples.reshape(8 * len(plane), -1), side).reshape(
                32 // patch, 32 // patch, -1
            )
        )
    expected = (
        np.concatenate(features, -1) @ embedding.proj.weight.numpy().T + embedding.proj.bias.numpy()
    )
    np.testing.assert_allclose(embedding(batch)[0], expected, atol=1e-6)


def test_the_position_code_is_the_papers():
    rates = 10000.0 ** (-np.arange(4) / 3)
    expected = np.concatenate([np.sin(2 * rates), np.cos(2 * rates), np.sin(rates), np.cos(rates)])
    np.testing.assert_allclose(positions(2, 3, torch.zeros(16))[1, 2], expected, atol=1e-6)


@torch.no_grad()
def test_the_concatenated_model_tells_cb_from_cr():
    model, batch = dv.create_model("jpeg_ti", embedding="concatenated").eval(), 40 * tiles()
    assert (model(batch) - model(batch[..., [0, 1, 2, 3, 5, 4], :, :])).abs().max() > 1e-4


@pytest.mark.parametrize(
    "name",
    [
        "test_vit",
        "deit_tiny_distilled_patch16_224",
        "swinv2_tiny_window8_256",
        "test_resnet",
        "vit_small_patch14_dinov2",
    ],
)
def test_timm_models_give_their_own_features(name):
    ours = dv.create_model(name, num_classes=0, size=224 if "14" in name else 64).eval()
    theirs = timm.create_model(name, num_classes=0, **ours.encoder.arguments).eval()
    theirs.load_state_dict(ours.encoder.backbone.state_dict())
    batch = tiles(ours.size)
    pixels = (
        torch.tensor(np.stack([pixels_of(each) / 255 for each in batch]))
        .float()
        .permute(0, 3, 1, 2)
    )
    expected = theirs(normalized(pixels, theirs))
    for images in (batch, batch.float(), pixels):
        torch.testing.assert_close(ours(images), expected, atol=2e-4, rtol=1e-3)


def test_folded_weights_follow_changes():
    model, batch = dv.create_model("test_vit", size=64).eval(), tiles()
    with torch.no_grad():
        before = model(batch)
        model.encoder.backbone.patch_embed.proj.weight.data.neg_()
        after = model(batch)
    assert not torch.allclose(before, after)
    torch.testing.assert_close(after, model(batch))


@pytest.mark.parametrize(("name", "count"), [(VIT_TI, 400), (VIT_TI.replace("tiny", "small"), 40)])
@torch.no_grad()
def test_pretrained_vits_answer_as_on_rgb(name, count):
    data = dv.Dataset(real_data("photos")).subset(np.arange(count))
    ours, theirs, same = load_pretrained(name), timm.create_model(name, pretrained=True).eval(), 0
    for images, _, rows in dv.Loader(data, 20, with_rows=True):
        crops = np.stack([pillow_crop(upright(data.paths[row]), 224) for row in rows.tolist()])
        pixels = normalized(torch.tensor(crops / 255).float().permute(0, 3, 1, 2), theirs)
        same += int((ours(images).argmax(1) == theirs(pixels).argmax(1)).sum())
    print(f"{name}: the same answer on {same} of {count}")
    assert same >= 0.97 * count


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("jpeg_ti", {"neck": 0}),
        ("rgb_ti", {"neck": 0, "patch": 8}),
        ("test_vit", {}),
        ("test_resnet", {}),
        ("deit_tiny_distilled_patch16_224", {}),
        ("swinv2_tiny_window8_256", {}),
    ],
)
def test_timm_exports_give_the_same_logits(name, options, tmp_path):
    model = dv.create_model(name, num_classes=3, size=64, **options).eval()
    model.classes = ["a", "b", "c"]
    export_timm(model, dv.Crop(), True, tmp_path)
    plain = timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()
    torch.testing.assert_close(
        plain(normalized(dv.to_rgb(tiles()), plain)), model(tiles()), atol=1e-3, rtol=0
    )


def test_an_export_ignores_chroma_that_training_never_saw(run, tmp_path):
    plain = timm.create_model(f"local-dir:{dv.export(run, tmp_path / 'm')}", pretrained=True).eval()
    ripple = torch.cos(torch.pi * (torch.arange(32) % 16 + 0.5) * 12 / 16)
    colour = torch.tensor([0, -0.344136, 1.772])
    assert abs(ycc_of(128 + colour.numpy())[0]) < 1e-5
    pixels = dv.to_rgb(tiles(32))
    rippled = pixels + 0.1 * colour.view(3, 1, 1) * ripple
    torch.testing.assert_close(
        plain(normalized(rippled, plain)), plain(normalized(pixels, plain)), atol=1e-4, rtol=0
    )


WITHOUT_US = """
import sys, timm
from PIL import Image, ImageOps
model = timm.create_model("local-dir:" + sys.argv[1], pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
for path in sys.argv[2:]:
    image = transform(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    print(model.pretrained_cfg["label_names"][model(image[None]).argmax()])
assert "dctvision" not in sys.modules
"""


def test_an_export_works_without_us(run, data, tmp_path):
    theirs = python("-c", WITHOUT_US, dv.export(run, tmp_path / "m"), *data.paths).stdout.split()
    ours = [each.label for each in dv.predict(run, data.paths)]
    assert len(set(ours)) == 3 and np.mean(np.array(ours) == theirs) >= 0.97


@pytest.mark.parametrize(
    ("name", "options"), [("jpeg_ti", {"embedding": "separate"}), ("nico_convnet_bn", {})]
)
def test_onnx_takes_what_timm_cannot(name, options, tmp_path):
    model = dv.create_model(name, num_classes=2, size=32, **options).eval()
    model.classes = ["é", "b"]
    with pytest.raises(dv.InputError, match="--format onnx"):
        export_timm(model, dv.Crop(), True, tmp_path / "m")
    export_onnx(model, dv.Crop(), True, tmp_path / "m.onnx")
    session, batch = onnxruntime.InferenceSession(tmp_path / "m.onnx"), tiles(32, 5)
    (logits,) = session.run(None, {"images": dv.to_rgb(batch).numpy()})
    np.testing.assert_allclose(logits, model(batch).detach(), atol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["label_names"]) == model.classes


def test_the_wrong_size_is_explained():
    with pytest.raises(dv.InputError, match="same `size`"):
        dv.create_model(TINY["model"], size=32)(tiles(64))


@pytest.mark.parametrize("format", ["timm", "onnx"])
def test_an_export_replaces_only_an_export(format, run, tmp_path):
    theirs = tmp_path / "theirs" / "config.json"
    theirs.parent.mkdir()
    theirs.write_text("{}")
    with pytest.raises(dv.InputError, match="another --out"):
        dv.export(run, theirs.parent if format == "timm" else theirs, format, overwrite=True)
    assert [file.read_text() for file in theirs.parent.iterdir()] == ["{}"]
    ours = dv.export(run, tmp_path / "ours", format)
    with pytest.raises(dv.InputError, match="--overwrite"):
        dv.export(run, ours, format)
    if format == "timm":
        with pytest.raises(dv.InputError, match="is an input"):
            dv.export(ours, ours, overwrite=True)
        dv.export(run, ours, overwrite=True)
    else:
        assert is_onnx_export(ours)


@pytest.mark.parametrize("name", ["jpeg_ti", "rgb_swinv2_t", "dct_resnet50_24", "nico_convnet"])
@torch.no_grad()
def test_the_papers_models_take_sizes_that_are_not_square(name):
    model = dv.create_model(name, num_classes=2, size=(32, 64)).eval()
    batch = tiles()[:, :2]
    assert model.size == (32, 64)
    torch.testing.assert_close(model(batch), model(dv.to_rgb(batch)), atol=1e-3, rtol=0)


@pytest.mark.parametrize("fit", ["crop", "stretch", "pad"])
def test_timms_transform_frames_a_picture_as_the_exported_run_did(fit, tmp_path):
    model = dv.create_model("test_vit", num_classes=2, size=64).eval()
    model.classes, image = ["a", "b"], picture(320, 80)
    shape = {"stretch": fit == "stretch", "pad": fit == "pad"}
    crop = dv.Crop(flip=0, center=1, levels=(5, 900), **shape)
    export_timm(model, crop, True, tmp_path)
    plain = timm.create_model(f"local-dir:{tmp_path}")
    config = timm.data.resolve_model_data_config(plain)
    theirs = timm.data.create_transform(**config, normalize=False)(image).permute(1, 2, 0)
    assert psnr(pixels_of(dv.load_image(encode(image, "PNG"), 64, crop=crop)), theirs) > 35
    assert open_model(tmp_path).framing == {"fit": fit, "center_crop": 1, "levels": [5, 900]}
    assert json.loads((tmp_path / "config.json").read_text())["training_flip"] == 0

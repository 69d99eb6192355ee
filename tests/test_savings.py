"""Training on fewer patches and on smaller pictures."""

import pytest
import timm
import torch
from test_models import normalized, tiles

import dctvision as dv

SHALLOW = {"depth": 1, "embed_dim": 48, "num_heads": 2}
SWIN = {"depths": (2, 2, 2), "num_heads": (1, 1, 1), "embed_dim": 8, "window_size": 4}
DINO, EVA = "vit_small_patch14_dinov2", "vit_small_patch16_rope_224"


def tokens_seen(model, batch):
    seen = []
    first = getattr(model.encoder, "backbone", model.encoder).blocks[0].norm1
    with first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        model(batch)
    return seen[0]


@pytest.mark.parametrize(
    ("name", "options", "prefix"),
    [
        ("test_vit", {"global_pool": "avg"}, 1),
        ("deit_tiny_distilled_patch16_224", SHALLOW, 2),
        ("eva02_tiny_patch14_224", SHALLOW, 1),
        ("test_vit", {"attn_layer": "diff"}, 1),
        ("jpeg_ti", {}, 0),
    ],
)
@torch.no_grad()
def test_kept_patches_are_each_images_own_choice_and_keep_their_positions(name, options, prefix):
    model = dv.create_model(name, size=64, **options)
    twins = tiles(64, 1).expand(2, -1, -1, -1, -1, -1)
    whole = tokens_seen(model, twins)[0]
    model.keep_patches(0.5)
    torch.manual_seed(0)
    kept = tokens_seen(model, twins)
    distances, places = (kept[:, :, None] - whole).abs().amax(-1).min(-1)
    assert distances.max() < 1e-5 and kept.shape[1] == prefix + 8
    assert places[:, :prefix].tolist() == [list(range(prefix))] * 2
    first, second = (set(each) for each in places.tolist())
    assert first != second and len(first) == len(second) == prefix + 8
    torch.manual_seed(0)
    assert torch.equal(tokens_seen(model, twins), kept)
    assert torch.equal(tokens_seen(model.eval(), twins)[0], whole)


@pytest.mark.parametrize("options", [{}, {"reg_tokens": 2, "qk_norm": True}], ids=str)
@torch.no_grad()
def test_a_class_token_keeps_the_patches_that_it_attends_to(options):
    torch.manual_seed(0)
    model, batch, seen = dv.create_model("test_vit", size=96, **options), tiles(96), {}
    backbone = model.encoder.backbone
    block, prefix = backbone.blocks[1], backbone.num_prefix_tokens
    block.attn.qkv.weight.normal_(std=0.2)
    block.attn.fused_attn = False
    block.register_forward_pre_hook(lambda _, inputs: seen.update(tokens=inputs[0]))
    block.attn.attn_drop.register_forward_hook(lambda *call: seen.update(attention=call[-1]))
    logits, whole = model(batch), dict(seen)
    weights = whole["attention"][:, :, 0, prefix:]
    wanted = (weights / weights.sum(-1, keepdim=True)).mean(1).topk(9).indices + prefix
    model.keep_patches(0.25)
    model(batch)
    for tokens, all_tokens, places in zip(seen["tokens"], whole["tokens"], wanted, strict=True):
        assert torch.equal(tokens, all_tokens[[*range(prefix), *places.tolist()]])
    torch.testing.assert_close(model.eval()(batch), logits)


def test_picked_patches_pass_gradients_back_with_checkpointing_too():
    model, gradients = dv.create_model("test_vit", size=96, drop_path_rate=0), []
    model.keep_patches(0.25)
    for enable in (False, True):
        model.encoder.backbone.set_grad_checkpointing(enable)
        loss = model(tiles(96)).square().sum()
        gradients += torch.autograd.grad(loss, model.encoder.backbone.pos_embed)
    torch.testing.assert_close(*gradients)
    model.keep_patches(1)
    (whole,) = torch.autograd.grad(
        model(tiles(96)).square().sum(), model.encoder.backbone.pos_embed
    )
    assert not torch.allclose(whole, gradients[1], atol=1e-3)
    first = dv.create_model("test_vit", size=96, depth=2)  # It picks before its first block.
    first.keep_patches(0.25)
    first(tiles(96, 1)).square().sum().backward()
    assert first.encoder.backbone.pos_embed.grad[0].any(1).sum() == 1 + 9


@pytest.mark.parametrize(
    ("name", "options", "size", "drops", "half", "pixels_on"),
    [
        ("vit_tiny_patch16_224", SHALLOW, 224, True, (112, 112), []),
        ("vit_small_patch8_224", SHALLOW, 64, True, (32, 32), ["cpu"]),
        (DINO, SHALLOW, 252, True, (128, 126), ["cpu", "cuda"]),
        (EVA, SHALLOW, 64, True, (64, 64), []),
        ("beit_base_patch16_224", SHALLOW, 64, False, (64, 64), []),
        ("swinv2_tiny_window8_256", SWIN, 128, False, (64, 64), ["cpu"]),
        ("swin_tiny_patch4_window7_224", SWIN, 64, False, (32, 32), ["cpu"]),
        ("test_resnet", {}, 299, False, (144, 144), ["cpu", "cuda"]),
        ("nico_convnet", {}, 32, False, (32, 32), ["cpu", "cuda"]),
        ("jpeg_ti", {"embedding": "concatenated"}, 160, True, (64, 64), []),
    ],
)
def test_a_model_does_what_it_says_it_can(name, options, size, drops, half, pixels_on):
    model = dv.create_model(name, num_classes=3, size=size, **options)
    assert (model.scaled_size(0.5), model.scaled_size(0.5, pixels=True)) == half
    assert (model.drops_patches, model.resizes) == (drops, half[0] != size)
    assert [each for each in ("cpu", "cuda") if model.prefers_pixels(each)] == pixels_on
    assert model.scaled_size(1, pixels=True) == model.pixel_size == size
    staged = [id(each) for stage in model.stages() for each in stage]
    assert sorted(staged) == sorted(map(id, model.encoder.parameters()))
    if drops:
        model.keep_patches(0.4)
    else:
        with pytest.raises(dv.InputError, match="cannot drop"):
            model.keep_patches(0.4)
    for batch in (tiles(half[0]), torch.zeros(2, 3, half[1], half[1], dtype=torch.uint8)):
        model(batch).sum().backward()
    assert all(each.grad is not None for each in model.parameters())


@pytest.mark.parametrize(
    ("name", "options", "any_size"),
    [
        ("vit_tiny_patch16_224", SHALLOW, {"dynamic_img_size": True}),
        ("swinv2_tiny_window8_256", SWIN | {"drop_path_rate": 0}, {"strict_img_size": False}),
    ],
)
@torch.no_grad()
def test_smaller_pictures_are_seen_as_timm_sees_them_in_training_only(name, options, any_size):
    ours = dv.create_model(name, num_classes=0, size=128, **options)
    for parameter in ours.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    theirs = timm.create_model(name, num_classes=0, img_size=128, **options, **any_size)
    theirs.load_state_dict(ours.encoder.backbone.state_dict())
    expected = theirs(normalized(dv.to_rgb(tiles(64)), theirs))
    torch.testing.assert_close(ours(tiles(64)), expected, atol=1e-3, rtol=1e-3)
    with pytest.raises(dv.InputError, match="same `size`"):
        ours.eval()(tiles(64))


def test_a_cheaper_step_compiles_as_one_graph():
    model, graphs = dv.create_model("vit_tiny_patch16_224", size=64, **SHALLOW), []
    compiled = torch.compile(
        model, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True, dynamic=False
    )
    for share, side in [(0.5, 32), (0.5, 32), (1, 64)]:
        model.keep_patches(share)
        torch.manual_seed(0)
        logits = compiled(tiles(side))
        torch.manual_seed(0)
        torch.testing.assert_close(logits, model(tiles(side)))
    assert len(graphs) == 2


@pytest.mark.parametrize("options", [{}, {"embedding": "concatenated"}, {"embedding": "rgb"}])
@torch.no_grad()
def test_the_residual_stream_keeps_full_precision_under_autocast(options):
    model = dv.create_model("jpeg_ti", **options)
    with torch.autocast("cpu", torch.bfloat16):
        assert tokens_seen(model, tiles(32)).dtype == torch.float32

"""Less work for a ViT whose head reads only its class token.

That token's attention says which patches matter, so training can go on with those alone, as in EViT
(Liang et al., 2022). Unlike a smaller picture, they keep all their detail.
"""

from typing import Any

import torch
from timm.layers import Attention
from timm.models import checkpoint
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor

_SEES_ALL = 0.25  # The share of the blocks that see every patch, before the choice is made.


def reads_class_token(model: Any) -> bool:
    """Whether it is timm's plain ViT, with a head that reads the class token."""
    if type(model) is not VisionTransformer or model.global_pool != "token":
        return False
    return all(type(block) is Block and type(block.attn) is Attention for block in model.blocks)


def run(model: Any, images: Tensor, share: float = 1) -> Tensor:
    """`model(images)`, less the last block's MLP on the tokens that the head never reads.

    Args:
        share: Of the patches, how many go on past the first quarter of the blocks.
    """
    tokens = model.norm_pre(model.patch_drop(model._pos_embed(model.patch_embed(images))))
    for number, block in enumerate(model.blocks):
        if share < 1 and number == int(_SEES_ALL * len(model.blocks)):
            tokens = _most_attended(block, tokens, model.num_prefix_tokens, share)
        if number + 1 == len(model.blocks):
            tokens = _first_token(block, tokens)
        else:
            tokens = checkpoint(block, tokens) if model.grad_checkpointing else block(tokens)
    return model.forward_head(model.norm(tokens))


def _first_token(block: Any, tokens: Tensor) -> Tensor:
    token = tokens[:, :1] + block.drop_path1(block.ls1(block.attn(block.norm1(tokens))[:, :1]))
    return token + block.drop_path2(block.ls2(block.mlp(block.norm2(token))))


def _most_attended(block: Any, tokens: Tensor, prefix: int, share: float) -> Tensor:
    """The `prefix` tokens, and the patches to which the class token attends most in `block`."""
    attention, patches = block.attn, tokens[:, prefix:]
    with torch.no_grad():
        vectors = attention.qkv(block.norm1(tokens)).unflatten(-1, (3, attention.num_heads, -1))
        query, keys = attention.q_norm(vectors[:, :1, 0]), attention.k_norm(vectors[:, prefix:, 1])
        weights = ((query * keys).sum(-1) * attention.scale).float().softmax(1).mean(-1)
        places = weights.topk(max(round(share * patches.shape[1]), 1)).indices
    kept = patches.gather(1, places[..., None].expand(-1, -1, patches.shape[-1]))
    return torch.cat([tokens[:, :prefix], kept], 1)

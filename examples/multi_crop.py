"""Self-supervision with DINO's crops and SimCLR's loss: python examples/multi_crop.py PHOTOS

Each picture is decoded once, for two large views and four small ones. Labels are not used.
"""

import sys

import timm
import torch
from torch.nn import functional

import dctvision as dv

device = "cuda" if torch.cuda.is_available() else "cpu"
most, little = dv.Crop(area=(0.4, 1)), dv.Crop(area=(0.05, 0.4))
views = [dv.View(64, most, "dino-first"), dv.View(64, most, "dino-second")]
views += [dv.View(32, little, "dino-local")] * 4
data = dv.Dataset(sys.argv[1], "none")
loader = dv.Loader(data, 16, train=True, views=views, output="rgb", device=device, drop_last=True)

model = timm.create_model("resnet10t", num_classes=64).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
for epoch in range(3):
    total = 0.0
    for batches, _ in loader:
        large, small = (model(torch.cat(part) / 255) for part in (batches[:2], batches[2:]))
        anchors, *others = functional.normalize(torch.cat([large, small])).chunk(len(views))
        own = torch.arange(len(anchors), device=device)  # Each view must pick out its own picture.
        losses = [functional.cross_entropy(other @ anchors.T / 0.2, own) for other in others]
        loss = torch.stack(losses).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss.detach()
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")

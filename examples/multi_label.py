"""Several labels for each picture: python examples/multi_label.py tags.csv

The manifest has the columns `path,tags`, with cells such as `beach|dog|sunset`.
"""

import sys

import timm
import torch

import dctvision as dv

device = "cuda" if torch.cuda.is_available() else "cpu"
data = dv.Dataset(sys.argv[1], label="none")
loader = dv.Loader(data, 16, size=64, train=True, target="tags", device=device)
print("tags:", ", ".join(loader.target_names))

model = timm.create_model("vit_tiny_patch16_224", img_size=64, num_classes=len(loader.target_names))
model = dv.convert(model).to(device)  # It now takes the loader's tiles, and no pixels are made.
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
for epoch in range(3):
    total = 0.0
    for tiles, tags in loader:
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(tiles), tags)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss.detach()
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")

"""A ResNet in a training loop of your own: python examples/plain_loop.py PHOTOS"""

import sys

import torch
import torchvision

import dctvision as dv

device = "cuda" if torch.cuda.is_available() else "cpu"
data = dv.Dataset(sys.argv[1])
loader = dv.Loader(data, 16, size=64, train=True, augment="light", device=device, drop_last=True)
model = torchvision.models.resnet18(num_classes=len(data.classes)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)

for epoch in range(3):
    total = 0.0
    for tiles, labels in loader:
        loss = torch.nn.functional.cross_entropy(model(dv.to_rgb(tiles)), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss.detach()
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")

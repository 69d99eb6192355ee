"""A torchvision script with one line changed: python examples/from_torchvision.py PHOTOS"""

import sys

import torch
import torchvision
from torchvision.transforms import v2

import dctvision as dv

device = "cuda" if torch.cuda.is_available() else "cpu"
crop = v2.Compose([v2.RandomResizedCrop(64), v2.RandomHorizontalFlip(), v2.PILToTensor()])
normalize = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
data = torchvision.datasets.ImageFolder(sys.argv[1], crop)

# This line was: loader = torch.utils.data.DataLoader(data, 16, shuffle=True, num_workers=8)
# The new loader makes the same crops and flips itself, and does not call `crop`.
loader = dv.Loader(data, 16, size=64, train=True, output="rgb")

model = torchvision.models.resnet18(num_classes=len(data.classes)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
for epoch in range(3):
    total = 0.0
    for images, labels in loader:
        logits = model(normalize(images.to(device) / 255))
        loss = torch.nn.functional.cross_entropy(logits, labels.to(device))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total += loss.detach()
    print(f"epoch {epoch}: loss {total / len(loader):.3f}")

"""The loader, unchanged, in a Lightning Trainer: python examples/with_lightning.py PHOTOS"""

import sys

import lightning
import torch

import dctvision as dv


class Classifier(lightning.LightningModule):
    def __init__(self, num_classes):
        super().__init__()
        self.model = dv.create_model("resnet10t", num_classes=num_classes, size=64)

    def training_step(self, batch):
        tiles, labels = batch
        loss = torch.nn.functional.cross_entropy(self.model(tiles), labels)
        self.log("loss", loss, on_step=False, on_epoch=True, batch_size=len(labels))
        return loss

    def on_train_epoch_end(self):
        print(f"epoch {self.current_epoch}: loss {self.trainer.callback_metrics['loss']:.3f}")

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 3e-4)


data = dv.Dataset(sys.argv[1])
loader = dv.Loader(data, 16, size=64, train=True, augment="light", drop_last=True)
trainer = lightning.Trainer(max_epochs=3, enable_progress_bar=False, enable_model_summary=False)
trainer.fit(Classifier(len(data.classes)), loader)

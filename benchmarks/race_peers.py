"""For race.py: fastai's `fine_tune` as a command, and the scoring of each contender's result."""

import json
from pathlib import Path

import cyclopts
import torch

app = cyclopts.App()


@app.command
def fastai(
    data: Path,
    out: Path,
    *,
    model: str,
    seed: int,
    precision: str,
    device: str,
    workers: int,
    epochs: int = 4,
    lr: float = 2e-3,
):
    learner = fastai_learner(data, model, seed, device, workers * (workers > 1))
    # fastai's own to_bf16 is for CUDA, so the body is given autocast directly.
    body = learner.model[0]
    body.forward = torch.autocast(device, torch.bfloat16, precision == "bf16")(body.forward)
    body.register_forward_hook(lambda _, __, features: features.float())
    with learner.no_bar():
        learner.fine_tune(epochs, lr)
    out.mkdir()
    torch.save(learner.model.state_dict(), out / "weights.pt")


def fastai_learner(data, model, seed=0, device="cpu", workers=0):
    """As fastai's tutorial has it, with the crops that the other contenders get."""
    from fastai.vision import all as fast

    fast.set_seed(seed)
    views = {"item_tfms": fast.RandomResizedCrop(224, min_scale=0.35), "batch_tfms": fast.Flip()}
    loaders = fast.ImageDataLoaders.from_folder(
        data, valid="val", bs=32, num_workers=workers, device=torch.device(device), **views
    )
    return fast.vision_learner(loaders, model, metrics=fast.accuracy)


def of_fastai(out, test, name):
    learner = fastai_learner(out.parent / "data", name)
    learner.model.load_state_dict(torch.load(out / "weights.pt", "cpu"))
    batches = learner.dls.test_dl(sorted(test.glob("*/*")), with_labels=True, num_workers=0)
    return learner.model, ((x.as_subclass(torch.Tensor), y) for x, y in batches)


def of_timm(out, test, name):
    import timm

    weights, classes = out / "run/last.pth.tar", out.parent / "classes.txt"
    model = timm.create_model(
        name, num_classes=len(classes.read_text().splitlines()), checkpoint_path=weights
    )
    view = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model, torch.utils.data.DataLoader(
        timm.data.ImageDataset(str(test), class_map=str(classes), transform=view), 32
    )


def of_dctvision(out, test, _):
    """The last weights, whichever checkpoint the run kept."""
    from safetensors.torch import load_file

    import dctvision as dv

    model, state = dv.load_model(out), load_file(out / "resume.safetensors")
    model.load_state_dict({k[6:]: v for k, v in state.items() if k.startswith("model/")})
    settings = json.loads((out / "settings.json").read_text())["settings"]
    options = {"output": "rgb"} if settings.get("input_form") == "pixels" else {}
    options["crop"] = getattr(model, "crop", None)  # The models of 0.1.0 have none.
    return model, dv.Loader(dv.Dataset(test, classes=model.classes), 32, model.size, **options)


@app.command
def score(contender: str, out: Path, test: Path, *, model: str):
    """Each is scored on its own library's view of the pictures."""
    open_result = {"fastai": of_fastai, "timm": of_timm, "dctvision": of_dctvision}[contender]
    network, batches = open_result(out, test, model)
    with torch.no_grad(), torch.autocast("cpu"):
        pairs = [(network.eval()(x).float(), torch.as_tensor(y.tolist())) for x, y in batches]
    logits, labels = map(torch.cat, zip(*pairs, strict=True))
    accuracy = (logits.argmax(1) == labels).float().mean().item()
    loss = torch.nn.functional.cross_entropy(logits, labels).item()
    print(json.dumps({"accuracy": round(accuracy, 4), "loss": round(loss, 4), "of": len(labels)}))


if __name__ == "__main__":
    app()

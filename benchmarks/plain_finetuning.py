"""DANN with a fine-tuned backbone, as a researcher would write it.

python -m benchmarks.plain_finetuning FOLDER ARCHITECTURE WEIGHTS SIDE all|last STEPS DEVICE
"""

import json
import math
import sys
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

BATCH = 32


def _normed(inputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, 256), nn.BatchNorm1d(256), nn.ReLU()]


def dann(
    folder: Path, architecture: str, weights: str, side: int, part: str, steps: int, device: str
) -> float:
    """The accuracy on the target. The architecture is a ResNet."""
    resize = transforms.Resize((round(side * 256 / 224),) * 2)
    finish = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
    augment = transforms.Compose(
        [resize, transforms.RandomResizedCrop(side), transforms.RandomHorizontalFlip(), *finish]
    )
    workers = max(1, min(8, torch.get_num_threads() // 2))
    domains = [ImageFolder(folder / name, augment) for name in "ab"]
    samplers = [RandomSampler(images, num_samples=steps * BATCH) for images in domains]
    loaders = [
        DataLoader(images, BATCH, sampler=sampler, num_workers=workers, pin_memory=device != "cpu")
        for images, sampler in zip(domains, samplers, strict=True)
    ]
    backbone = timm.create_model(architecture, num_classes=0)
    backbone.load_state_dict(load_file(weights))
    if part == "last":
        backbone.requires_grad_(False).eval()
        backbone.layer4.requires_grad_(True).train()
    encoder, classifier = (
        nn.Sequential(*_normed(backbone.num_features)),
        nn.Linear(256, len(domains[0].classes)),
    )
    discriminator = nn.Sequential(*_normed(256), *_normed(256), nn.Linear(256, 1))
    head = nn.ModuleList([encoder, classifier, discriminator]).to(device)
    groups = [{"params": head.parameters()}, {"params": backbone.to(device).parameters(), "lr": 0.001}]
    optimizer = torch.optim.SGD(groups, 0.01, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
    is_source = (torch.arange(2 * BATCH, device=device) < BATCH).float()

    for step, ((xs, ys), (xt, _)) in enumerate(zip(*loaders, strict=True)):
        z = encoder(backbone(torch.cat([xs.to(device, non_blocking=True), xt.to(device, non_blocking=True)])))
        strength = 0.3 * math.tanh(5 * step / steps)
        odds = discriminator((1 + strength) * z.detach() - strength * z)[:, 0]
        loss = cross_entropy(classifier(z[:BATCH]), ys.to(device)) + binary_cross_entropy_with_logits(
            odds, is_source
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    network = nn.Sequential(backbone, encoder, classifier).eval()
    target = ImageFolder(folder / "b", transforms.Compose([resize, transforms.CenterCrop(side), *finish]))
    with torch.inference_mode():
        batches = DataLoader(target, BATCH, num_workers=workers)
        right = sum(int((network(x.to(device)).argmax(1).cpu() == y).sum()) for x, y in batches)
    return 100 * right / len(target)


if __name__ == "__main__":
    torch.multiprocessing.set_start_method("fork")  # the quickest way to start its workers
    folder, architecture, weights, side, part, steps, device = sys.argv[1:]
    print(json.dumps(dann(Path(folder), architecture, weights, int(side), part, int(steps), device)))

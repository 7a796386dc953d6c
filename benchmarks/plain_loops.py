"""The peers that no library provides: BJDA, WUDM and extraction as a researcher would write them."""

import math
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot, softplus

BATCH = 128
HEADS = {"mlp": (1024, 512), "bottleneck": (256,)}  # the widths of their layers


class Head(nn.Module):
    """udabench's shared head."""

    def __init__(self, width: int, classes: int, kind: str = "mlp") -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise((width, *HEADS[kind])):
            after = [nn.LeakyReLU(0.2)] if kind == "mlp" else [nn.BatchNorm1d(outputs), nn.ReLU()]
            layers += [nn.Linear(inputs, outputs), *after]
        self.encoder, self.classifier = nn.Sequential(*layers), nn.Linear(outputs, classes)
        for layer in (layer for layer in self.modules() if isinstance(layer, nn.Linear)):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor, sample_weight: None = None) -> Tensor:
        return self.classifier(self.encoder(x))


def _draw(rows: Tensor, count: int = BATCH) -> Tensor:
    return torch.randperm(len(rows), device=rows.device)[:count]


def _sgd(head: Head) -> torch.optim.SGD:
    return torch.optim.SGD(head.parameters(), 0.01, 0.9, weight_decay=5e-4, fused=True)


def _descend(loss: Tensor, optimizer: torch.optim.Optimizer) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _entropy(probs: Tensor) -> Tensor:
    return -(probs * (probs + 1e-12).log()).sum(-1)


def _bures(a: Tensor, b: Tensor) -> Tensor:
    both, n = torch.cat([a, b]), len(a)
    squares = torch.cdist(both, both).square()
    kernel = (-squares / squares.mean().detach()).exp()
    centring = torch.eye(n, device=a.device) - 1 / n
    traces = (kernel[:n, :n] @ centring).trace() + (kernel[n:, n:] @ centring).trace()
    return (traces - 2 * torch.linalg.svdvals(centring @ kernel[:n, n:] @ centring).sum()) / n


def bjda(xs: Tensor, ys: Tensor, xt: Tensor, classes: int, steps: int) -> nn.Module:
    head = Head(xs.shape[1], classes).to(xs.device)
    optimizer = _sgd(head)
    for _ in range(steps):
        rows = _draw(xs)
        z = head.encoder(torch.cat([xs[rows], xt[_draw(xt)]]))
        logits, y = head.classifier(z), one_hot(ys[rows], classes).float()
        probs, present = logits.softmax(1), y.sum(0) > 0
        gaps = torch.cdist(z, y.T @ z[:BATCH] / y.sum(0).clamp(min=1)[:, None])
        own = torch.cat([y, one_hot(probs[BATCH:].argmax(1), classes)]).bool() & present
        hinge = (
            (gaps * own).sum(1)
            - gaps.masked_fill(own | ~present, math.inf).amin(1)
            + _entropy(probs).detach()
        )
        alignment = _bures(z[:BATCH], z[BATCH:]) + _bures(y, probs[BATCH:])
        loss = (
            cross_entropy(logits[:BATCH], ys[rows]) + 0.5 * alignment + 0.3 * hinge.relu()[own.any(1)].mean()
        )
        _descend(loss, optimizer)
    return head


def wudm(xs: Tensor, ys: Tensor, xt: Tensor, classes: int, steps: int) -> nn.Module:
    from udabench.blocks import ipot_plan
    from udabench_methods.wudm import Wudm

    use, device, evidence = Wudm(), xs.device, (len(xs) + len(xt)) / 2
    head = Head(xs.shape[1], classes).to(device)
    optimizer = _sgd(head)
    for _ in range(steps):
        rows = _draw(xs)
        _descend(cross_entropy(head(xs[rows]), ys[rows]), optimizer)

    borrowed = int(use.source_share * BATCH)
    with torch.no_grad():
        logits = [head(xs), head(xt)]
        members = [one_hot(o.argmax(1), classes).float() for o in logits]
        ours, theirs = (
            m.T @ o / m.sum(0).clamp(min=1)[:, None] for m, o in zip(members, logits, strict=True)
        )
        centres = nn.Parameter(
            torch.where(members[1].any(0)[:, None], theirs.lerp(ours, use.source_share), ours)
        )
    critics = nn.ModuleList(
        nn.Sequential(
            nn.Linear(classes, 500),
            nn.LeakyReLU(0.2),
            nn.Linear(500, 500),
            nn.LeakyReLU(0.2),
            nn.Linear(500, 2),
        )
        for _ in range(use.particles)
    ).to(device)
    clustering = torch.optim.Adam([*head.parameters(), centres], use.cluster_lr, fused=True)
    separating = torch.optim.Adam([centres], use.centre_lr, fused=True)
    fooling = torch.optim.Adam(head.parameters(), use.encoder_lr, (0.5, use.beta2), fused=True)
    judging = torch.optim.Adam(critics.parameters(), use.discriminator_lr, (0.5, use.beta2), fused=True)

    def odds(rows: Tensor) -> Tensor:
        return -torch.stack([critic(rows) for critic in critics]).diff()[..., 0]

    def flat(tensors: object) -> Tensor:
        return nn.utils.parameters_to_vector(tensors).detach().view(len(critics), -1)

    previous = flat(critics.parameters())
    for _ in range(round(use.adapt_share * steps)):
        mixed = head(torch.cat([xs[_draw(xs, borrowed)], xt[_draw(xt, BATCH - borrowed)]]))
        soft = nn.functional.normalize(1 / (1 + torch.cdist(mixed, centres).square()), p=1)
        sharp = nn.functional.normalize(soft.square() / soft[:borrowed].sum(0), p=1).detach()
        _descend((sharp * (sharp / soft).log()).sum(1).mean(), clustering)
        _descend((centres.softmax(1) @ centres.softmax(1).T).triu(1).norm(), separating)

        encoded = head(xt[_draw(xt)])
        verdicts = odds(torch.cat([head(xs[_draw(xs)]).detach(), encoded.detach()]))
        probs = verdicts.detach().sigmoid()
        doubt = _entropy(torch.stack([probs, 1 - probs], -1)).mean(0) / math.log(2)
        weights = use.mix * doubt + (1 - use.mix) * probs.var(0) / probs.var(0).max()
        fooling.zero_grad()
        (weights[BATCH:] * softplus(-odds(encoded))).mean().backward(inputs=list(head.parameters()))
        fooling.step()

        errors = torch.cat([softplus(-verdicts[:, :BATCH]), softplus(verdicts[:, BATCH:])], 1)
        gradients = flat(torch.autograd.grad((weights * errors).sum() / BATCH, list(critics.parameters())))
        now = flat(critics.parameters())
        squares = torch.cdist(now, now, compute_mode="use_mm_for_euclid_dist").square()
        bandwidth = squares.median() / math.log(len(now) + 1)
        kernel = (-squares / bandwidth).exp() / len(now)
        plan = ipot_plan(torch.cdist(now, previous, compute_mode="use_mm_for_euclid_dist").square())
        repulsion = 2 / bandwidth * (kernel.sum(1, keepdim=True) * now - kernel @ now)
        transport = plan.sum(1, keepdim=True) * now - plan @ previous
        flow = kernel @ (gradients + use.prior / evidence * now) + (transport - repulsion) / evidence
        sizes = [parameter.numel() for parameter in critics.parameters()]
        for parameter, gradient in zip(critics.parameters(), flow.flatten().split(sizes), strict=True):
            parameter.grad = gradient.view_as(parameter)
        judging.step()
        previous = now
    return head


@torch.inference_mode()
def extract(folder: Path, backbone: str, device: str) -> Tensor:
    import timm
    from torchvision.datasets import ImageFolder

    from udabench.backbones.name import BackboneName

    name = BackboneName.parse(backbone)
    weights = {"checkpoint_path": name.checkpoint} if name.checkpoint else {"pretrained": True}
    network = timm.create_model(name.backbone.partition(":")[0], num_classes=0, **weights).eval().to(device)
    size = {"input_size": (3, name.image_size, name.image_size)} if name.image_size else {}
    images = ImageFolder(
        folder, timm.data.create_transform(**timm.data.resolve_model_data_config(network) | size)
    )
    batches = torch.utils.data.DataLoader(images, batch_size=32, num_workers=min(8, torch.get_num_threads()))
    return torch.cat([network(batch.to(device)).cpu() for batch, _ in batches])

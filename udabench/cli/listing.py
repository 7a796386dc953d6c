"""`udabench list`."""

from typing import TYPE_CHECKING

import click

from udabench.cli import options
from udabench.cli.output import print_feature_files, print_listing
from udabench.console import say
from udabench.suites.metrics import METRICS

if TYPE_CHECKING:
    from udabench.plugins.registry import Registry


def methods(registry: Registry) -> None:
    from udabench import LossMethod
    from udabench.methods.overview import assignments, overview
    from udabench.methods.settings import defaults_of, groups

    rows = []
    for entry in overview(registry.methods):
        lines = [entry.idea, entry.paper, " ".join(entry.settings)]
        if entry.presets:
            lines.append(f"Presets: {', '.join(entry.presets)}")
        family = f"{entry.family}\n(deep)" if entry.deep else entry.family
        rows.append((entry.name, family, "\n".join(filter(None, lines)) + "\n"))
    print_listing(["Method", "Family", "Idea, paper and settings"], rows)
    say(f"Deep methods also take: {' '.join(assignments(defaults_of(LossMethod)))}")
    say(f"`run` also takes a group: {', '.join(groups(registry.methods))}")


def suites(registry: Registry) -> None:
    from udabench.suites.known import known_suites

    suites = known_suites(registry)
    rows = []
    for name, suite in suites.items():
        is_twin = suite.multi_source and name.endswith("-multi") and name.removesuffix("-multi") in suites
        if not is_twin:
            has_twin = "yes" if f"{name}-multi" in suites else ""
            metric = METRICS[suite.metric].brief
            backbone = suite.backbone if suite is registry.suites.get(name) else "-"
            rows.append((name, len(suite.tasks) or "all", backbone, metric, has_twin))
    print_listing(["Suite", "Tasks", "Backbone", "Metric", "Also NAME-multi"], sorted(rows))
    say("Any suite also has the forms NAME-source-free, NAME-3shot and NAME:target-only=CLASS,CLASS.")
    for name, suite in sorted(registry.suites.items()):
        if suite.citation:
            say(f"{name} follows {suite.citation}.")


def datasets(registry: Registry) -> None:
    from udabench.datasets.links import added_datasets
    from udabench.datasets.local import image_root
    from udabench.features.imported import imported_datasets, imported_files

    rows = []
    for name in sorted({*registry.datasets, *added_datasets(), *imported_datasets()}):
        root = image_root(name)
        images = f"{root} (gone)" if root and not root.is_dir() else root
        imported = ", ".join(sorted({file.facts["backbone"] for file in imported_files(name)}))
        rows.append((name, images or "-", imported or "-"))
    print_listing(["Dataset", "Images", "Imported features"], rows)


def backbones(registry: Registry) -> None:
    from udabench.backbones.name import ALIASES, CLIP_ALIASES, OPEN_CLIP

    rows = [(alias, f"timm's {name}, the literature's weights") for alias, name in ALIASES.items()]
    rows += [(alias, f"open_clip's {name}, with a text side") for alias, name in CLIP_ALIASES.items()]
    rows += [("pixels", "grey 28×28 pixels; needs no weights")]
    rows += [(name, f"from {registry.providers['backbone', name]}") for name in registry.backbones]
    rows += [("ARCHITECTURE[.TAG]", "any pretrained timm model: https://huggingface.co/timm")]
    rows += [(f"{OPEN_CLIP}:MODEL/WEIGHTS", "any pretrained open_clip model, with a text side")]
    rows += [("ARCHITECTURE:FILE", "a local checkpoint"), ("A+B", "two backbones side by side")]
    print_listing(["Backbone", "What it is"], rows)


def validators(registry: Registry) -> None:
    validators = registry.validators.items()
    rows = [(name, (cls.__doc__ or "").partition("\n")[0], cls.paper) for name, cls in validators]
    print_listing(["Validator", "Prefers", "Paper"], rows)


def plugins(registry: Registry) -> None:
    # A hook is called when what it offers is first asked for.
    _ = registry.methods, registry.datasets, registry.suites, registry.backbones, registry.validators
    rows = []
    for plugin, problems in registry.problems.items():
        offers = [name for (_, name), provider in registry.providers.items() if provider == plugin]
        rows.append((plugin, ", ".join(offers) or "-", "\n".join(problems) or "ok"))
    print_listing(["Plugin", "Offers", "Status"], rows)


def cache(registry: Registry) -> None:
    from udabench.features.file import cached_files
    from udabench.features.imported import imported_files

    print_feature_files([*cached_files(), *imported_files()])


_LISTS = {show.__name__: show for show in (methods, suites, datasets, backbones, validators, plugins, cache)}


@click.command("list")
@click.argument("what", type=click.Choice(list(_LISTS), case_sensitive=False))
@options.plugins
def list_(what: str, plugins: tuple[str, ...]) -> None:
    """Show the methods, suites or other things that are available."""
    from udabench.plugins.registry import Registry

    _LISTS[what](Registry(plugins))

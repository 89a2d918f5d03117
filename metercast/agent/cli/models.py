"""Commands for the network: retrain it, list and roll back its versions, and pretrain new shipped weights."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from metercast.agent.cli.shared import (
    DEFAULT_CONFIG,
    ConfigOption,
    OptionalConfigOption,
    SiteOption,
    chosen_sites,
    open_store,
    print_table,
    progress_bar,
)
from metercast.agent.errors import UserError

app = typer.Typer()


@app.command(epilog="Example: metercast train")
def train(site: SiteOption = None, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Retrain now, as the service does each week. The result serves only if it wins on held-out recent days."""
    from metercast.agent.training.retrain import retrain
    from metercast.agent.training.serving_networks import networks_in_use

    with open_store(config) as (settings, store):
        steps = settings.training.steps * len(networks_in_use(settings))
        for name in chosen_sites(settings, site):
            try:
                with progress_bar(f"Training {name}", steps) as show:
                    outcome = retrain(store, settings, name, time.time(), partial(show, advance=1))
            except ArithmeticError as error:
                raise UserError(f"Training failed, and the serving network stays: {error}.") from None
            print(f"Site {name}: {outcome}")


@app.command(epilog="Example: metercast models --rollback")
def models(
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Serve the promoted version before the serving one.")
    ] = False,
    use: Annotated[
        int | None, typer.Option(metavar="VERSION", help="Serve this version; 0 is the shipped one.")
    ] = None,
    site: SiteOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """List the network's versions with their scores, or change which one serves from the next cycle."""
    from metercast.agent.store import learning

    with open_store(config) as (settings, store):
        sites = chosen_sites(settings, site)
        if rollback or use is not None:
            if len(sites) > 1:
                raise UserError(f"Say which site, with --site: {', '.join(sites)}.")
            usable = [
                learning.SHIPPED_VERSION,
                *(model.version for model in learning.model_versions(store, sites[0]) if model.has_weights),
            ]
            earlier = [version for version in usable if version < learning.serving_version(store, sites[0])]
            chosen = max(earlier, default=None) if use is None else use
            if chosen is None or chosen not in usable:
                raise UserError(f"There is no such version to go to. These can serve: {', '.join(map(str, usable))}.")
            learning.serve_version(store, sites[0], chosen)
        rows = []
        for name in sites:
            serving, site_time = learning.serving_version(store, name), settings.all_sites[name].time
            rows.append(
                (name, learning.SHIPPED_VERSION, "shipped", "serving" * (serving == learning.SHIPPED_VERSION), "")
            )
            for model in learning.model_versions(store, name):
                states = {"serving": model.serving, "kept": model.has_weights, "expired": model.promoted}
                state = next((state for state, holds in states.items() if holds), "not promoted")
                rows.append((name, model.version, site_time.iso_at(model.trained_s), state, f"{model.mae_ratio:.3f}"))
    print_table(["site", "version", "trained", "state", "error / the then serving one's"], rows, text_columns=4)


@app.command(
    epilog="Example: metercast pretrain data/cambridge data/genome --hold-out-site Robin --out weights.safetensors"
)
def pretrain(
    datasets: Annotated[list[Path], typer.Argument(metavar="DATASET...", help="Data set folders.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The weights. A run resumes from the checkpoint beside them.")
    ],
    model: Annotated[Literal["tcn-bigru-attention", "ilstm"], typer.Option()] = "tcn-bigru-attention",
    steps: Annotated[int, typer.Option(min=1)] = 16_000,
    start_from: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="Go on from these weights, not from scratch."),
    ] = None,
    learning_rate: Annotated[float, typer.Option(min=0, help="At its height. It then falls to zero.")] = 3e-3,
    batch: Annotated[int, typer.Option(min=64, help="The windows in each step.")] = 192,
    hold_out_site: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Validate on this whole site too.")
    ] = None,
    all_buildings: Annotated[
        bool, typer.Option("--all-buildings", help="Hold nothing out, once the recipe is chosen.")
    ] = False,
    bfloat16: Annotated[
        bool, typer.Option("--bfloat16", help="Faster where the processor has it, far slower elsewhere.")
    ] = False,
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option()] = "auto",
    threads: Annotated[int, typer.Option(min=1)] = 1,
    workers: Annotated[int, typer.Option(min=0, help="Processes that draw the batches for a GPU, on Linux.")] = 0,
    seed: int = 0,
    config: OptionalConfigOption = None,
) -> None:
    """Train a network on data sets and on meters simulated from them, as the shipped one was. It reads no config."""
    from metercast.agent.files.datasets import read_dataset
    from metercast.agent.training.serving_networks import use_threads
    from metercast.forecasters.models.network import pretraining
    from metercast.forecasters.models.network.base import choose_device
    from metercast.forecasters.models.network.batches import Batching
    from metercast.forecasters.models.network.simulated_sky import city_of
    from metercast.forecasters.models.network.weights import BadWeights

    use_threads(threads)
    try:
        network = pretraining.starting_network(model, start_from, seed).to(choose_device(device))
    except BadWeights as error:
        raise UserError(f"{start_from} doesn't hold weights of {model}: {error}. Check --model.") from None
    sites = []
    for record in (record for folder in datasets for record in read_dataset(folder)):
        site_meters = record.site_meters
        site_meters.location = site_meters.location or city_of(site_meters.time.zone.key)
        held_out = pretraining.held_out_buildings(site_meters.ids) | (site_meters.site in (hold_out_site or []))
        sites.append(
            pretraining.PretrainingSite(
                site_meters.site, record.history_before(record.stop_hour), held_out & (not all_buildings)
            )
        )
    recipe = pretraining.recipe(steps, learning_rate, bfloat16=bfloat16, seed=seed)
    for step, loss, errors in pretraining.pretrain(network, sites, recipe, out, Batching(batch, workers)):
        print(
            f"step {step}  loss {loss:.4f}",
            *(f"{name} {'/'.join(f'{ratio:.4f}' for ratio in ratios)}" for name, ratios in errors.items()),
            sep="  ",
            flush=True,
        )

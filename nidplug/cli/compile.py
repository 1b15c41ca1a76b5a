"""`nidplug compile`."""

import click

from nidplug.cli.options import with_settings
from nidplug.errors import ModelError
from nidplug.model import Model
from nidplug.settings import Settings
from nidplug_engines.choose import in_child
from nidplug_engines.engine import EngineError


@click.command()
@with_settings("model")
def command(settings: Settings) -> None:
    """Build a model's TensorRT plan ahead of time, and print where it is cached.

    Its beacon model's plan is built too, and named on standard error.
    """
    model = Model.load(settings.model)
    try:
        click.echo(in_child("plan", model.folder))
        click.echo(f"the beacon model's plan: {in_child('plan', model.beacons().folder)}", err=True)
    except EngineError as error:
        raise ModelError(f"can't build a TensorRT plan: {error}") from error

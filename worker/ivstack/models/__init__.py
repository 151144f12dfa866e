"""The models. Each is the `MODEL` of the file or folder that bears its name in a spec."""

from importlib import import_module

from ivstack.models.base import Model


def model_named(name: str) -> type[Model]:
    return import_module(f"{__name__}.{name}").MODEL

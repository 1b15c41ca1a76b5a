"""Whether the model is sound, and what it would run on."""

from collections.abc import Iterator

from nidplug.alerts.policy import Policy
from nidplug.doctor.diagnosis import Diagnosis
from nidplug.errors import NidplugError
from nidplug.judges.scorer import Scorer
from nidplug.model import Model
from nidplug.settings import Settings
from nidplug_engines.choose import DriverTooOld, has_driver, in_child
from nidplug_engines.engine import EngineError

_EXTRAS = {"tensorrt": "gpu", "cuda": "cuda"}


def _gpu(model: Model, engine: str) -> Iterator[Diagnosis]:
    named = engine in _EXTRAS
    if not has_driver():
        if named:
            fix = "install NVIDIA's driver (in a container, add --gpus all), or use --engine auto"
            yield Diagnosis(
                "FAIL", "GPU", f"the {engine} engine needs an NVIDIA driver, and there is none", fix
            )
        else:
            yield Diagnosis("ok", "GPU", "no NVIDIA driver, so the CPU scores")
        return
    for name in [engine] if named else _EXTRAS:
        try:
            for folder in (model.folder, model.beacons().folder):
                in_child(name, folder)
        except (EngineError, NidplugError) as error:
            fix = f"pip install '.[{_EXTRAS[name]}]', and see that `nvidia-smi` works for this user"
            if isinstance(error, DriverTooOld):
                fix = f"update the driver, or pip install '.[{_EXTRAS[name]}-cu12]' in a new environment"
            yield Diagnosis("FAIL" if named else "warn", "GPU", f"the {name} engine can't run: {error}", fix)
        else:
            yield Diagnosis("ok", "GPU", f"the {name} engine gives the model's stored outputs")
            return


def check_scoring(settings: Settings) -> Iterator[Diagnosis]:
    folder, engine = settings.model, settings.engine
    try:
        model = Model.load(folder)
    except NidplugError as error:
        fix = "copy the whole folder again, or leave out --model" if folder else "install nidplug again"
        yield Diagnosis("FAIL", "model", str(error), fix)
        return
    on_gpu = engine in ("auto", *_EXTRAS)
    try:
        name = Scorer(model, "cpu" if on_gpu else engine).engine.name
    except NidplugError as error:
        yield Diagnosis(
            "FAIL", "model", str(error), "use --engine auto; if that fails, install nidplug again"
        )
    else:
        yield Diagnosis(
            "ok", "model", f"{model.name} is whole, and the {name} engine gives its stored outputs"
        )
    if on_gpu:
        yield from _gpu(model, engine)
    try:
        Policy.of(settings, model.classes)
    except (NidplugError, OSError) as error:
        yield Diagnosis("FAIL", "site", str(error), "correct local_nets or the allowlist")

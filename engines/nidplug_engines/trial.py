"""The child process in which a GPU library may crash: `trial ENGINE|plan MODEL_FOLDER`."""

import sys
from pathlib import Path

from nidplug_engines import plans
from nidplug_engines.choose import REFUSED, has_driver, load_here
from nidplug_engines.engine import EngineError


def _plan(folder: Path) -> Path:
    trt = plans.import_tensorrt()
    if not has_driver():
        if plans.is_rtx(trt):
            return plans.cached_plan(trt, folder, None)
        raise EngineError("TensorRT builds a plan only on the GPU that will run it, and there is no driver")
    from nidplug_engines.tensorrt import current_gpu

    if not plans.is_rtx(trt):
        load_here("tensorrt", folder)
    return plans.cached_plan(trt, folder, current_gpu())


def main(task: str, folder: str) -> int:
    try:
        print(_plan(Path(folder)) if task == "plan" else load_here(task, Path(folder)).name)
    except ModuleNotFoundError as error:
        print(
            f"{error.name} is not installed: install nidplug's [{'cuda' if task == 'cuda' else 'gpu'}] extra"
        )
    except EngineError as error:
        print(error)
    else:
        return 0
    return REFUSED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

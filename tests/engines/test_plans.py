"""TensorRT plans, built by the real TensorRT-RTX, which needs no GPU for that."""

import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from nidplug.model import BUILT_IN
from nidplug_engines import plans
from nidplug_engines.engine import MIXED_GRAPH, EngineError
from nidplug_engines.plans import Gpu
from tests.support.program import cli

rtx = pytest.importorskip("tensorrt_rtx_bindings", reason="TensorRT-RTX is not installed")

BEACONS = BUILT_IN / "beacons"
T4, A10, L4 = Gpu("T4", (7, 5), "13.0"), Gpu("A10", (8, 6), "13.0"), Gpu("L4", (8, 9), "13.0")


@pytest.fixture
def configs(monkeypatch):
    """The configuration of each build so far."""
    seen, build = [], rtx.Builder.build_serialized_network

    def recording(builder, network, config):
        seen.append(config)
        return build(builder, network, config)

    monkeypatch.setattr(rtx.Builder, "build_serialized_network", recording)
    return seen


def test_a_plan_is_built_without_tf32_and_for_stream_capture(configs):
    assert plans.cached_plan(rtx, BEACONS, L4).stat().st_size > (BEACONS / MIXED_GRAPH).stat().st_size / 2
    (config,) = configs
    assert not config.get_flag(rtx.BuilderFlag.TF32)
    assert config.get_flag(rtx.BuilderFlag.REQUIRE_USER_ALLOCATION)
    assert config.num_compute_capabilities == 0


@pytest.mark.parametrize("folder", [BUILT_IN, BEACONS], ids=["flows", "beacons"])
def test_turing_is_asked_for_by_name_and_its_refusal_is_explained(folder, configs, capfd):
    with pytest.raises(EngineError, match="use full TensorRT or the cuda engine"):
        plans.cached_plan(rtx, folder, T4)
    assert configs[0].get_compute_capability(0) == rtx.ComputeCapability.SM75
    assert "FP32 GEMM is not supported" in "".join(capfd.readouterr())


def test_plans_are_kept_apart_by_model_version_and_gpu(monkeypatch):
    monkeypatch.setattr(plans, "build", lambda *_: b"plan")

    def path(gpu, name="tensorrt", version="11.4", folder=BUILT_IN):
        return plans.cached_plan(SimpleNamespace(__name__=name, __version__=version), folder, gpu)

    others = [
        path(A10),
        path(L4, version="10.16"),
        path(Gpu("L4", (8, 9), "12.8")),
        path(L4, folder=BEACONS),
    ]
    assert len({path(L4), path(L4), *others}) == 5
    turing, *later = (path(gpu, "tensorrt_rtx") for gpu in (T4, A10, L4, None))
    assert turing not in later
    assert len(set(later)) == 1  # so a plan that was compiled with no GPU is used
    with pytest.raises(EngineError, match="V100 is older"):
        path(Gpu("V100", (7, 0), "12.8"), "tensorrt_rtx")


def test_compile_caches_both_plans_privately_and_rebuilds_a_damaged_one(monkeypatch):
    if plans.import_tensorrt() is not rtx:
        pytest.skip("another TensorRT comes first")
    done = cli("compile")
    plan, beacons = Path(done.stdout.strip()), Path(done.stderr.strip().rpartition("plan: ")[2])
    assert sorted(plan.parent.iterdir()) == sorted([plan, beacons])
    assert stat.S_IMODE(plan.parent.stat().st_mode) == 0o700
    built = plan.stat()
    beacons.write_bytes(b"damaged")
    monkeypatch.setattr(plans, "build", lambda *_: b"built again")
    assert plans.cached_plan(rtx, BEACONS, None).read_bytes() == b"built again"
    assert plans.cached_plan(rtx, BUILT_IN, None).stat().st_ino == built.st_ino
    plan.parent.chmod(0o777)
    assert "other users can write" in cli("compile").stderr

import tomllib
from pathlib import Path

import pytest

import epkit
from epkit import InvalidArgument, ProviderUnavailable
from epkit import OrtExecutionProviderDevicePolicy as Policy
from epkit.providers.registry import registry
from epkit_api import DeviceType, HardwareDevice, ProviderDevice
from tests.support.models import floats, node
from tests.support.providers import NumpyFactory, operators
from tests.support.saving import SaverFactory
from tests.support.toys import CPU, TOY, WEIGHT, Logged, close, open_session

NODES = [node("MatMul", "x w", "a"), node("Tanh", "a", "y", name="tanh")]


@pytest.fixture(autouse=True)
def only_the_fallback(fresh_registry):
    registry().entries = [registry().fallback]


def register(name, kind=None, automatic=False):
    factory = NumpyFactory(operators("MatMul"), name=name)
    device = ProviderDevice(HardwareDevice(type=kind), automatic=automatic)
    factory.get_supported_devices = lambda hardware: [device] if kind else []
    epkit.register_execution_provider(factory)


def chosen(options=None, providers=()):
    session = open_session(NODES, providers=providers, options=options)
    first = session.get_providers()[0]
    assert session.placement().counts()[first] == (2 if first == CPU else 1)
    return [name.removesuffix("ExecutionProvider") for name in session.get_providers()]


def test_the_default_takes_only_real_accelerators():
    register("Sim", DeviceType.CPU)
    register("Absent")
    register("Real", DeviceType.GPU, automatic=True)
    assert epkit.get_available_providers() == ["RealExecutionProvider", CPU]
    assert chosen() == ["Real", "CPU"]
    assert [device.ep_name[:3] for device in epkit.get_ep_devices()] == ["CPU", "Sim", "Rea"]


@pytest.mark.parametrize("unusable", ["absent", "TensorrtExecutionProvider"])
def test_an_unusable_provider_is_skipped_with_one_warning(unusable):
    register("Absent")
    with pytest.warns(RuntimeWarning, match=r"is not (available|installed)") as warnings:
        assert chosen(providers=[unusable, "cpu"]) == ["CPU"]
    assert [warning.filename for warning in warnings] == [open_session.__code__.co_filename]
    with pytest.raises(ProviderUnavailable, match=r"is not (available|installed)"):
        chosen(providers=[unusable])


@pytest.mark.parametrize(
    ("provider", "words"),
    [
        ("tyo", "Did you mean 'toy'"),
        ("TooyExecutionProvider", f"Did you mean '{TOY}'"),
        ("ToyExecutionProvder", f"Did you mean '{TOY}'"),
        (("toy", {"deviceid": 1}), "Did you mean 'device_id'"),
        (("toy", {"device_id": "one"}), "must be of type int"),
        (("toy", {"device_id": 2}), "one of 0, 1"),
    ],
)
def test_a_misspelling_is_an_error(provider, words):
    epkit.register_execution_provider(Logged())
    with pytest.raises(InvalidArgument, match=words):
        chosen(providers=[provider, "cpu"])


@pytest.mark.parametrize("name", ["CUDA", "OpenVINO", "QNN", "VitisAI"])
def test_naming_a_provider_that_is_not_installed_says_how_to_get_it(name):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert name.lower() in project["optional-dependencies"]
    session = open_session(NODES, providers=["cpu"])
    for given in (name.lower(), f"{name}ExecutionProvider"):
        words = rf'^{given} is not installed\. .* pip install "\.\[{name.lower()}\]"'
        for ask in (
            lambda provider: session.set_providers([provider]),
            session.register_execution_provider,
            lambda provider: epkit.get_model_compatibility(provider, ""),
        ):
            with pytest.raises(epkit.EpkitError, match=words):
                ask(given)


def test_an_option_beats_its_environment_variable(monkeypatch):
    monkeypatch.setenv("EPKIT_TOY_DEVICE_ID", "1")
    for options, device in [({}, 1), ({"device_id": 0}, 0)]:
        session = open_session(NODES, providers=[(Logged(), options)])
        assert session.get_input_memory_infos()[0].device_id == device


def test_registering_on_the_process():
    register("Mine", DeviceType.CPU)
    with pytest.raises(ProviderUnavailable, match="already provides"):
        register("Mine", DeviceType.CPU)
    assert chosen(providers=["mine"]) == ["Mine", "CPU"]
    epkit.unregister_execution_provider("mine")
    with pytest.raises(InvalidArgument, match="mine is not installed"):
        chosen(providers=["mine"])
    with pytest.raises(InvalidArgument, match="cannot be removed"):
        epkit.unregister_execution_provider("cpu")


def test_registering_on_a_session():
    session = open_session(NODES[:1], "a", ["cpu"])
    session.register_execution_provider(Logged(), {"device_id": 1})
    with pytest.raises(ProviderUnavailable, match="no chip"):
        session.register_execution_provider(SaverFactory(chip=0))
    assert session.get_provider_options() == {TOY: {"device_id": "1"}, CPU: {}}
    assert session.placement().counts() == {TOY: 1}
    x = epkit.OrtValue.ortvalue_from_numpy(floats(2, 8), "toy", 1)
    close(session.run(None, {"x": x})[0], floats(2, 8) @ WEIGHT)
    assert epkit.get_available_providers() == [CPU]


def test_forbidding_the_fallback():
    options = epkit.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    assert open_session(NODES[:1], "a", [Logged()], options).get_providers() == [TOY]
    with pytest.raises(epkit.Unsupported, match=r"(?s)'tanh'.*it has no Tanh.*disable_cpu_ep"):
        chosen(options, [Logged()])
    with pytest.raises(InvalidArgument, match="no other provider"):
        chosen(options, ["cpu"])


def test_adding_providers_to_the_options():
    epkit.register_execution_provider(Logged())
    register("Mine", DeviceType.CPU)
    cpu, _, second, _ = epkit.get_ep_devices()
    options = epkit.SessionOptions()
    assert not options.has_providers()
    options.add_provider_for_devices([second], {})
    options.add_provider("mine", {})
    assert options.has_providers()
    assert chosen(options) == ["Toy", "Mine", "CPU"]
    assert open_session(NODES, "y", (), options).get_input_epdevices() == [second]
    assert second.memory_info(epkit.OrtDeviceMemoryType.HOST_ACCESSIBLE) is None
    with pytest.warns(RuntimeWarning, match="overrides") as warnings:
        assert chosen(options, ["cpu"]) == ["CPU"]
    assert [warning.filename for warning in warnings] == [open_session.__code__.co_filename]
    for devices, words in [
        ([], "one or more"),
        ([cpu, second], "one provider's"),
        ([second], "already"),
    ]:
        with pytest.raises(InvalidArgument, match=words):
            options.add_provider_for_devices(devices, {})


@pytest.mark.parametrize(
    ("policy", "wanted"),
    [
        (Policy.DEFAULT, ["Gpu", "CPU"]),
        (Policy.PREFER_CPU, ["CPU"]),
        (Policy.PREFER_GPU, ["Gpu", "CPU"]),
        (Policy.MAX_PERFORMANCE, ["Gpu", "CPU"]),
        (Policy.PREFER_NPU, ["Npu", "CPU"]),
        (Policy.MAX_EFFICIENCY, ["Npu", "CPU"]),
        (Policy.MIN_OVERALL_POWER, ["Npu", "CPU"]),
    ],
)
def test_policies(policy, wanted):
    options = epkit.SessionOptions()
    options.set_provider_selection_policy(policy)
    assert chosen(options) == ["CPU"]
    register("Sim", DeviceType.CPU)
    register("Half", DeviceType.GPU)
    register("Gpu", DeviceType.GPU, automatic=True)
    register("Npu", DeviceType.NPU)
    assert chosen(options) == wanted


def test_a_delegate_chooses():
    register("Npu", DeviceType.NPU)
    options, seen = epkit.SessionOptions(), {}

    def delegate(devices, model, runtime, most):
        seen.update(model)
        return devices[::-1][:most]

    options.set_provider_selection_policy_delegate(delegate)
    assert chosen(options) == ["Npu", "CPU"]
    assert seen["graph_name"] == "test"
    options.set_provider_selection_policy_delegate(lambda *arguments: ["npu"])
    with pytest.raises(InvalidArgument, match="must return 1 to 8 devices"):
        chosen(options)


def test_grading_for_devices():
    epkit.register_execution_provider(SaverFactory(chip=2))
    devices = epkit.get_ep_devices()[1:]
    infos = ["other", "chip=2", "chip=1", "chip=3"]
    grades = [epkit.get_model_compatibility_for_ep_devices(devices, info) for info in infos]
    assert grades == list(epkit.OrtCompiledModelCompatibility)

"""Asking a plugin whether a compiled model suits its devices."""

from collections.abc import Sequence

from epkit_api import Compatibility
from epkit_bridge.abi import ffi
from epkit_bridge.host.devices import Offer
from epkit_bridge.host.handles import encoded
from epkit_bridge.host.instance import Instance
from epkit_bridge.host.library import NativeFactory
from epkit_bridge.host.settings import holding_messages
from epkit_bridge.host.status import check


def graded(factory: NativeFactory, info: str, offers: Sequence[Offer]) -> Compatibility:
    validate, out = factory.native.ValidateCompiledModelCompatibilityInfo, ffi.new("int*")
    if not validate:
        return Compatibility.EP_NOT_APPLICABLE
    hardware = [offer.hardware.pointer for offer in offers]
    with factory.lock:
        # A factory may pass the question to the last OrtEp that it made, even a released one.
        with holding_messages():
            living = factory.last_setup and Instance(factory, *factory.last_setup)
        status = validate(factory.native, hardware, len(hardware), encoded(info), out)
        del living
    check(status, f"{factory.name} failed to grade {info!r}")
    return Compatibility(out[0])

"""`epkit devices`."""

from collections.abc import Mapping
from dataclasses import asdict

import click

from epkit.cli.terminal import say, say_json
from epkit.diagnosis.inventory import DeviceReport, OptionReport, ProviderReport, inventory


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(as_json: bool) -> None:
    """List every provider, its devices and options, or why it is unusable."""
    reports = inventory()
    if as_json:
        say_json([asdict(report) for report in reports])
        return
    for index, report in enumerate(reports):
        if index:
            say()
        _say_provider(report)


def _say_provider(report: ProviderReport) -> None:
    version = f" {report.version}, by {report.vendor}," if report.version else ""
    say(f"{report.name}{version} from {report.origin}")
    if report.usable:
        when = "used by default" if report.default else "used only when named"
        say(f"  use     -p {report.short_name} ({when})")
    else:
        say(f"  UNUSABLE: {report.cause}")
        if report.cure:
            say(f"  cure    {report.cure}")
    for device in report.devices:
        say(f"  device  {_device(device)}")
    for option in report.options:
        say(f"  option  {_option(option)}")


def _device(device: DeviceReport) -> str:
    ids = f"[{device.vendor_id:04x}:{device.device_id:04x}]" if device.vendor_id else ""
    about = f"({_pairs(device.metadata, ', ')})" if device.metadata else ""
    selector = f"-o {_pairs(device.options, ' -o ')}" if device.options else ""
    return " ".join(filter(None, [device.type, device.vendor, ids, about, selector]))


def _option(option: OptionReport) -> str:
    kind = "|".join(map(str, option.choices)) or option.type
    return f"{option.name} ({kind}, default {option.default!r}): {option.help}"


def _pairs(values: Mapping[str, str], separator: str) -> str:
    return separator.join(f"{key}={value}" for key, value in values.items())

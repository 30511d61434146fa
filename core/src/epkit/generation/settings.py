"""How tokens are chosen: what the caller says, or else what the model's folder does."""

from typing import TypedDict

from epkit.generation.files import Fields
from epkit_api import InvalidArgument
from epkit_api.contract.options import suggestion
from epkit_api.toolkit.sampling import Sampler


class Settings(TypedDict, total=False):
    """None is the same as leaving one out."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    seed: int | None
    stop_tokens: list[int | str] | None


def sampler_for(defaults: Fields, settings: Settings) -> Sampler:
    for name in settings.keys() - Settings.__annotations__.keys():
        hint = suggestion(name, list(Settings.__annotations__))
        raise InvalidArgument(f"there is no setting '{name}'. {hint}")
    given = Fields(settings, "the settings").items
    draws = defaults.get("do_sample", False) or "top_k" in given or "top_p" in given
    return Sampler(
        temperature=given.get("temperature", defaults.get("temperature", 1.0) if draws else 0.0),
        top_k=given.get("top_k", defaults.get("top_k", 0)),
        top_p=given.get("top_p", defaults.get("top_p", 1.0) or 1.0),
        repetition_penalty=given.get("repetition_penalty", defaults.get("repetition_penalty", 1.0)),
        seed=given.get("seed"),
    )

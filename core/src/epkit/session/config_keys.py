"""Which session config entries are refused, and which look misspelt."""

from collections.abc import Mapping

from epkit.session.log import Log
from epkit_api import Unsupported

_ONLY_VALUE = {
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.save_model_format": "ONNX",
}
"""Any other value asks for tensors or files of a form that epkit lacks."""

_WITH_EFFECT = """
    ep.context_embed_mode ep.context_enable ep.context_file_path
    ep.context_model_external_initializers_file_name ep.context_node_name_prefix
    ep.share_ep_contexts ep.stop_share_ep_contexts epkit.max_rewrites
    epkit.disable_placement_by_cost epkit.trust_plans
    session.disable_cpu_ep_fallback session.fail_on_suboptimal_compiled_model
    session.model_external_initializers_file_folder_path
    session.optimized_model_external_initializers_file_name
    session.optimized_model_external_initializers_min_size_in_bytes session.use_env_allocators
""".split()


def check_config(entries: Mapping[str, str], log: Log) -> None:
    """Other keys pass in silence: they tune ONNX Runtime, or belong to a provider."""
    for key, value in entries.items():
        if key in _ONLY_VALUE and value != _ONLY_VALUE[key]:
            raise Unsupported(f"'{key}' can only be '{_ONLY_VALUE[key]}' here, got '{value}'")
        if key not in _WITH_EFFECT:
            import difflib

            for meant in difflib.get_close_matches(key, _WITH_EFFECT, n=1, cutoff=0.9):
                log.warn(f"the config entry '{key}' has no effect. Did you mean '{meant}'?")

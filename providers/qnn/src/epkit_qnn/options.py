"""Qualcomm's option names. One that is left empty is not passed on, so its default is theirs."""

from collections.abc import Mapping

from epkit_api import Option

_PERFORMANCE_MODES = """balanced burst default extreme_power_saver high_performance high_power_saver
    low_balanced low_power_saver power_saver sustained_high_performance""".split()
_SWITCHES = {
    "disable_file_mapped_weights": "Read a context binary into memory, and do not map it.",
    "dump_json_qnn_graph": "Write each QNN graph as JSON.",
    "dump_qnn_ep_input_graph": "Write each graph that the plugin is shown.",
    "dump_qnn_ir_dlc": "Write each QNN graph as a DLC file.",
    "enable_block_quant_weight_optimization": "Optimize weights that are quantized in blocks.",
    "enable_framework_op_trace": "Trace QNN's operators back to the model's.",
    "enable_htp_fp16_clamp_overflow": "Clamp what overflows float16.",
    "enable_htp_fp16_precision": "Compute float32 in float16.",
    "enable_htp_graph_splitting": "Let the compiler split a large graph.",
    "enable_htp_monolithic_lstm": "Keep an LSTM as one operator.",
    "enable_htp_spill_fill_buffer": "Share one spill-fill buffer among contexts.",
    "enable_vtcm_backup_buffer_sharing": "Share the VTCM backup buffer among contexts.",
    "extended_udma": "Use the extended UDMA mode.",
    "htp_bf16_enable": "Compute float32 in bfloat16.",
    "offload_graph_io_quantization": "Leave the first Quantize and last Dequantize to the CPU.",
    "skip_backend_op_validation": "Claim nodes without asking the backend.",
    "skip_qnn_version_check": "Accept a backend library of another version.",
}
_NUMBERS = {
    "device_id": "Which NPU, if there are several.",
    "htp_arch": "The NPU's architecture, such as 73.",
    "htp_graph_splitting_num_prepare_threads": "Threads that compile a split graph.",
    "htp_reused_io_limit_mb": "The most memory for reused inputs and outputs.",
    "num_graph_prepare_threads": "Threads that compile graphs.",
    "rpc_control_latency": "In microseconds.",
    "vtcm_mb": "The NPU's fast memory to use.",
}
_TEXTS = {
    "backend_path": "The backend's library. By default, the wheel's one for `backend_type`.",
    "dump_qnn_ep_input_graph_dir": "The folder for `dump_qnn_ep_input_graph`.",
    "dump_qnn_ir_dlc_dir": "The folder for `dump_qnn_ir_dlc`.",
    "htp_share_resource_optimization": "How contexts share resources.",
    "json_qnn_graph_dir": "The folder for `dump_json_qnn_graph`.",
    "op_packages": "Packages of custom operators.",
    "profiling_file_path": "Where QNN writes its profile.",
    "qnn_ir_backend_path": "The library for `dump_qnn_ir_dlc`.",
    "qnn_saver_path": "The library that records calls to QNN.",
    "soc_model": "The chip, by Qualcomm's number: 60 is the Snapdragon X Elite.",
}

OPTIONS = (
    Option("backend_type", str, "htp", "The NPU, or the GPU.", ("htp", "gpu")),
    Option("exact_integers", bool, True, "Refuse int64 values that may not fit in 32 bits."),
    Option("htp_graph_finalization_optimization_mode", int, None, "3 tries hardest.", (0, 1, 2, 3)),
    Option("htp_performance_mode", str, None, "Speed against power.", _PERFORMANCE_MODES),
    Option("profiling_level", str, None, "QNN's own.", ("off", "basic", "detailed", "optrace")),
    Option("qnn_context_priority", str, None, "Such as low, normal or high."),
    *(Option(name, bool, None, text) for name, text in _SWITCHES.items()),
    *(Option(name, int, None, text) for name, text in _NUMBERS.items()),
    *(Option(name, str, None, text) for name, text in _TEXTS.items()),
)


def as_text(options: Mapping[str, object]) -> dict[str, str]:
    """Those that are set, as the plugin reads them."""
    given = {name: value for name, value in options.items() if value not in (None, "")}
    return {k: str(int(v) if isinstance(v, bool) else v) for k, v in given.items()}

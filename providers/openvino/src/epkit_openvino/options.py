"""The provider's options. Those that ONNX Runtime's OpenVINO provider has keep its names."""

from epkit_api import Option

OPTIONS = (
    Option("device_type", str, "", "CPU, GPU, GPU.1 or NPU. By default a GPU if any, else CPU."),
    Option(
        "precision",
        str,
        "ACCURACY",
        "What floats are computed in. ACCURACY is FP32, except on an NPU, which has only FP16.",
        ("ACCURACY", "FP32", "FP16", "BF16"),
    ),
    Option(
        "exact_integers",
        bool,
        True,
        "False also claims integer arithmetic, which OpenVINO narrows, rounds or saturates.",
    ),
    Option("num_of_threads", int, 0, "Threads on the CPU. 0 follows intra_op_num_threads."),
    Option("num_streams", int, 0, "How many runs proceed at once. 0 leaves it to OpenVINO."),
    Option(
        "model_priority",
        str,
        "DEFAULT",
        "The model's claim on a GPU or NPU that it shares.",
        ("DEFAULT", "LOW", "MEDIUM", "HIGH"),
    ),
    Option("disable_dynamic_shapes", bool, False, "Compile for each shape, as on an NPU."),
    Option("enable_opencl_throttling", bool, False, "Spend less CPU time waiting for a GPU."),
    Option("enable_qdq_optimizer", bool, False, "Let the NPU's compiler rewrite QDQ groups."),
    Option("cache_dir", str, "", "A folder for OpenVINO's own cache, which has no checksums."),
    Option("load_config", str, "", "OpenVINO properties by device, as JSON or a JSON file's path."),
)

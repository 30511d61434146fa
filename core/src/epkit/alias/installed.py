"""The tools of the real onnxruntime package. They are plain Python, and run here as they are."""

from importlib.machinery import ModuleSpec, PathFinder

TOOLS = ("backend", "datasets", "quantization", "tools", "transformers")


def find_tool(name: str) -> ModuleSpec | None:
    """Found without importing the package, which would load its native library."""
    package = PathFinder.find_spec("onnxruntime")
    folders = list(package.submodule_search_locations or ()) if package else []
    return PathFinder.find_spec(f"onnxruntime.{name}", folders)


def missing(module: str) -> ModuleNotFoundError:
    # Under the module's own name, `from onnxruntime import tools` would replace the message.
    return ModuleNotFoundError(
        f"{module} is part of the onnxruntime package, which is not installed. "
        "Run pip install onnxruntime; its tools will run their sessions on epkit",
        name="onnxruntime",
    )


def outside_the_alias(module: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"epkit stands in for the text API of onnxruntime_genai here, and has no {module}. "
        "Run this step without the alias; epkit loads what the model builder writes",
        name="onnxruntime_genai",
    )

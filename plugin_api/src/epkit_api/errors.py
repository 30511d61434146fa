"""The one exception hierarchy of epkit and its providers."""


class EpkitError(Exception):
    """The base of every error that epkit raises."""


class InvalidModel(EpkitError):
    """The file is not a model, or the model breaks a rule of ONNX or a limit of epkit."""


class MissingModel(InvalidModel):
    """There is no file at the path."""


class NotAModel(InvalidModel):
    """The bytes are no whole ONNX file."""


class InvalidArgument(EpkitError, ValueError):
    """An input, an option or a name that the caller gave is wrong."""


class WrongType(InvalidArgument, TypeError):
    """The caller gave the wrong kind of Python object."""


class Unsupported(EpkitError):
    """The model is valid, but none of the session's providers can run it."""


class RunError(EpkitError):
    """An operator failed on the data of one run. The session stays usable."""


class Cancelled(RunError):
    """The run was asked to stop."""


class OutOfMemory(RunError, MemoryError):
    """An allocation was refused, while loading or running. Nothing is wrong with the model."""


class ProviderError(EpkitError):
    """A provider failed, or broke the contract."""


class ProviderUnavailable(ProviderError):
    """A provider cannot be used on this machine: why not, and what would help."""

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(cause, cure)
        self.cause = cause
        self.cure = cure

    def detached(self) -> "ProviderUnavailable":
        """A copy to keep or to raise again. A traceback would keep a whole session alive."""
        return ProviderUnavailable(self.cause, self.cure)

    def __str__(self) -> str:
        return f"{self.cause}. {self.cure}" if self.cure else self.cause

"""The runtimes, and the two ways in which a run in one of them comes to nothing."""

from dataclasses import dataclass
from importlib.util import find_spec

from convlab.support.browser import IN_BROWSER, NotInBrowser
from convlab.support.errors import ConvlabError


class RuntimeUnavailable(ConvlabError):
    """The runtime was not asked: it is not installed, or the graph cannot be handed to it."""


class _NoneInBrowser(NotInBrowser, RuntimeUnavailable):
    pass


class RuntimeFailure(ConvlabError):
    """The runtime was asked, and refused the model, failed on it, crashed or did not finish."""


@dataclass(frozen=True)
class Runtime:
    name: str  # also that of its adapter in worker.py
    title: str
    suffixes: tuple[str, ...]  # of the files that it runs; a graph is written as the first
    module: str
    requirement: str  # for pip
    resizes: bool = True  # whether its inputs may have other sizes than the file states

    @property
    def installed(self) -> bool:
        return not IN_BROWSER and find_spec(self.module) is not None

    def require_installed(self) -> None:
        if IN_BROWSER:
            raise _NoneInBrowser(self.title)
        if not self.installed:
            raise RuntimeUnavailable(
                f"{self.title} is not installed; get it with: pip install {self.requirement}"
            )


RUNTIMES = {
    runtime.name: runtime
    for runtime in (
        Runtime("litert", "LiteRT", (".tflite",), "ai_edge_litert", "ai-edge-litert"),
        Runtime("xnnpack", "LiteRT with XNNPACK", (".tflite",), "ai_edge_litert", "ai-edge-litert"),
        Runtime(
            "micro", "TFLite Micro", (".tflite",), "tflite_micro", '"tflite-micro>=0.dev0"', False
        ),
        Runtime("onnxruntime", "ONNX Runtime", (".onnx",), "onnxruntime", "onnxruntime"),
        Runtime("tensorflow", "TensorFlow", (".pb", ".pbtxt"), "tensorflow", "tensorflow"),
    )
}

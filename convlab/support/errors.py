"""The errors that a user can cause."""


class ConvlabError(Exception):
    """Names the file or node, what was expected and what was found."""


class GraphError(ConvlabError):
    """A node is ill-typed or cannot run."""

    def __init__(self, node: str, op: str, problem: str) -> None:
        super().__init__(node, op, problem)
        self.node, self.op, self.problem = node, op, problem

    def __str__(self) -> str:
        return f"node {self.node!r} ({self.op}): {self.problem}"


class NoKernel(GraphError):
    """A node may be sound, but convlab cannot run it."""


class FormatError(ConvlabError):
    """A file cannot be read, or a graph cannot be written in the format asked for."""


class LimitError(ConvlabError):
    """Something is larger than `convlab.limits` allows."""


class RuleError(ConvlabError):
    """A rule is unknown, does not apply where it was asked to, or has a bug."""


class ConvlabWarning(UserWarning):
    """The work was done, with a caveat."""

"""Every signature, state-dict key and repr of nn and optim, beside PyTorch's."""

import inspect
from operator import attrgetter

import pytest

import opforge
from opforge import _runtime_apis
from opforge_testing.checks.api_probes.layers import USES

pytestmark = pytest.mark.peers

NAMES = [
    name
    for name in _runtime_apis.names()
    if name.startswith(("nn.", "optim."))
    and not name.startswith("nn.Module.")
    and name not in ("nn.cross_entropy", "nn.mse_loss")  # PyTorch has these only in functional
]
LEFT_OUT = {
    "nn.Hardtanh": "min_value max_value",  # deprecated names for its bounds
}
AS_DOCUMENTED = {"nn.functional.one_hot": "tensor"}  # the name of the first parameter
ALSO_BY_POSITION = {"nn.functional.gelu"}
RELEASED_DEFAULTS = {"nn.Parameter": {"data": ()}}  # which means what None does


def parameters(function):
    return [
        (each.name, each.default) if each.kind is not each.VAR_POSITIONAL else ("*", None)
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
    ], {
        each.name: each.default
        for each in inspect.signature(function).parameters.values()
        if each.kind is each.KEYWORD_ONLY
    }


def their_signature(torch, name):
    """A built-in function has none, but its operator has a schema."""
    function = attrgetter(name)(torch)
    if inspect.isclass(function) and function.__init__ is torch.nn.Module.__init__:
        return [], {}  # it takes any arguments, only to refuse them
    if "max_pool" in name:  # a wrapper that chooses by return_indices
        function = attrgetter(f"{name}_with_indices")(torch)
    if not inspect.isbuiltin(function):
        return parameters(function)
    operator = getattr(torch.ops.aten, function.__name__)
    empty, positional, keywords = inspect.Parameter.empty, [], {}
    for each in getattr(operator, operator.overloads()[0])._schema.arguments:
        default = each.default_value if each.has_default_value() else empty
        if isinstance(default, list):  # one number for each axis, or none
            default = default[0] if default else None
        if each.kwarg_only:
            keywords[each.name] = default
        else:
            positional.append(
                (AS_DOCUMENTED.get(name, "input") if each.name == "self" else each.name, default)
            )
    return positional, keywords


@pytest.mark.parametrize("name", NAMES)
def test_the_signature_is_pytorchs(name):
    import torch

    positional, keywords = their_signature(torch, name)
    released = RELEASED_DEFAULTS.get(name, {})
    positional = [(each, released.get(each, default)) for each, default in positional]
    if name in ALSO_BY_POSITION:
        positional, keywords = [*positional, *keywords.items()], {}
    if left_out := LEFT_OUT.get(name, "").split():  # those after a gap can't go by position
        gap = [each for each, _ in positional].index(left_out[0])
        keywords |= {each: value for each, value in positional[gap:] if each not in left_out}
        positional = positional[:gap]
    assert parameters(attrgetter(name)(opforge)) == (positional, keywords)


@pytest.mark.parametrize("use", [use for use in USES if use.layer], ids=attrgetter("layer"))
def test_a_layers_state_and_repr_are_pytorchs(use):
    import torch

    def described(lib):
        layer = getattr(lib.nn, use.layer)(*use.settings)
        state = [(key, tuple(x.shape)) for key, x in layer.state_dict().items()]
        trained = [key for key, _ in layer.named_parameters()]
        return repr(layer), state, trained, parameters(layer.forward)

    assert described(opforge) == described(torch)

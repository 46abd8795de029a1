"""Every public name has a whole numpydoc docstring."""

import inspect
import re

import pytest
from examples import OWN_NAMES

import nearkin
from nearkin.search.backend import ALGORITHMS
from nearkin.search.metrics.registry import NAMES
from nearkin.utils.docstrings import fill_docstring

# The package's own layers call these, so they need no example.
PLUMBING = ("check_room_within", "find", "ids_within", "targets_of")


def public_objects():
    """Yield each public name, and each public method once, under the class that defines it."""
    seen = set()
    named = {name: getattr(nearkin, name) for name in OWN_NAMES}
    named |= {f"spatial.{name}": getattr(nearkin.spatial, name) for name in nearkin.spatial.__all__}
    for name, public in named.items():
        yield name, public
        for method, _ in inspect.getmembers(public, inspect.isroutine):
            if not inspect.isclass(public) or method.startswith("_"):
                continue
            owner = next(base for base in public.__mro__ if method in vars(base))
            # scikit-learn writes `set_fit_request` and the like into our classes.
            is_ours = getattr(vars(owner)[method], "__module__", "").startswith("nearkin")
            if is_ours and (owner, method) not in seen:
                seen.add((owner, method))
                yield f"{owner.__name__}.{method}", getattr(owner, method)


PUBLIC = dict(public_objects())
every_public_object = pytest.mark.parametrize("name", PUBLIC)


def sections(documented):
    summary, *parts = re.split(
        r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(documented) or "", flags=re.M
    )
    return {"Summary": summary} | dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section):
    """Return the type and the description of each name in a section."""
    found = re.findall(r"^\**(\w+) : (.+)((?:\n(?: .*)?$)*)", section, re.M)
    return {name: (kind, description.strip()) for name, kind, description in found}


@every_public_object
def test_every_parameter_has_a_type_a_default_and_a_description(name):
    parameters = dict(inspect.signature(PUBLIC[name]).parameters)
    parameters.pop("self", None)
    documented = entries(sections(PUBLIC[name]).get("Parameters", ""))
    assert sorted(documented) == sorted(parameters)
    for parameter, (kind, description) in documented.items():
        assert description, parameter
        if parameters[parameter].default is not inspect.Parameter.empty:
            assert "default=" in kind or "optional" in kind, parameter


@every_public_object
def test_there_is_a_summary_a_result_and_an_example(name):
    found = sections(documented := PUBLIC[name])
    assert found["Summary"].strip()
    if inspect.isclass(documented):
        assert entries(found.get("Attributes", "")), "no Attributes"
    elif inspect.signature(documented).return_annotation is not None:
        assert entries(found.get("Returns", "")), "no Returns"
    if name.rpartition(".")[2] not in PLUMBING:
        assert ">>>" in found.get("Examples", ""), "no Examples"


@every_public_object
def test_no_placeholder_is_left(name):
    assert "%(" not in (inspect.getdoc(PUBLIC[name]) or "")


@pytest.mark.parametrize(
    "name", ["Index", "KNeighborsClassifier", "KNeighborsRegressorCV", "kneighbors_graph"]
)
def test_every_metric_is_named(name):
    _, description = entries(sections(PUBLIC[name])["Parameters"])["metric"]
    assert set(re.findall(r'"(\w+)"', description)) == set(NAMES)


def test_every_algorithm_is_named():
    kind, _ = entries(sections(nearkin.Index)["Parameters"])["algorithm"]
    assert set(re.findall(r'"(\w+)"', kind)) == set(ALGORITHMS)


def test_a_text_takes_the_indentation_of_its_placeholder():
    def function():
        pass

    assert fill_docstring(function).__doc__ is None
    function.__doc__ = "100% plain\n  %(self)s"
    assert fill_docstring(function).__doc__ == "100% plain\n  self : object\n      This estimator."

"""Every public function, and every public method of a result, has a docstring whose example runs."""

import doctest
import inspect
import re
import typing

import pytest

import truegauge
import truegauge_flows
import truegauge_tasks
from support.projects import arrivals, customers
from truegauge.validation.intervals import Estimate


def unwrapped(public):
    return inspect.unwrap(getattr(public, "fn", public))


EXPORTED = [
    unwrapped(getattr(package, name))
    for package in (truegauge, truegauge_flows, truegauge_tasks)
    for name in package.__all__
]
RESULTS = [Estimate] + [
    typing.get_type_hints(each)["return"] for each in EXPORTED if inspect.isfunction(each)
]
RESULTS = [each for each in dict.fromkeys(RESULTS) if each.__module__.startswith("truegauge")]
METHODS = [
    method
    for result in RESULTS
    for name, method in inspect.getmembers(result, inspect.isfunction)
    if not name.startswith("_")
]
PUBLIC = list(dict.fromkeys(EXPORTED + METHODS))
IN_LIBRARY = [each for each in PUBLIC if each.__module__.startswith("truegauge.")]
IN_PROJECT = [each for each in PUBLIC if each not in IN_LIBRARY]


def name_of(public):
    return public.__qualname__


def run_example(public):
    """With no names given, as for a reader who pastes it."""
    example = doctest.DocTestParser().get_doctest(public.__doc__ or "", {}, name_of(public), None, None)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    outcome = runner.run(example, out=report.append)
    assert outcome.attempted, f"{name_of(public)} has no example"
    assert not outcome.failed, "".join(report)


@pytest.mark.parametrize("public", PUBLIC, ids=name_of)
def test_the_docstring_describes_each_argument_and_has_an_example(public):
    described, _, example = (inspect.cleandoc(public.__doc__ or "")).partition("\nExample:\n")
    assert described and ">>> " in example
    if inspect.isfunction(public):
        arguments = set(inspect.signature(public).parameters) - {"self"}
        assert set(re.findall(r"^    \**(\w+): ", described, re.M)) == arguments


@pytest.mark.parametrize("result", RESULTS, ids=name_of)
def test_a_result_says_what_it_is(result):
    # A dataclass without a docstring is given its signature as one.
    assert not result.__doc__.startswith(f"{result.__name__}(")


@pytest.mark.parametrize("public", IN_LIBRARY, ids=name_of)
def test_the_library_example_runs(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(public)


@pytest.mark.slow
def test_the_examples_of_flows_and_tasks_run_in_one_project(project):
    project.configure(validation={"technique": "kfold(3)"})
    project.write("history.csv", customers(300))
    project.write("incoming/rows.csv", arrivals(50))
    # The others need the champion that this one registers.
    first = unwrapped(truegauge_flows.evaluate_flow)
    for public in dict.fromkeys([first, *IN_PROJECT]):
        run_example(public)


@pytest.mark.parametrize("name", truegauge_flows.__all__)
def test_prefect_describes_a_flow_without_its_example(name):
    flow = getattr(truegauge_flows, name)
    assert flow.description == flow.fn.__doc__.splitlines()[0]

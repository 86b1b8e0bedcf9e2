"""The manual names every field and code that a user can meet."""

import ast
import re
from itertools import product
from pathlib import Path

import pytest
from pydantic import BaseModel

from jointpls import summary
from jointpls.request.spec import CrossValidation, JobSpec

ROOT = Path(__file__).parents[2]


def named(text):
    return set(re.findall(r"`(\w+)`", text))


def test_the_job_tables_list_exactly_the_fields_of_a_request():
    tables = re.findall(r"^\| Field.*?\n\n", (ROOT / "docs/jobs.md").read_text(), re.M | re.S)
    listed = named(
        " ".join(row.split("|")[1] for each in tables for row in each.splitlines()[2:-1])
    )
    assert listed == {*JobSpec.model_fields, *CrossValidation.model_fields}


@pytest.mark.parametrize(
    "model",
    [
        each
        for each in vars(summary).values()
        if isinstance(each, type)
        and issubclass(each, BaseModel)
        and each.__module__ == summary.__name__
    ],
)
def test_every_field_of_a_summary_is_described(model):
    page = "api.md" if model is summary.Progress else "results.md"
    assert model.model_fields.keys() <= named((ROOT / "docs" / page).read_text())


def nodes(tree, *kinds):
    return [node for node in ast.walk(tree) if isinstance(node, kinds)]


def texts(value, scope):
    """The strings that an expression can be. One that cannot be followed fails the test."""
    match value:
        case ast.Constant(str(text)):
            return {text}
        case ast.IfExp():
            return texts(value.body, scope) | texts(value.orelse, scope)
        case ast.FormattedValue():
            return texts(value.value, scope)
        case ast.JoinedStr():
            return set(map("".join, product(*(texts(part, scope) for part in value.values))))
        case ast.Attribute(attr="code") | ast.Subscript(slice=ast.Constant("code")):
            return set()  # Of a notice that was made elsewhere.
        case ast.Name(name):
            given = [each for target, each in assignments(scope) if ast.unparse(target) == name]
            if given or name == "code":  # A parameter's values are found where they are passed.
                return {text for each in given for text in texts(each, scope)}
    pytest.fail(f"Cannot tell which code {ast.unparse(value)} is, on line {value.lineno}.")


def assignments(scope):
    for node in nodes(scope, ast.Assign):
        (target, *_), value = node.targets, node.value
        unpacked = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
        yield from zip(target.elts, value.elts, strict=True) if unpacked else [(target, value)]


def code_places(functions):
    """For each that has a parameter named `code`, which one that is."""
    for function in functions:
        parameters = [each.arg for each in function.args.args if each.arg != "self"]
        if "code" in parameters:
            yield function.name, parameters.index("code")


def functions_in_scope(tree, trees):
    """Those that a module defines, or imports by name."""
    yield from (each for each in tree.body if isinstance(each, ast.FunctionDef))
    for line in nodes(tree, ast.ImportFrom):
        names = {each.name for each in line.names}
        theirs = nodes(trees[line.module], ast.FunctionDef) if line.module in trees else []
        yield from (each for each in theirs if each.name in names)


def codes_in(trees):
    """All that is passed for a parameter named `code`, by position or by name."""
    every = (each for tree in trees.values() for each in nodes(tree, ast.FunctionDef))
    anywhere = {"InputError": 0} | dict(code_places(every))
    for tree in trees.values():
        # These hide the functions of the same names in other modules.
        own = list(functions_in_scope(tree, trees))
        places = {name: anywhere[name] for name in anywhere.keys() - {each.name for each in own}}
        places |= code_places(own)
        for call in nodes(tree, ast.Call):
            called = ast.unparse(call.func)
            name = called.rpartition(".")[2]
            given = [each.value for each in call.keywords if each.arg == "code"]
            # A code comes with a message, which tells our errors' constructors from others'.
            if name in places and len(call.args) > 1 and called != "warnings.warn":
                given += call.args[places[name] :][:1]
            yield from (code for each in given for code in texts(each, tree))


def test_every_warning_and_error_is_described():
    trees = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
        for path in (ROOT / "jointpls").rglob("*.py")
    }
    codes = set(codes_in(trees))
    passed_in_each_way = {"cannot_tune", "empty_sets", "symbols_missing", "decoys_left_out"}
    passed_in_each_way |= {"wild_cells", "unknown_sheet", "samples_left_out", "newer_format"}
    passed_in_each_way |= {"list_not_found"}
    assert codes >= passed_in_each_way
    described = named("".join(path.read_text() for path in (ROOT / "docs").glob("*.md")))
    assert not codes - described

"""Every name, argument, flag and route of release 0fe2993 is still there, and answers as it did."""

import importlib
from operator import attrgetter

import pytest
from release import listing, uses
from release.recorded import lost, recorded

POSITIONAL = ("positional_only", "positional_or_keyword")


def broken_calls(then, now):
    """How a call that fitted the arguments ``then`` may fail or change meaning ``now``."""
    then, now = (
        {name: rest for name, *rest in (one.split(" ", 2) for one in side)} for side in (then, now)
    )
    order, new_order = ([n for n in side if side[n][0] in POSITIONAL] for side in (then, now))
    if new_order[: len(order)] != order:
        yield f"the order was {order}, and is {new_order}"
    for name, (kind, *default) in then.items():
        if kind.startswith("var_"):
            if [kind] not in now.values():
                yield f"it no longer takes *{name}"
        elif name not in now or now[name][0] not in (kind, "positional_or_keyword"):
            yield f"{name} is no longer {kind}"
        elif default and now[name][1:] != default:
            yield f"the default of {name} was {default}, and is {now[name][1:]}"
    for name, (kind, *default) in now.items():
        if name not in then and not default and not kind.startswith("var_"):
            yield f"{name} is new and required"


@pytest.mark.parametrize(
    ("now", "complaints"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4, **more: 0, 0),
        (lambda a, c=2, b=1, *, d=3: 0, 1),
        (lambda a, b=2, *, d=3: 0, 1),
        (lambda a, b=1: 0, 1),
        (lambda a, b=1, *, d=3, e: 0, 1),
        (lambda a, /, b=1, *, d=3: 0, 1),
    ],
)
def test_a_changed_signature_is_noticed(now, complaints):
    then = listing.describe(lambda a, b=1, *, d=3: 0)
    assert len(list(broken_calls(then, listing.describe(now)))) == complaints


def test_names_keep_their_arguments_and_values():
    objects, faults = listing.objects(), []
    for entry, then in recorded("names").items():
        owner, name = entry.split(" ")
        try:
            now = listing.describe(attrgetter(name)(objects[owner]), name)
        except AttributeError as error:
            faults.append(f"{entry}: {error}")
            continue
        if isinstance(then, list) and isinstance(now, list):
            faults += [f"{entry}: {fault}" for fault in broken_calls(then, now)]
        elif then is not None:
            faults += lost(then, now, entry)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("module", listing.MODULES)
def test_a_star_import_gives_what_it_gave(module):
    scope = {}
    exec(f"from {module} import *", scope)
    then = {entry.split(" ")[1] for entry in recorded("names") if entry.startswith(f"{module} ")}
    missing = {name for name in then - scope.keys() if "." not in name}
    for submodule in missing:
        importlib.import_module(f"{module}.{submodule}")


def test_commands_keep_their_flags():
    then = recorded("flags")
    commands = {entry.split()[0] for entry in then}
    now = {f"{c} {flag}": one for c in commands for flag, one in listing.flags(c).items()}
    assert not then.keys() - now.keys()
    for entry, new in now.items():
        needed = new["required"] and new["nargs"] not in ("*", "?")
        old = then.get(entry)
        assert not needed or (old and old["required"]), entry
        if old:
            assert (old["nargs"], new["nargs"]) in ((new["nargs"],) * 2, (None, "?")), entry
            assert not new["choices"] or set(old["choices"] or "?") <= set(new["choices"]), entry
            # None leaves the default to the model's task. The outputs below hold those defaults.
            assert new["default"] in (old["default"], None), entry


@pytest.mark.parametrize("name", uses.COMMANDS)
def test_a_command_prints_what_it_printed(name):
    assert not lost(recorded("commands")[name], uses.run(uses.COMMANDS[name]))


@pytest.mark.parametrize("name", uses.MEASURING_COMMANDS)
def test_a_measuring_command_keeps_its_keys(name):
    uses.run(uses.COMMANDS["inspect-yolo"])  # So that the cache lists something.
    now = uses.run(uses.MEASURING_COMMANDS[name])
    assert now["exit code"] == 0
    assert not set(recorded("measuring-commands")[name]) - uses.key_paths(now)


def test_the_server_answers_as_it_did():
    assert not lost(recorded("server"), uses.served())

"""Pickles and copies of stored types."""

import copy
import dataclasses
import pickle
import pickletools
import subprocess
import sys
import typing

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gdcore as gd
from gdcore._storage import document, layouts, storable
from tests.saved.objects import OBJECTIVES, probe
from tests.saved.runs import FOLDER, RUNS, own_schedule

PROBLEM, OPTIONS = RUNS["adam"]


class OwnAdam(gd.Adam):
    pass


class Trainer:
    def __init__(self):
        self.rule = gd.SGD(self.rate)

    def rate(self, step):
        return 0.5


def again(value):
    return pickle.loads(pickle.dumps(value))


def gdcore_modules_in(pickled):
    words = [word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)]
    return {word for word in words if word.startswith("gdcore")}


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
def test_a_pickled_result_names_no_module_that_might_move(name):
    objective, options = RUNS[name]
    result = gd.minimize(objective, epochs=2, **options)
    assert gdcore_modules_in(pickle.dumps(result)) == {"gdcore._storage"}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_pickled_objective_comes_back_whole_from_its_stored_names(name):
    objective = OBJECTIVES[name]
    assert gdcore_modules_in(pickle.dumps(objective)) == {"gdcore._storage"}
    assert again(objective).__getstate__().keys() == objective.__getstate__().keys()
    assert_array_equal(probe(name, again(objective)), probe(name, objective))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_result_goes_on_with_the_same_bits(protocol):
    result = gd.minimize(PROBLEM, epochs=2, **OPTIONS)
    result.label = "a user's own note"
    opened = pickle.loads(pickle.dumps(result, protocol))
    assert opened.label == result.label
    whole = gd.minimize(PROBLEM, epochs=4, **OPTIONS)
    assert_array_equal(gd.resume(opened, PROBLEM, epochs=2).x, whole.x)


def test_joblib_can_map_a_results_arrays_from_disk(tmp_path):
    result = gd.minimize(PROBLEM, epochs=2, **OPTIONS)
    joblib.dump(result, tmp_path / "result")
    mapped = joblib.load(tmp_path / "result", mmap_mode="r")
    assert isinstance(mapped.model.coef, np.memmap)
    assert_array_equal(*(gd.resume(each, PROBLEM, epochs=1).x for each in (mapped, result)))


def test_a_copy_shares_its_arrays_and_a_deep_copy_does_not():
    result = gd.minimize(PROBLEM, epochs=2, **OPTIONS)
    assert copy.copy(result).x is result.x
    twin = copy.deepcopy(result)
    assert_array_equal(twin.model.coef, result.model.coef)
    assert not np.shares_memory(twin.model.coef, result.model.coef)


def test_a_users_own_schedules_and_subclasses_are_kept():
    assert again(gd.SGD(own_schedule)).lr is own_schedule
    assert copy.deepcopy(gd.SGD(lambda step: 0.25)).lr(0) == 0.25
    assert again(OwnAdam(0.5)) == OwnAdam(0.5)
    for rule in (again(Trainer()).rule, again(Trainer().rule)):
        assert rule.lr.__self__.rule is rule


def test_a_newer_pickle_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(document, "VERSION", document.VERSION + 1)
        pickled = pickle.dumps(gd.Adam())
    with pytest.raises(ValueError, match=r"newer .* upgrade gdcore"):
        pickle.loads(pickled)


@pytest.mark.parametrize(
    ("version", "kind"), [(1, "settings"), (1, "models"), (1, "estimators"), (2, "models")]
)
def test_a_pickle_opens_before_gdcore_is_imported(version, kind):
    program = "import pickle, sys; print(len(pickle.load(open(sys.argv[1], 'rb'))))"
    path = FOLDER / f"version-{version}" / "pickles" / f"{kind}.pickle"
    output = subprocess.check_output([sys.executable, "-c", program, path])
    assert int(output) == len(pickle.loads(path.read_bytes()))


def test_an_old_pickle_of_a_loaded_run_still_asks_for_the_lost_schedule():
    lost = pickle.loads(b"cgdcore._storage\nLostCallable\n)\x81.")  # as 0.1.0 wrote it
    with pytest.raises(ValueError, match="pass the rule again"):
        gd.minimize(PROBLEM, optimizer=gd.SGD(lost), epochs=1)


def test_every_stored_type_has_annotations_to_check_a_file_against():
    for kind, layout in layouts.BY_TYPE.items():
        if dataclasses.is_dataclass(kind):  # the others are only ever pickled
            assert typing.get_type_hints(kind).keys() >= set(layout.attributes.values())


def test_a_field_cannot_be_left_out_of_the_format():
    with pytest.raises(TypeError, match="must name exactly"):
        storable("pair", "first")(dataclasses.make_dataclass("Pair", ["first", "second"]))

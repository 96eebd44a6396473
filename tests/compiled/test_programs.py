"""The compiler alone, against torch."""

import pytest
import torch

from tests.compiled.programs import PROGRAMS, calls_left, check_functions, check_program, compiled
from tests.helpers import same_bits
from vecrl.env import random
from vecrl.errors import RunError


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "num_envs"), PROGRAMS)
def test_a_random_program_gives_what_torch_does(seed, num_envs):
    """With 3 or 4 environments, other dimensions are as long as theirs."""
    step = check_program(seed, num_envs)
    assert num_envs in (3, 4) or len(calls_left(step)) < len(step.program.trace.calls) / 2


@pytest.mark.slow
def test_the_functions_give_the_nearest_float_for_any_input():
    check_functions()


@pytest.mark.slow
def test_draws_have_the_same_bits_as_in_torch():
    streams = random.Streams(1, 20_000, torch.device("cpu"))
    draws = random.Random(streams)

    def work():
        streams.restart_numbering()
        return draws.uniform(-2.0, 3.0, 2), draws.normal(shape=8), draws.integers(-5, 2**30)

    step = compiled(work, 20_000)
    assert all(map(same_bits, step(), work()))
    assert not calls_left(step)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x, ids: x.gather(1, ids[:, None]), "an index is 1000, in a dimension of size 3"),
        (lambda x, ids: torch.ones(50, 2)[ids], "an index is 1000, in a dimension of size 50"),
        (lambda x, ids: x[:, 0].clone().index_add_(0, ids, x[:, 1]), "an index is 1000, in a dimension of size 5"),
        (lambda x, ids: x.long() // (ids[:, None] - 1000), "an integer is divided by 0"),
    ],
)
def test_a_bad_index_names_its_line(use, message):
    x, ids = torch.ones(5, 3), torch.tensor([0, 2, 1, 1, 0])
    step = compiled(lambda: use(x, ids), 5)
    step()
    ids[3] = 1000
    with pytest.raises(RunError, match=f"test_programs.py, line {use.__code__.co_firstlineno}: {message}"):
        step()
    ids[3] = 1
    assert torch.equal(step(), use(x, ids))


def test_a_bad_index_in_the_traced_step_names_its_line_too():
    x, use = torch.ones(5, 3), lambda: x[:, torch.tensor([-4])]
    with pytest.raises(RunError, match=f"line {use.__code__.co_firstlineno}: an index is -4, in a dimension of size 3"):
        compiled(use, 5)()

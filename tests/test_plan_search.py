"""The search over mixes, against trying every mix. No simulation runs here."""

from itertools import islice, product
from math import inf, sqrt
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lapis_sim.studies.planning.search import Axis, Search, Verdict


def searched(axes, judge, checks=100, running=False, guesses=0):
    def run(point, ahead):
        assert all(0 <= n <= axis.most for n, axis in zip(point, axes, strict=True))
        list(islice(ahead, guesses))
        return judge(point)

    search = Search(axes, run, running)
    search.cheapest_mix()
    search.check_neighbours(2)
    search.check_cheaper(checks)
    search.check_neighbours(2)
    return search


def all_mixes(axes):
    return product(*(range(axis.most + 1) for axis in axes))


def price(axes, mix):
    return sum(n * axis.price for n, axis in zip(mix, axes, strict=True))


def brute_force(axes, judge):
    verdicts = {mix: judge(mix) for mix in all_mixes(axes)}
    costs = (price(axes, mix) + own.running_cost for mix, own in verdicts.items() if own.meets)
    return min(costs, default=inf)


def found_cost(search):
    return inf if search.best is None else search.cost(search.best)


def steady_site(random, offers, most):
    """Two needs, such as cores and GPUs, of which each offer covers some."""
    axes = [Axis(most, random.randint(3, 40)) for _ in range(offers)]
    gives = [[random.choice([0, 1, 2, 5, 8]) for _ in axes] for _ in range(2)]
    needs = [random.uniform(0, 0.4) * most * sum(row) for row in gives]

    def judge(mix):
        had = (sum(map(int.__mul__, mix, row)) for row in gives)
        return Verdict(all(map(float.__le__, needs, had)))

    return axes, judge


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 9)), min_size=1, max_size=3), st.data())
def test_a_small_case_is_exact_however_erratic_it_is(offers, data):
    axes = [Axis(*offer) for offer in offers]
    costs = st.integers(0, 20) if (running := not all(a.price for a in axes)) else st.just(0)
    verdicts = {mix: Verdict(data.draw(st.booleans()), data.draw(costs)) for mix in all_mixes(axes)}
    search = searched(axes, verdicts.get, running=running)
    assert found_cost(search) == brute_force(axes, verdicts.get)
    assert search.untried() == (0, 0)


@pytest.mark.parametrize(("offers", "most"), [(1, 500), (2, 60), (3, 14)])
def test_where_more_does_no_harm_few_runs_find_the_cheapest(seeds, offers, most):
    for seed in seeds(30):
        axes, judge = steady_site(Random(seed), offers, most)
        search = searched(axes, judge)
        assert found_cost(search) == brute_force(axes, judge)
        assert len(search.verdicts) < 250


def test_what_was_not_tried_is_counted_rightly(seeds):
    for seed in seeds(30):
        axes, steady = steady_site(random := Random(seed), 2, 25)
        flipped = {mix for mix in all_mixes(axes) if random.random() < 0.1}

        def judge(mix, steady=steady, flipped=flipped):
            return Verdict(steady(mix).meets != (mix in flipped))

        search = searched(axes, judge, checks=5)
        cheaper = {m for m in all_mixes(axes) if price(axes, m) < found_cost(search)}
        cheaper -= search.verdicts.keys()
        misses = [mix for mix, own in search.verdicts.items() if not own.meets]
        below = [m for m in cheaper if any(m[0] <= a and m[1] <= b for a, b in misses)]
        assert search.untried() == (len(cheaper), len(below))
        assert set(search.neighbours(2)) <= search.verdicts.keys()
        assert found_cost(searched(axes, judge, checks=700)) == brute_force(axes, judge)


def test_the_search_alone_comes_close_in_a_large_range(seeds):
    for seed in seeds(10):
        axes, judge = steady_site(Random(seed), 2, 150)
        assert found_cost(searched(axes, judge, checks=0)) <= 1.03 * brute_force(axes, judge)


def test_nodes_are_bought_as_long_as_they_spare_more_than_they_cost():
    def judge(mix):
        nodes, cap = mix
        return Verdict(nodes + cap >= 150, 20_000 / (nodes + 10) * sqrt(min(cap, 120) / 120))

    axes = [Axis(200, 4.0), Axis(200, 0.0)]
    assert found_cost(searched(axes, judge, running=True)) == brute_force(axes, judge)


def test_an_offer_that_spoils_every_mix_is_left_out():
    axes = [Axis(1000, 1.0)] * 3
    search = searched(axes, lambda mix: Verdict(mix[0] >= 70 and not mix[1] and mix[2] >= 30))
    assert search.best == (70, 0, 30)


def test_guesses_change_nothing(seeds):
    for seed in seeds(10):
        axes, judge = steady_site(Random(seed), 3, 30)
        alone, ahead = (searched(axes, judge, guesses=n) for n in (0, 20))
        assert list(alone.verdicts) == list(ahead.verdicts)

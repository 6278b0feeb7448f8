"""The genetic search for a set of distinct maps."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from tqdm import trange

CROSSOVER, MUTATION = 0.5, 0.1


def offspring(mother: np.ndarray, father: np.ndarray, maps: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform crossover. A gene that mutates, or repeats another, becomes a map that the child lacks."""
    child = np.where(rng.random(len(mother)) < CROSSOVER, mother, father)
    kept = np.zeros(len(child), bool)
    kept[np.unique(child, return_index=True)[1]] = True
    kept &= rng.random(len(child)) >= MUTATION
    free = np.ones(maps, bool)
    free[child[kept]] = False
    child[~kept] = rng.choice(np.flatnonzero(free), (~kept).sum(), replace=False)
    return child


def search(
    fitness: Callable[[np.ndarray], float],
    maps: int,
    genes: int,
    population: int,
    generations: int,
    seed: int,
    title: str = "search",
) -> tuple[np.ndarray, np.ndarray]:
    """The best set of maps, and each generation's best and mean fitness."""
    rng = np.random.default_rng(seed)
    members = [rng.choice(maps, genes, replace=False) for _ in range(population)]
    scores, history = np.array([fitness(member) for member in members]), []
    for _ in trange(generations, desc=title, mininterval=1):
        chances = scores - scores.min() + 1e-6  # raw scores are so alike that they would hardly select
        parents = rng.choice(population, (population - 1, 2), p=chances / chances.sum())
        children = [offspring(members[mother], members[father], maps, rng) for mother, father in parents]
        members = [members[scores.argmax()], *children]
        scores = np.array([scores.max(), *map(fitness, children)])
        history.append((scores.max(), scores.mean()))
    return np.sort(members[scores.argmax()]), np.array(history)

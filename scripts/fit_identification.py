"""Fit the weights of the identification score: python scripts/fit_identification.py TEXT_DIR [NAME...] [--seed N]

TEXT_DIR comes from reference_text.py. The named tokenizers, or all in the catalogue, write samples, and
every fingerprint judges each of them. The script only prints: verdicts depend on `scores.COEFFICIENTS`.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import held_out
from shardlens import ShardlensError, tokenizers
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer, catalogue
from shardlens.tokenizers.identification import fingerprint, scores

RIDGE = 1e-3  # keeps the fit finite where a feature is constant or the classes don't overlap
NEWTON_STEPS, TOLERANCE = 100, 1e-8


@dataclass(frozen=True)
class Trials:
    """One row for each sample and each fingerprint that judged it."""

    features: Array  # the columns are in the order of scores.COEFFICIENTS
    is_writer: Array  # whether the fingerprint's tokenizer wrote the sample
    pairs: Array


def _judged(ids: Array, writer: str) -> Iterator[tuple[list[float], bool, int]]:
    pairs = scores.distinct_pairs(ids)
    for name in catalogue.CATALOGUE:
        if name != writer and catalogue.related(name, writer):  # they share ids, so it is neither right nor wrong
            continue
        bigrams = fingerprint.load(name)
        first, second = bigrams.known_pairs(*pairs)
        if len(first) >= scores.FEWEST_SCORED:
            features = scores.features(bigrams.weights, first, second)
            yield [features[feature] for feature in scores.COEFFICIENTS], name == writer, len(first)


def trials(writers: Sequence[Tokenizer], sources: held_out.Sources, seed: int) -> Trials:
    rows: list[tuple[list[float], bool, int]] = []
    for writer in writers:
        for _, runs in held_out.samples(writer, sources, seed):
            for ids in runs:
                rows += _judged(ids, writer.name)
    if not rows:
        raise SystemExit("There is nothing to sample: give a folder from reference_text.py, and tokenizers that load.")
    return Trials(*(np.array(column) for column in zip(*rows, strict=True)))


def fit(features: Array, labels: Array) -> Array:
    """Logistic regression by Newton's method."""
    coefficients = np.zeros(features.shape[1])
    for _ in range(NEWTON_STEPS):
        probability = np.exp(-np.logaddexp(0, -features @ coefficients))
        gradient = features.T @ (probability - labels) + RIDGE * coefficients
        hessian = (features.T * probability * (1 - probability)) @ features + RIDGE * np.eye(len(coefficients))
        step = np.linalg.solve(hessian, gradient)
        coefficients -= step
        if np.abs(step).max() < TOLERANCE:
            return coefficients
    raise SystemExit(f"The fit did not converge in {NEWTON_STEPS} steps.")


def fits(tried: Trials, coefficients: Array) -> Array:
    """`Score.fits` for each trial."""
    return np.asarray((tried.features @ coefficients > scores.FITS) & (tried.pairs >= scores.FEWEST_PAIRS))


def measures(tried: Trials, coefficients: Array) -> dict[str, str]:
    log_odds, accepted = tried.features @ coefficients, fits(tried, coefficients)
    loss = np.logaddexp(0, np.where(tried.is_writer, -log_odds, log_odds)).mean()
    return {
        "log loss": f"{loss:.4f}",
        "accuracy": f"{np.mean(accepted == tried.is_writer):.2%}",
        "right tokenizer fits": f"{accepted[tried.is_writer].mean():.2%}",
        "wrong tokenizer fits": f"{accepted[~tried.is_writer].mean():.2%}",
    }


def main(root: Path, names: Sequence[str], seed: int) -> None:
    writers = []
    for name in names:
        try:
            writers.append(tokenizers.load(name))
        except ShardlensError as error:
            print(f"left out: {error.message}")
    tuning, measuring = (trials(writers, sources, seed) for sources in held_out.halves(root))
    shipped, fitted = np.array(list(scores.COEFFICIENTS.values())), fit(tuning.features, tuning.is_writer)

    print(f"{len(writers)} tokenizers, {len(tuning.pairs):,} trials to fit on, {len(measuring.pairs):,} to measure on")
    print("| | shipped | fitted |")
    for feature, old, new in zip(scores.COEFFICIENTS, shipped, fitted, strict=True):
        print(f"| {feature} | {old:.1f} | {new:.1f} |")
    of_shipped, of_fitted = measures(measuring, shipped), measures(measuring, fitted)
    for measure in of_shipped:
        print(f"| {measure} | {of_shipped[measure]} | {of_fitted[measure]} |")
    print(f"The two disagree on {np.sum(fits(measuring, shipped) != fits(measuring, fitted)):,} trials.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text_dir", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help="catalogue tokenizers")
    parser.add_argument("--seed", type=int, default=1, help="places the samples")
    arguments = parser.parse_args()
    if strangers := set(arguments.names) - set(catalogue.CATALOGUE):
        parser.error(f"not in the catalogue: {', '.join(sorted(strangers))}")
    main(arguments.text_dir, arguments.names or list(catalogue.CATALOGUE), arguments.seed)

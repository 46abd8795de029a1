"""How good the model is, and whether it beats its rivals, in words that need no statistics."""

from dataclasses import dataclass, replace

from nearkin.rules.scores import FOR_CLASSES, NAMES, Score, formatted
from nearkin.studies.results import ClassResult, Interval, Leak, Scores, Verdict
from nearkin.utils.errors import listed

# A gain can be real and still of little use: it may remove under this share of guessing's error.
_SLIGHT = {True: 0.2, False: 0.1}  # for classes, and for quantities
_STRONG = 2 / 3
MEANINGS = {
    "accuracy": "the share of right answers",
    "balanced_accuracy": "the share of right answers, with every class counting equally",
    "f1": "how well each class is both found and told apart, on average",
    "roc_auc": "how often a row of a class ranks above a row of another; 0.5 is chance",
    "average_precision": "how pure the rows are that rank highest for a class",
    "log_loss": "how far the probabilities are from the truth; lower is better",
    "rmse": "the size of an error, with large ones counting more",
    "mae": "the average size of an error",
    "r2": "the share of the variation that is explained",
}


@dataclass(frozen=True)
class Rival:
    name: str
    scores: Scores
    gains: dict[str, Interval]  # the model's, over this rival


def judged_by(score: Score) -> str:
    """Return the score, among those with intervals, that is closest to the one optimised."""
    return {"f1": "balanced_accuracy", "r2": "rmse"}.get(score.name, score.name)


def verdict(
    score: Score,
    intervals: dict[str, Interval],
    guess: Rival,
    rivals: list[Rival],
    classes: list[ClassResult],
) -> Verdict:
    """Claim a difference only where its 95% interval excludes zero. One score decides."""
    main = judged_by(score)
    other = next(name for name in intervals if name != main)
    gain = guess.gains[main]
    room = guess.scores[main] if Score(main).is_a_loss else 1 - guess.scores[main]  # type: ignore[arg-type]
    outcome, sentence = "better", f"It beats {guess.name}."
    if gain.sign < 0:
        outcome, sentence = "worse", f"It does worse than {guess.name}."
    elif gain.sign == 0:
        outcome, sentence = "unclear", f"The test does not show that it beats {guess.name}."
    elif guess.gains[other].sign < 0:
        won, lost = _in_a_sentence(main), _in_a_sentence(other)
        outcome, sentence = "mixed", f"It beats {guess.name} in {won}, at a cost in {lost}."
    elif gain.value < _SLIGHT[score.is_for_classes] * room:
        outcome, sentence = "slightly better", f"It is only slightly better than {guess.name}."
    missed = [c.label for c in classes if c.recall is not None and c.recall < 0.5]
    headline = [
        _in_plain_words(main, intervals, guess),
        *[sentence] * (outcome not in ("better", "mixed")),
    ]
    headline += [f"It misses most rows of {listed(missed, 4)}."] * bool(missed)
    details = [sentence] * (outcome == "mixed") + [
        f"{NAMES[name]}, {MEANINGS[name]}, is {formatted(name, intervals[name].value)} "
        f"(95% interval {formatted(name, intervals[name].low)} to "
        f"{formatted(name, intervals[name].high)}). "
        f"Guessing gets {formatted(name, guess.scores[name])}."
        for name in (main, other)
    ]
    details += [_comparison(main, rival) for rival in rivals]
    is_strong = outcome == "better" and not missed and gain.value >= _STRONG * room
    return Verdict(outcome, " ".join(headline), details, is_strong)  # type: ignore[arg-type]


def _in_plain_words(main: str, intervals: dict[str, Interval], guess: Rival) -> str:
    name = main if main == "balanced_accuracy" else "accuracy" if "accuracy" in intervals else "mae"
    ours, theirs = formatted(name, intervals[name].value), formatted(name, guess.scores[name])
    if name == "mae":
        return f"The model is typically off by {ours}, where guessing is off by {theirs}."
    how = " in the average class" * (name == "balanced_accuracy")
    return f"The model is right {ours} of the time{how}, where guessing gets {theirs}."


def on_new_rows(
    found: Verdict, score: Score, guess: str, gains: dict[str, Interval] | None
) -> Verdict:
    """Take back a gain that the test rows with no copy in training do not bear out."""
    if found.outcome in ("worse", "unclear") or (gains and gains[judged_by(score)].sign > 0):
        return found
    headline = f"The model beats {guess} only on test rows that have a copy in training."
    return Verdict("unclear", headline, found.details, False)


def with_leaks(
    found: Verdict,
    score: Score,
    leaks: list[Leak],
    without: Scores,
    intervals: dict[str, Interval],
    guess: Rival,
) -> Verdict:
    name, them = judged_by(score), "them" if leaks[1:] else "it"
    headline = (
        f"{listed([leak.column for leak in leaks])} may leak the answer: {_in_a_sentence(name)} is "
        f"{formatted(name, without[name])} without {them} and "
        f"{formatted(name, intervals[name].value)} with {them}, where guessing gets "
        f"{formatted(name, guess.scores[name])}."
    )
    return replace(
        found, headline=headline, details=[found.headline, *found.details], is_strong=False
    )


def _in_a_sentence(name: str) -> str:
    return NAMES[name] if NAMES[name].isupper() else NAMES[name].lower()


def signed(name: str, change: float) -> str:
    """Spell a change in a score; for shares, in percentage points."""
    size = f"{100 * abs(change):.1f}" if name in FOR_CLASSES else formatted(name, abs(change))
    return ("−" if change < 0 else "+") + size


def _comparison(name: str, rival: Rival) -> str:
    gain, unit = rival.gains[name], " points" if name in FOR_CLASSES else ""
    how = {-1: "does better than", 0: "is not clearly different from", 1: "does worse than"}[
        gain.sign
    ]
    return (
        f"{rival.name[0].upper()}{rival.name[1:]} {how} the neighbours, with "
        f"{_in_a_sentence(name)} {formatted(name, rival.scores[name])} (the neighbours gain "
        f"{signed(name, gain.low)} to {signed(name, gain.high)}{unit})."
    )

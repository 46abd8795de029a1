"""Whether the model beats guessing and a linear model, in words."""

from dataclasses import dataclass

from nearkin.rules.scores import FOR_CLASSES, NAMES, Score, formatted
from nearkin.studies.results import ClassResult, Interval, Leak, Scores, Verdict
from nearkin.utils.errors import listed

# A gain can be real and still of little use: it may remove under this share of guessing's error.
_SLIGHT = {True: 0.2, False: 0.1}  # for classes, and for quantities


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
    linear: Rival,
    classes: list[ClassResult],
) -> Verdict:
    """Claim a difference only where its 95% interval excludes zero. One score decides."""
    main = judged_by(score)
    (other,) = set(intervals) - {main}
    details = [
        f"{NAMES[name]} is {formatted(name, intervals[name].value)} (95% interval "
        f"{formatted(name, intervals[name].low)} to {formatted(name, intervals[name].high)}). "
        f"Guessing gets {_comparison(name, guess)}."
        for name in (main, other)
    ]
    details.append(f"In {_in_a_sentence(main)}, {linear.name} gets {_comparison(main, linear)}.")
    if missed := [c.label for c in classes if c.recall is not None and c.recall < 0.5]:
        details.append(
            f"The model misses most test rows of {len(missed)} of the {len(classes)} classes: "
            f"{listed(missed, 8)}."
        )

    gain = guess.gains[main]
    if gain.sign < 0:
        return Verdict("worse", f"The model does worse than {guess.name}.", details)
    if gain.sign == 0:
        return Verdict(
            "unclear", f"The test does not show that the model beats {guess.name}.", details
        )
    if guess.gains[other].sign < 0:
        won, lost = _in_a_sentence(main), _in_a_sentence(other)
        headline = f"The model beats {guess.name} in {won}, at a cost in {lost}."
        return Verdict("mixed", headline, details)
    room = 1 - guess.scores[main] if score.is_for_classes else guess.scores[main]
    if gain.value < _SLIGHT[score.is_for_classes] * room:
        return Verdict(
            "slightly better", f"The model is only slightly better than {guess.name}.", details
        )
    return Verdict("better", f"The model beats {guess.name}.", details)


def on_new_rows(
    found: Verdict, score: Score, guess: str, gains: dict[str, Interval] | None
) -> Verdict:
    """Take back a gain that the test rows with no copy in training do not bear out."""
    if found.outcome in ("worse", "unclear") or (gains and gains[judged_by(score)].sign > 0):
        return found
    headline = f"The model beats {guess} only on test rows that have a copy in training."
    return Verdict("unclear", headline, found.details)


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
    return Verdict(found.outcome, headline, [found.headline, *found.details])


def _in_a_sentence(name: str) -> str:
    return NAMES[name].lower() if name in FOR_CLASSES else NAMES[name]


def signed(name: str, change: float) -> str:
    """Spell a change in a score; for shares, in percentage points."""
    size = f"{100 * abs(change):.1f}" if name in FOR_CLASSES else formatted(name, abs(change))
    return ("−" if change < 0 else "+") + size


def _comparison(name: str, rival: Rival) -> str:
    gain, unit = rival.gains[name], " points" if name in FOR_CLASSES else ""
    size, how = signed(name, gain.value)[1:], "worse" if gain.value < 0 else "better"
    return (
        f"{formatted(name, rival.scores[name])}, so the model is {size}{unit} {how} "
        f"(gain {signed(name, gain.low)} to {signed(name, gain.high)})"
        + ("" if gain.sign else ", which could be chance")
    )

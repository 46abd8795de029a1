"""Whether the model beats always naming the commonest class, in words."""

from nearkin.readers.errors import listed, quoted
from nearkin.studies.results import ClassResult, Gain, Gains, Scores, Verdict

# A gain can be real and still of little use: it may put right under a fifth of guessing's errors.
_SLIGHT_SHARE_OF_ERRORS = 0.2


def verdict(
    test: Scores, baseline: Scores, gain: Gains, commonest: str, classes: list[ClassResult]
) -> Verdict:
    """Claim a difference only where its 95% interval excludes zero."""
    details = [
        _comparison("Accuracy", test.accuracy, baseline.accuracy, gain.accuracy),
        _comparison(
            "Balanced accuracy",
            test.balanced_accuracy,
            baseline.balanced_accuracy,
            gain.balanced_accuracy,
        ),
    ]
    if missed := [c.label for c in classes if c.recall is not None and c.recall < 0.5]:
        details.append(
            f"The model misses most test rows of {len(missed)} of the {len(classes)} classes: "
            f"{listed(missed, 8)}."
        )

    guessing = f"always answering {quoted(commonest)}"
    plain, balanced = _sign(gain.accuracy), _sign(gain.balanced_accuracy)
    if plain > 0 and balanced >= 0:
        if gain.accuracy.value < _SLIGHT_SHARE_OF_ERRORS * (1 - baseline.accuracy):
            headline = f"The model is only slightly more accurate than {guessing}."
            return Verdict("slightly better", headline, details)
        return Verdict("better", f"The model beats {guessing}.", details)
    if balanced > 0:
        how = "less accurate" if plain < 0 else "not clearly more accurate"
        headline = f"The model is {how} than {guessing}, but its balanced accuracy is higher."
        return Verdict("mixed", headline, details)
    if plain > 0:
        headline = (
            f"The model is more accurate than {guessing}, but its balanced accuracy is lower."
        )
        return Verdict("mixed", headline, details)
    if plain < 0 or balanced < 0:
        return Verdict("worse", f"The model does worse than {guessing}.", details)
    return Verdict("unclear", f"The test does not show that the model beats {guessing}.", details)


def _sign(gain: Gain) -> int:
    return (gain.low > 0) - (gain.high < 0)


def _comparison(name: str, score: float, baseline: float, gain: Gain) -> str:
    doubt = "" if _sign(gain) else ", which could be chance"
    return (
        f"{name} is {score:.1%} against the baseline's {baseline:.1%}: {100 * gain.value:+.1f} "
        f"points (95% interval {100 * gain.low:+.1f} to {100 * gain.high:+.1f}){doubt}."
    )

"""A report's findings in plain sentences."""

from assumptio.display.tables import interval
from assumptio.report.section import Section


def summarise(section: Section) -> str:
    """Give the baseline, then each tipping point."""
    model, baseline = section.model, section.model.baseline
    found = f"{interval(baseline.pieces)}" + ("" if baseline.empty else f" ({baseline.sharpness})")
    if section.interval is not None and not section.interval.empty:
        found += f", {100 * section.level:g}% confidence set {interval(section.interval.pieces)}"
    sentences = [f"At the baseline, the {model.surface.basis.label} is {found}."]
    sentences += [tip.headline().split("\n")[0] for tip in section.tipping_points]
    if len(model.parameters) > 1 and section.curve is None:
        sentences.append("It has several parameters, so a tipping point needs Section(path=...).")
    return " ".join(sentences)

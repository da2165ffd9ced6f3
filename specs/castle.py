"""Did castle-doctrine laws raise homicide, if states' trends need not be parallel?

Data: US states from 2000 to 2010, from Cheng and Hoekstra (2013). Each state passed its law at its
own date, or never. Run with `assumptio run specs/castle.py`; it needs the `examples` extra.
"""

from causaldata import castle

import assumptio as asm

states = castle.load_pandas().data
# `post` starts with a law's first full year. The law took effect during the year before.
first_full_year = states["year"].where(states["post"] == 1).groupby(states["sid"]).transform("min")
states["law"] = states["year"] >= first_full_year - 1

study = asm.Study(
    "law -> l_homicide; law <-> l_homicide",
    asm.DynamicATT("law", "l_homicide", periods=[0, 1, 2]),
    data=asm.Data(states, unit="sid", time="year"),
    assume=asm.ParallelTrends(window=(-5, 2)),
    labels={"law": "a castle-doctrine law", "l_homicide": "log homicide rate"},
)

report = asm.Report(
    study.relax(asm.RelativeMagnitudes()),  # shocks after the laws, as large as those before
    study.relax(asm.Smoothness()),  # a gap in trends that bends slowly
    title="Castle-doctrine laws and homicide",
)

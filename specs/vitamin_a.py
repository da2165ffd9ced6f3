"""Do vitamin A supplements save children's lives, when a fifth of those offered them took none?

Data: the trial in northern Sumatra of Sommer and Zeger (1991), as tabled by Balke and Pearl (1997).
Villages were randomised, but the table gives no village, so the intervals treat children as
independent and are too short. Run with `assumptio run specs/vitamin_a.py`.
"""

import pandas as pd

import assumptio as asm

children = pd.DataFrame(
    [
        (0, 0, 0, 74),
        (0, 0, 1, 11514),
        (1, 0, 0, 34),
        (1, 0, 1, 2385),
        (1, 1, 0, 12),
        (1, 1, 1, 9663),
    ],
    columns=["offered", "took", "survived", "count"],
)
data = asm.Data(children, counts="count")
graph = "offered -> took -> survived; took <-> survived"
labels = {"offered": "assignment", "took": "taking vitamin A", "survived": "survival"}

everyone = asm.Study(graph, asm.ATE("took", "survived"), data=data, labels=labels)
takers = asm.Study(graph, asm.ATT("took", "survived"), data=data, labels=labels)
harmed = asm.Violated(asm.MTR(), name="harmed")
direct = asm.Violated(asm.NoEdge("offered", "survived"), name="direct")

report = asm.Report(
    asm.Section(everyone, title="All children, with nothing assumed but the trial's design"),
    asm.Section(everyone.relax(harmed), title="All children, if the supplement harms few"),
    asm.Section(takers.relax(direct), title="Those who took it, if the offer itself affects few"),
    title="Vitamin A and child survival",
)

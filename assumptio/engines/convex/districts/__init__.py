"""Programs compiled by district, for graphs with more independence than one linear program can hold.

A district is a set of variables that hidden causes join. Districts respond independently, so the
probability of any counterfactual event is a sum of products, with one factor from each district (Tian
and Pearl 2002; Duarte et al. 2024). The ``Program`` is the usual one, and the assumptions state their
usual constraints. Only its columns differ: each stands for one such product.

``mechanisms`` says which variables get unknowns, ``unknowns`` evaluates terms over them, and
``data_rows`` ties them to the cells. ``compiling`` builds the program, ``search`` solves it, and
``surface`` answers. ``choice`` decides when all this is needed.
"""

"""Classic results, each as it is declared and as it was published, for the tests and the timings."""

import sympy
from sympy import Max, Min, sqrt

import assumptio as asm

T, Y, U = map(asm.Var, "TYU")
ATE = asm.ATE("T", "Y")
RATIO = asm.RiskRatio("T", "Y")
PLAIN = asm.Standardized()
HIDDEN = "T -> Y; T <-> Y"
OMITTED = "U [latent]; U -> {T Y}; T -> Y"
M_GRAPH = "U [latent]; V [latent]; U -> {T M}; V -> {M Y}; T -> Y"
RANGE = asm.Support(asm.Parameter("a", None), asm.Parameter("b", None))


def beta(edge):
    return asm.coef(*edge).symbol


def variance(node):
    return asm.noise(node).symbol


a, b, odds, se, sp = sympy.symbols("a b Lambda sensitivity specificity")
e = asm.P(T == 1).symbol
m0, m1 = (asm.E(Y, t == T).symbol for t in (0, 1))
p0, p1 = (asm.P(Y == 1, t == T).symbol for t in (0, 1))


def amplification():
    """Pearl (2010)."""
    study = asm.Study(f"{OMITTED}; Z -> T", ATE)
    return study.bias(asm.OLS(["Z"]), standardized=True), beta("UT") * beta("UY") / (
        1 - beta("ZT") ** 2
    )


def m_bias():
    """Ding and Miratrix (2015)."""
    path = beta("UT") * beta("UM") * beta("VM") * beta("VY")
    formula = asm.Study(M_GRAPH, ATE).bias(asm.OLS(["M"]), standardized=True)
    return formula, -path / (1 - (beta("UT") * beta("UM")) ** 2)


def m_bias_unit_disturbances():
    """Cinelli, Forney and Pearl (2022)."""
    formula = asm.Study(M_GRAPH, ATE).bias(asm.OLS(["M"])).subs({asm.noise(v): 1 for v in "TMUV"})
    ut, um, vm, vy = map(beta, ("UT", "UM", "VM", "VY"))
    return formula, -ut * um * vm * vy / (1 + ut**2 + um**2 + vm**2 + ut**2 * vm**2)


def butterfly():
    """Ding and Miratrix (2015)."""
    formula = asm.Study(f"{M_GRAPH}; M -> {{T Y}}", ATE).bias(asm.OLS(["M"]), standardized=True)
    path = beta("UT") * beta("UM") * beta("VM") * beta("VY")
    return formula, -path / (1 - (beta("UT") * beta("UM") + beta("MT")) ** 2)


def butterfly_unadjusted():
    formula = asm.Study(f"{M_GRAPH}; M -> {{T Y}}", ATE).bias(asm.OLS([]), standardized=True)
    left = beta("UT") * beta("UM") * beta("MY")
    return formula, left + beta("MT") * beta("VM") * beta("VY") + beta("MT") * beta("MY")


def attenuation():
    """Spearman (1904)."""
    formula = asm.Study("T -> Y", ATE).bias(asm.OLS(), asm.Mismeasured("T"), relative=True)
    return formula, variance("T") / (variance("T") + sympy.Symbol("error_variance"))


def vanderweele_arah():
    """VanderWeele and Arah (2011), theorem 1, for one stratum."""

    def term(t):
        effect = asm.E(Y, (t == T) & (U == 1)).symbol - asm.E(Y, (t == T) & (U == 0)).symbol
        return effect * (asm.P(U == 1, t == T).symbol - asm.P(U == 1).symbol)

    return asm.Study(OMITTED, ATE).bias(PLAIN), term(1) - term(0)


def binary_confounder():
    """Schlesselman (1978)."""
    ratio, control, treated = (each.symbol for each in asm.BinaryConfounder().parameters)
    formula = asm.Study(OMITTED, RATIO).bias(PLAIN, asm.BinaryConfounder())
    return formula, (1 + (ratio - 1) * treated) / (1 + (ratio - 1) * control)


def misread_outcome():
    se0, se1, sp0, sp1 = (each.symbol for each in asm.Misclassified("Y", by="T").parameters)
    formula = asm.Study("T -> Y", ATE).bias(PLAIN, asm.Misclassified("Y", by="T"))
    return formula, (1 - sp1) * (1 - p1) - (1 - se1) * p1 - (1 - sp0) * (1 - p0) + (1 - se0) * p0


def misread_exposure():
    formula = asm.Study("T -> Y", ATE).bias(PLAIN, asm.Misclassified("T"), relative=True)
    recorded = 1 - sp + (se + sp - 1) * e
    return formula, (se + sp - 1) * e * (1 - e) / (recorded * (1 - recorded))


def selection():
    s00, s01, s10, s11 = sympy.symbols("p_00 p_01 p_10 p_11")
    formula = asm.Study("T -> Y; {T Y} -> S; S [selected]", RATIO).bias(PLAIN)
    r0 = s01 / s00
    r1 = s11 / s10
    return formula, r1 / r0 * (1 + (r0 - 1) * p0) / (1 + (r1 - 1) * p1)


def _worst_case(high, low):
    return e * m1 + (1 - e) * high - (1 - e) * m0 - e * low


def manski():
    """Manski (1990)."""
    return asm.Study(HIDDEN, ATE, assume=RANGE).formula(), (_worst_case(a, b), _worst_case(b, a))


def manski_response():
    """Manski (1997)."""
    return asm.Study(HIDDEN, ATE, assume=[RANGE, asm.MTR()]).formula(), (0, _worst_case(b, a))


def manski_pepper_selection():
    """Manski and Pepper (2000)."""
    return asm.Study(HIDDEN, ATE, assume=[RANGE, asm.MTS()]).formula(), (_worst_case(a, b), m1 - m0)


def manski_pepper():
    return asm.Study(HIDDEN, ATE, assume=[asm.MTR(), asm.MTS()]).formula(), (0, m1 - m0)


def binary_msm():
    """Dorn, Guo and Kallus (2025), for an outcome that is 0 or 1."""

    def least(p):
        return Max(1 - odds + odds * p, p / odds)

    def most(p):
        return Min(1 - 1 / odds + p / odds, odds * p)

    ends = [
        e * p1 + (1 - e) * f(p1) - (1 - e) * p0 - e * g(p0)
        for f, g in ((least, most), (most, least))
    ]
    return asm.Study(HIDDEN, ATE).relax(asm.MSM()).formula(), tuple(ends)


def e_value():
    """VanderWeele and Ding (2017)."""
    bounds = asm.Study(HIDDEN, RATIO).relax(asm.RiskRatioConfounder()).formula()
    ratio = sympy.Symbol("estimate")
    return bounds.solve(["rr_tu", "rr_uy"], equals=1), ratio + sqrt(ratio * (ratio - 1))


def robustness_value():
    """Cinelli and Hazlett (2020)."""
    bounds = asm.published(0.0973, se=0.0233, dof=783).relax(asm.PartialR2()).formula()
    estimate, error, dof = sympy.symbols("estimate se dof")
    f = estimate / (error * sqrt(dof))
    return bounds.solve(["r2_treatment", "r2_outcome"], equals=0), (
        sqrt(f**4 + 4 * f**2) - f**2
    ) / 2


CLASSICS = [
    amplification, m_bias, m_bias_unit_disturbances, butterfly, butterfly_unadjusted, attenuation,
    vanderweele_arah, binary_confounder, misread_outcome, misread_exposure, selection, manski,
    manski_response, manski_pepper_selection, manski_pepper, binary_msm, e_value, robustness_value,
]  # fmt: skip


def ends(formula, published):
    """Return (ours, theirs) for the one expression, or for each end."""
    if isinstance(published, tuple):
        return list(zip(formula.expr, map(sympy.sympify, published), strict=True))
    return [(formula.expr, published)]


def is_equal(ours, theirs):
    """Whether two expressions are one, once the candidates of each maximum are multiplied out."""

    def plain(expr):
        return expr.replace(
            lambda part: isinstance(part, Max | Min),
            lambda part: part.func(*map(sympy.expand, part.args)),
        )

    return sympy.simplify(plain(ours) - plain(theirs)) == 0

"""The causal graph, and the questions that it answers without data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations

import networkx as nx

from assumptio.errors import InputError, Refused, listing
from assumptio.graph import id_algorithm, identification
from assumptio.graph.diagram import Diagram, Names
from assumptio.graph.findings import AdjustmentSet, AdjustmentSets, Instruments
from assumptio.graph.separation import NONE, Nodes


class Graph(Diagram):
    """A causal DAG, in which every absent edge is an assumption.

    ``a -> b`` is a direct cause and ``a <-> b`` an unnamed latent common cause. Where a method's
    ``x`` and ``y`` are left out, the nodes tagged ``exposure`` and ``outcome`` stand in.

    Parameters
    ----------
    text : str or path
        dagitty, DOT or GML text, or the name of a file that holds it.
    latent : str or iterable of str, optional
        Unobserved nodes, beside those with the tag ``[latent]``.

    References
    ----------
    Pearl, J. (2009). *Causality*, 2nd edition. Cambridge University Press.

    Examples
    --------
    >>> graph = asm.Graph("age -> {smoking death}; smoking -> death")
    >>> graph.adjustment_sets("smoking", "death")
    {'age'}
    """

    def d_separated(self, a: Names, b: Names, given: Names = ()) -> bool:
        """Say whether some nodes block every path between two sets of others.

        Parameters
        ----------
        a, b : str or iterable of str
            The two sets.
        given : str or iterable of str, optional
            The nodes conditioned on.

        Returns
        -------
        bool
        """
        first, second, held = map(self.resolve, (a, b, given))
        if shared := first & second | (first | second) & held:
            raise InputError(f"{listing(sorted(shared))} is in two of the three sets; keep one.")
        return bool(nx.is_d_separator(self._expanded, set(first), set(second), set(held)))

    def independences(self) -> Iterator[tuple[str, str, Nodes]]:
        """List the conditional independences of measured variables that the graph implies.

        Yields
        ------
        tuple
            (a, b, given), for each minimal set of measured nodes that separates a from b.
        """
        for a, b in combinations(sorted(self.dag.observed), 2):
            ends = frozenset([a]), frozenset([b])
            for given in self.dag.minimal_separators(*ends, NONE, self.dag.observed):
                yield a, b, given

    def _ends(self, x: Names | None, y: Names | None) -> tuple[Nodes, Nodes]:
        causes = self.tagged("exposure") if x is None else self.resolve(x)
        effects = self.tagged("outcome") if y is None else self.resolve(y)
        if not causes or not effects or causes & effects:
            raise InputError(
                "Name an exposure and a different outcome, or tag them [exposure] and [outcome]."
            )
        return causes, effects

    def back_door(
        self, x: Names | None = None, y: Names | None = None, *, direct: bool = False
    ) -> identification.BackDoor:
        """Return the graph without the first edge of each causal path.

        Parameters
        ----------
        x, y : str or iterable of str, optional
            The treatments and the outcomes.
        direct : bool, default False
            Whether to ask about the controlled direct effect, and not the total one.

        Returns
        -------
        BackDoor
            The proper back-door graph, on which the searches for covariates run.
        """
        causes, effects = self._ends(x, y)
        selected = self.tagged("selected") - causes
        return identification.BackDoor(self.dag, causes, effects, selected, direct=direct)

    def adjustment_sets(
        self,
        x: Names | None = None,
        y: Names | None = None,
        *,
        direct: bool = False,
        limit: int | None = None,
    ) -> AdjustmentSets:
        """Find the minimal valid adjustment sets that hold every node tagged ``adjusted``.

        A set is valid when it holds no descendant of a node on a causal path and blocks every
        other path (Shpitser, VanderWeele and Robins 2010).

        Parameters
        ----------
        x, y : str or iterable of str, optional
            The treatments and the outcomes.
        direct : bool, default False
            Whether to ask about the controlled direct effect, and not the total one.
        limit : int, optional
            The most sets to list.

        Returns
        -------
        AdjustmentSets
            An iterator, which is false if no set exists.

        Examples
        --------
        >>> asm.Graph("x -> y").adjustment_sets("x", "y")
        no adjustment needed
        >>> asm.Graph("x -> y; x <-> y").adjustment_sets("x", "y")
        no adjustment set exists: a non-causal path between treatment and outcome stays open
        """
        door = self.back_door(x, y, direct=direct)
        forced = self.tagged("adjusted")
        reason = ""
        if next(door.minimal_sets(forced), None) is None:
            reason = door.objection(forced) or ""
            fitting = forced & door.allowed
            if fitting != forced and not door.objection(fitting):
                left = AdjustmentSet(fitting) or "the empty set"
                reason += f"; removing {listing(sorted(forced - fitting))} leaves {left} valid"
        if self.descendants(door.x).isdisjoint(door.y):
            zero = "the graph has no causal path, so it says that the effect is zero"
            reason = f"{reason}; {zero}" if reason else zero
        return AdjustmentSets(door.minimal_sets(forced), limit, reason)

    def is_adjustment_set(
        self, x: Names, y: Names, given: Names = (), *, direct: bool = False
    ) -> bool:
        """Say whether adjusting for some covariates identifies the effect.

        Parameters
        ----------
        x, y : str or iterable of str
            The treatments and the outcomes.
        given : str or iterable of str, optional
            The covariates.
        direct : bool, default False
            Whether to ask about the controlled direct effect, and not the total one.

        Returns
        -------
        bool
        """
        return self.back_door(x, y, direct=direct).objection(self.resolve(given)) is None

    def canonical_set(self, x: Names | None = None, y: Names | None = None) -> Nodes | None:
        """Return the permitted ancestors of x and y, if adjusting for them is valid.

        Parameters
        ----------
        x, y : str or iterable of str, optional
            The treatments and the outcomes.

        Returns
        -------
        frozenset of str or None
            None says that no set is valid.
        """
        return self.back_door(x, y).canonical_set()

    def optimal_set(
        self, x: Names | None = None, y: Names | None = None, *, minimal: bool = False
    ) -> Nodes | None:
        """Return the valid adjustment set of least asymptotic variance.

        It is the parents of the nodes on causal paths (Henckel, Perkovic and Maathuis 2022).

        Parameters
        ----------
        x, y : str or iterable of str, optional
            The treatments and the outcomes.
        minimal : bool, default False
            Whether to take the best of the minimal sets, which exists whenever any set does.

        Returns
        -------
        frozenset of str or None
            None if one of those parents is latent, or no set is valid.
        """
        door = self.back_door(x, y)
        return door.optimal_minimal_set() if minimal else door.optimal_set()

    def instruments(self, x: str | None = None, y: str | None = None) -> Instruments:
        """Find the measured nodes that reach x, and reach y only through x, given some covariates.

        Parameters
        ----------
        x, y : str, optional
            The treatment and the outcome.

        Returns
        -------
        Instruments
            A dict from each instrument to covariates given which it is one.

        Examples
        --------
        >>> asm.Graph("u -> {y w}; w -> z -> x -> y", latent="u").instruments("x", "y")
        'z' given {'w'}
        """
        return Instruments(self.back_door(x, y).instruments())

    def is_instrument(self, z: str, x: str, y: str, given: Names = ()) -> bool:
        """Say whether a node is an instrument.

        Parameters
        ----------
        z, x, y : str
            The node, the treatment and the outcome.
        given : str or iterable of str, optional
            The covariates conditioned on.

        Returns
        -------
        bool
        """
        self.resolve(z)
        return self.back_door(x, y).is_instrument(z, self.resolve(given))

    def front_door_set(self, x: Names | None = None, y: Names | None = None) -> Nodes | None:
        """Find mediators that meet the front-door criterion (Pearl 1995).

        Parameters
        ----------
        x, y : str or iterable of str, optional
            The treatments and the outcomes.

        Returns
        -------
        frozenset of str or None
        """
        return identification.front_door_set(self.dag, *self._ends(x, y))

    def is_front_door(self, mediators: Names, x: Names, y: Names) -> bool:
        """Say whether some mediators meet the front-door criterion.

        Parameters
        ----------
        mediators : str or iterable of str
            The mediators.
        x, y : str or iterable of str
            The treatments and the outcomes.

        Returns
        -------
        bool
        """
        return identification.is_front_door(self.dag, *self._ends(x, y), self.resolve(mediators))

    def mixed(self, order: Iterable[str] | None = None) -> id_algorithm.MixedGraph:
        """Return the latent projection as adjacency sets, for the ID algorithm.

        Parameters
        ----------
        order : iterable of str, optional
            The nodes, causes first. The default is ``order``.

        Returns
        -------
        MixedGraph
        """
        projected = self.project() if self.latent else self
        siblings: dict[str, set[str]] = {name: set() for name in projected.nodes}
        for a, b in projected.bidirected:
            siblings[a].add(b)
            siblings[b].add(a)
        measured = tuple(name for name in order or self.order if name in siblings)
        return id_algorithm.MixedGraph(measured, projected._directed.pred, siblings)

    def districts(self) -> list[Nodes]:
        """Return the sets of measured variables that hidden causes join, also called c-components.

        Returns
        -------
        list of frozenset of str

        Examples
        --------
        >>> [sorted(each) for each in asm.Graph("x -> m -> y; x <-> y").districts()]
        [['x', 'y'], ['m']]
        """
        return self.mixed().districts(self.dag.observed)

    def identify(
        self, x: Names | None = None, y: Names | None = None, given: Names = ()
    ) -> id_algorithm.Identification:
        """Write P(y | do(x), given) in observed probabilities, or show that nothing can.

        Parameters
        ----------
        x, y : str or iterable of str, optional
            The treatments, which may come in sequence, and the outcomes.
        given : str or iterable of str, optional
            Variables to condition on, as they are under the intervention.

        Returns
        -------
        Identification
            True if the effect is identified. It has the ``expression``, or else the ``hedges``.

        References
        ----------
        Shpitser and Pearl (2008). Complete identification methods for the causal hierarchy.
        Journal of Machine Learning Research 9, 1941-1979.

        Examples
        --------
        >>> asm.Graph("x -> m -> y; x <-> y").identify("x", "y")
        P(y | do(x)) = sum over m [P(m | x) sum over x' [P(x') P(y | x', m)]]
        >>> bool(asm.Graph("x -> y; x <-> y").identify("x", "y"))
        False
        """
        causes, effects = self._ends(x, y)
        held = self.resolve(given)
        if shared := held & (causes | effects):
            raise InputError(f"{listing(sorted(shared))} is a treatment or an outcome already.")
        if hidden := (causes | effects | held) & self.latent:
            raise InputError(f"{listing(sorted(hidden))} is latent; name measured variables.")
        if selected := self.tagged("selected"):
            raise Refused(
                f"The sample is selected on {listing(sorted(selected))}; ID does not apply."
            )
        exchanged = id_algorithm.exchangeable_conditions(self.dag, causes, effects, held)
        return id_algorithm.identify(self.mixed(), [*causes], [*effects], [*held], exchanged)

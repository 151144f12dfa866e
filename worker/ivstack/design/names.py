"""The columns that a spec names, matched to the data's."""

from collections.abc import Callable, Iterable, Sequence

from ivstack.data.naming import repeated
from ivstack_schemas.learners import Learner
from ivstack_schemas.problem import ProblemError, did_you_mean, quoted
from ivstack_schemas.spec import Placebo, Spec, parts

Matcher = Callable[[str, Iterable[str]], list[str]]


def match_names(spec: Spec, columns: Sequence[str]) -> Spec:
    """`spec` with each column spelt as in the data."""
    if twice := repeated(columns):
        raise ProblemError(
            "duplicate_column", f"The data have more than one column named {quoted(twice)}."
        )
    column = _matcher(columns, "in the data set")
    roles = {
        "outcome": column("outcome", [spec.outcome]),
        "treatments": column("treatments", spec.treatments),
        "instruments": column("instruments", spec.instruments),
        "controls": column("controls", spec.controls),
    }
    design = {
        field: column(field, [name])[0]
        for field in ("weights", "fold_column")
        if (name := getattr(spec, field))
    }
    groups = {
        field: ["^".join(column(field, parts(name, columns))) for name in names]
        for field, names in [("fixed_effects", spec.fixed_effects), ("cluster", spec.cluster_names)]
    }
    _refuse_two_roles(roles)
    for field, names in (groups | {field: [name] for field, name in design.items()}).items():
        for role in ("outcome", "treatments"):  # A control may also have one of these roles.
            _refuse_two_roles({role: roles[role], field: names})
    subset = column("subset", spec.subset)
    variable = _matcher([name for names in roles.values() for name in names], "in the model")
    control = _matcher(roles["controls"], "one of the job's controls")
    regressors = [*roles["controls"], *roles["instruments"], *groups["fixed_effects"]]
    regressor = _matcher(list(dict.fromkeys(regressors)), "a control or an instrument")
    forbidden = [control("forbidden_interactions", names) for names in spec.forbidden_interactions]
    for field, names in [("subset", subset), *(("forbidden_interactions", s) for s in forbidden)]:
        _refuse_two_roles({field: names})
    checks = spec.checks
    if checks.placebo:
        placebo = Placebo(columns=control("checks.placebo.columns", checks.placebo.columns))
        checks = checks.model_copy(update={"placebo": placebo})
    return spec.model_copy(
        update=roles
        | design
        | {
            "outcome": roles["outcome"][0],
            "fixed_effects": groups["fixed_effects"],
            "cluster": groups["cluster"][0]
            if isinstance(spec.cluster, str)
            else groups["cluster"] or None,
            "categorical": regressor("categorical", spec.categorical),
            "forbidden_interactions": forbidden,
            "subset": dict(zip(subset, spec.subset.values(), strict=True)),
            "case_sensitive": column("case_sensitive", spec.case_sensitive),
            "ones": dict(zip(variable("ones", spec.ones), spec.ones.values(), strict=True)),
            "checks": checks,
            "learners": spec.learners
            if isinstance(spec.learners, str)
            else _own_controls(spec.learners, control),
            "learners_by_role": {
                role: _own_controls(own, control) for role, own in spec.learners_by_role.items()
            },
        }
    )


def _matcher(columns: Sequence[str], where: str) -> Matcher:
    """Finds a name as written, or else despite case and padding when one column fits."""
    loosely: dict[str, list[str]] = {}
    for name in columns:
        loosely.setdefault(name.strip().casefold(), []).append(name)

    def match(field: str, name: str) -> str:
        fitting = loosely.get(name.strip().casefold(), [])
        if name in fitting:
            return name
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            raise ProblemError(
                "ambiguous_column",
                f"Column '{name}' in '{field}' could be any of {quoted(fitting)}.",
            )
        hint = did_you_mean(name, columns) or f" Choose among: {quoted(columns[:20]) or 'none'}."
        raise ProblemError("unknown_column", f"Column '{name}' in '{field}' is not {where}.{hint}")

    return lambda field, names: [match(field, name) for name in names]


def _refuse_two_roles(roles: dict[str, list[str]]) -> None:
    for name in repeated(name for names in roles.values() for name in names):
        fields = quoted(field for field, names in roles.items() if name in names)
        raise ProblemError(
            "conflicting_roles", f"Column '{name}' is listed twice, in {fields}. List it once."
        )


def _own_controls(entries: Sequence[Learner | str], control: Matcher) -> list[Learner | str]:
    return [
        entry
        if isinstance(entry, str) or not entry.controls
        else entry.model_copy(
            update={"controls": list(dict.fromkeys(control("learners", entry.controls)))}
        )
        for entry in entries
    ]

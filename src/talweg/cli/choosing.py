"""From the options of `talweg fit` and a table's columns to the rows that are fitted."""

import re
from dataclasses import replace

from talweg.cli import options
from talweg.cli.commands import Fit, Values
from talweg.models import terms
from talweg.models.dataset import Dataset, Plan, prepare
from talweg.models.expression import CONSTANTS, Expression, parse_formula
from talweg.models.losses import LOGARITHMIC
from talweg.models.predictors import Curve
from talweg.tables import Source, Table, doubts, naming, open_source, read_table


def read(given: Fit) -> tuple[Dataset, Curve | None, list[str]]:
    """The encoded rows, the formula at its start if there is one, and notes on the reading."""
    left, right = parse_formula(given.formula) if given.formula else (given.target or "", None)
    listed = [*options.split(given.features), *(given.features or [])]
    expected = [
        name for text in (left, *listed, given.grouping or "") for name in terms.mentioned(text)
    ]
    source = open_source(
        given.file, expected + (right.names if right else []), options.dialect(given)
    )
    target = terms.variable(left, source)
    if given.target and terms.variable(given.target, source) != target:
        raise ValueError(f"--target is {given.target!r}, but the formula predicts {left!r}.")
    curve = _curve(given, source, target, right) if right else None
    plan = _plan(given, source, target, curve)
    categorical = _columns(given.categorical, source)
    indices = [source.column(column) for _, column in right.indexed] if right else []
    labels = [*indices, *filter(None, [plan.by])]
    kinds: dict[str, str | None] = {
        name: "category" if name in categorical + labels else None
        for name in plan.required + terms.columns_of(plan.terms) + categorical
    }
    if plan.weight:
        kinds[plan.weight] = "number"
    advice = "" if curve else ", or name the column in --categorical or --exclude"
    table = read_table(source, kinds, advice)
    with naming(source.path):
        plan, notes = _usable(plan, table)
        _require_numbers(plan, table, curve, indices)
        doubts.refuse_doubts(table, categorical, labels)
        loss = given.loss or ("squared" if curve else None)
        dataset = prepare(table, plan, loss, given.holdout, given.seed)
        if plan.by and 2 * (unlabelled := dataset.missing.get(plan.by, 0)) > table.rows:
            raise ValueError(
                f"{unlabelled:,} of {table.rows:,} rows have no {plan.by!r}, and would be left "
                "out. Write the group in each of its rows, not only in the first."
            )
    if curve:
        start = ", ".join(f"{name} = {value:g}" for name, value in curve.params.items())
        start = ", ".join([start, *options.by_level(given.start, curve.params)[1]])
        notes.append(
            f"The formula's columns are {', '.join(curve.inputs)}. Its parameters began at {start}."
        )
    return dataset, curve, table.notes + notes


def _columns(entries: Values, source: Source) -> list[str]:
    return list(map(source.column, options.split(entries, whole=source.names)))


def _curve(given: Fit, source: Source, target: terms.Variable, expression: Expression) -> Curve:
    """Tell the formula's columns from its parameters, which start at 1 unless stated."""
    stated = options.named(given.start)
    levelled = [name for name, _ in expression.indexed]
    indices = [column for _, column in expression.indexed]
    declared = stated + levelled  # These are parameters, whatever the columns are called.
    # `a` is not the column `A` if the formula has both.
    exact = {name for name in (*target.columns, *expression.names) if name in source.names}
    inputs = [
        name
        for name in expression.names
        if name in indices
        or (
            name not in declared
            and source.has(name)
            and (name in source.names or source.column(name) not in exact)
        )
    ]
    names = [
        name
        for name in expression.names
        if name not in inputs and (name in declared or name not in CONSTANTS)
    ]
    for column in (name for name in source.names if name not in (*inputs, *target.columns)):
        name = re.split(r"\s*[(\[/]", column)[0]
        if name in names and name not in declared:
            raise ValueError(
                f"The formula has {name}, and {source.path} has the column {column!r}. Write "
                f"`{column}` for the column, or give --start {name}=1 for a parameter."
            )
    if not inputs or not names:
        raise ValueError(
            f"The formula needs a column and a parameter. Its names are {expression.names}; "
            f"the columns of {source.path} are {source.names[:30]}."
        )
    if len(set(map(source.column, inputs))) < len(inputs):
        raise ValueError("The formula spells one column in two ways.")
    whole, _ = options.by_level(given.start, levelled)
    start = dict.fromkeys(names, 1.0) | options.values("--start", whole, names)
    for side, limits in options.bounds(given, names).items():
        for name in set(limits) - set(stated):
            start[name] = (max if side == "lower" else min)(start[name], limits[name])
    return Curve(expression, inputs, start, given.loss in LOGARITHMIC)


def _plan(given: Fit, source: Source, target: terms.Variable, curve: Curve | None) -> Plan:
    weight, by = (name and source.column(name) for name in (given.weight, given.grouping))
    if curve:
        chosen = [terms.plain(source.column(name)) for name in curve.inputs]
    else:
        chosen = [terms.term(text, source) for text in options.split(given.features, source.names)]
    for factor in (factor for term in chosen for factor in term.factors):
        _refuse_sum(factor)
    roles = [*target.columns, *filter(None, [weight, by])]
    # A column may be on both sides of y/x = a + b*x, but the target may not predict itself.
    sole = roles if len(target.columns) == 1 else roles[len(target.columns) :]
    features = [name for name in terms.columns_of(chosen) if name != by or given.by]
    if twice := [name for name in sole if (roles + features).count(name) > 1]:
        option = "--by, " if given.by else "--cluster, " if by else ""
        raise ValueError(
            f"The column {twice[0]!r} can be only one of {option}target, weight and feature."
        )
    excluded = {*_columns(given.exclude, source), ""}
    found = chosen or [terms.plain(name) for name in source.names if name not in roles]
    kept = [term for term in found if excluded.isdisjoint(terms.columns_of([term]))]
    balanced = given.class_weight == "balanced"
    return Plan(target, weight, kept, bool(chosen), bool(curve), given.impute, balanced, by)


def _refuse_sum(factor: terms.Variable) -> None:
    """In R's formulas a + b is two terms, and as an expression it is one."""
    text = re.sub(r"`[^`]*`", "", factor.text)
    before = (text[: plus.start()] for plus in re.finditer(r"\+", text))
    if len(factor.columns) > 1 and any(one.count("(") == one.count(")") for one in before):
        raise ValueError(
            f"--features {factor.text} may be several terms or their sum. Part terms with commas, "
            f"or write ({factor.text}) for the sum."
        )


def _usable(plan: Plan, table: Table) -> tuple[Plan, list[str]]:
    """Without the columns that hold nothing to learn from, unless they were asked for."""
    if not table.rows:
        raise ValueError("it has a header but no rows.")
    needed = plan.required + (terms.columns_of(plan.terms) if plan.chosen else [])
    unwanted, notes = set(), []
    for at, column in enumerate(table.columns):
        if column.kind is None and column.name in needed:
            raise ValueError(f"column {column.name!r} has no values.")
        if column.kind is None:
            unwanted.add(column.name)
            notes.append(f"Column {column.name!r} has no values and is left out.")
        elif column.name not in needed and len(plan.terms) > 1 and doubts.is_counter(table, at):
            unwanted.add(column.name)
            notes.append(
                f"Column {column.name!r} only counts the rows and is left out; --features can "
                "name it."
            )
    kept = [term for term in plan.terms if unwanted.isdisjoint(terms.columns_of([term]))]
    return replace(plan, terms=kept), notes


def _require_numbers(plan: Plan, table: Table, curve: Curve | None, indices: list[str]) -> None:
    columns = {column.name: column for column in table.columns}
    for name in terms.columns_of(plan.terms) if curve else []:
        if name not in indices:
            index = name if name.isidentifier() else f"`{name}`"
            columns[name].require_numbers(
                f"a formula needs numbers. For one parameter for each category, write a[{index}]"
            )
    for variable in (plan.target, *(factor for term in plan.terms for factor in term.factors)):
        for _, name in variable.inputs:
            columns[name].require_numbers(
                f"{variable.text} needs numbers. An interaction is written as in age,sex,age:sex"
            )

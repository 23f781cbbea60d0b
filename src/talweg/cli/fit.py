"""`talweg fit`: its options. The work is in `fitting`, which loads only when the command runs."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from talweg.cli import options


def _columns(help: str) -> Any:
    return typer.Option(help=help, metavar="COLUMN", rich_help_panel="Columns")


def _model(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Model", **settings)


def fit(
    file: Annotated[
        Path, typer.Argument(help="A text, Parquet or spreadsheet file; - for a pipe.")
    ],
    target: Annotated[str | None, _columns("The column to predict.")] = None,
    features: Annotated[options.Values, _columns("Use only these, as in a,log(b),a:c.")] = None,
    exclude: Annotated[options.Values, _columns("Leave these out.")] = None,
    categorical: Annotated[
        options.Values, _columns("Take these as categories, as written.")
    ] = None,
    weight: Annotated[str | None, _columns("The column of row weights.")] = None,
    by: Annotated[options.Values, _columns("Fit each of its values apart, and write CSV.")] = None,
    cluster: Annotated[
        str | None, _columns("Rows that share its value are not independent.")
    ] = None,
    impute: Annotated[
        bool,
        typer.Option(
            "--impute",
            help="Fill gaps with the column's mean, or its commonest category.",
            rich_help_panel="Columns",
        ),
    ] = False,
    formula: Annotated[str | None, _model('A curve, such as "y = a*exp(-b*t) + c".')] = None,
    loss: Annotated[
        str | None,
        _model("squared, absolute, huber, quantile, poisson, gamma; logistic, softmax, hinge."),
    ] = None,
    quantile: Annotated[float | None, _model("For the quantile loss; 0.5 by default.")] = None,
    delta: Annotated[
        float | None, _model("Where the Huber loss turns linear; 1 by default.")
    ] = None,
    class_weight: Annotated[
        Literal["balanced"] | None, _model("Give each class the same total weight.")
    ] = None,
    hidden: Annotated[str | None, _model("The sizes of hidden layers, as in 64,64.")] = None,
    activation: Annotated[Literal["relu", "tanh"] | None, _model("Of the hidden layers.")] = None,
    l1: Annotated[float, _model("Add L1 times the sum of |weight| to the mean loss.")] = 0.0,
    l2: Annotated[
        float | None, _model("Add L2/2 times the sum of weight^2; a network picks its own.")
    ] = None,
    holdout: Annotated[float, _model("The share of rows kept out of the fit, to judge it.")] = 0.0,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    sheet: options.Sheet = None,
    missing: options.Missing = None,
    start: options.Start = None,
    lower: options.Lower = None,
    upper: options.Upper = None,
    method: options.Method = None,
    learning_rate: options.LearningRate = None,
    batch_size: options.BatchSize = None,
    shuffle: options.Shuffle = True,
    max_iter: options.MaxIter = None,
    max_time: options.MaxTime = None,
    tol: options.Tol = None,
    starts: options.Starts = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    dtype: options.Dtype = "float64",
    checkpoint: options.Checkpoint = None,
    errors: Annotated[
        Literal["sandwich", "likelihood", "least_squares", "none"],
        options.output("The kind of standard errors."),
    ] = "sandwich",
    out: Annotated[
        Path | None, options.output("Save the model in this file; with --by, the CSV.")
    ] = None,
    json: options.Json = False,
    plot: options.Plot = None,
    report: options.Report = None,
) -> None:
    """Fit a linear model, a network or a formula to a table."""
    given = dict(locals())
    if by and len(by) > 1:
        raise ValueError(f"--by takes one column. Join {' and '.join(by)} in a column of the file.")
    given["by"] = by[0] if by else None
    from talweg.cli import fitting

    raise typer.Exit(fitting.run(given))

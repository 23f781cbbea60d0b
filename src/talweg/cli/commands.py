"""Each command's options, as a record that Typer fills in. The docstrings are the help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

Values = list[str] | None


def _column(help: str) -> Any:
    return Option(help=help, metavar="COLUMN", rich_help_panel="Columns")


def _model(help: str) -> Any:
    return Option(help=help, rich_help_panel="Model")


def _file(help: str) -> Any:
    return Option(help=help, rich_help_panel="Reading the file")


def _optimiser(help: str, **settings: Any) -> Any:
    return Option(help=help, rich_help_panel="Optimiser", **settings)


def _named(help: str) -> Any:
    return _optimiser(help, metavar="NAME=NUMBER")


def _output(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Output")


_Json = Annotated[bool, _output("Print JSON instead.", "--json")]


@dataclass(kw_only=True)
class Reading:
    """What the user states about a table's file."""

    encoding: Annotated[str | None, _file("The encoding of a text file, such as cp1251.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, _file("The decimal mark.")] = None
    dates: Annotated[
        Literal["day-first", "month-first"] | None, _file("How to read 01/02/2024.")
    ] = None
    sheet: Annotated[str | None, _file("The name of the spreadsheet's sheet.")] = None
    missing: Annotated[Values, _file("A cell that stands for a missing value, such as -999.")] = (
        None
    )


@dataclass(kw_only=True)
class Optimising:
    """How to look for a minimum, and how to show the run."""

    start: Annotated[Values, _named("A parameter's start, or a bare number for all.")] = None
    lower: Annotated[Values, _named("A lower bound, given like --start.")] = None
    upper: Annotated[Values, _named("An upper bound, given like --start.")] = None
    method: Annotated[
        str | None,
        _optimiser("auto, gd, sgd, momentum, nesterov, adagrad, rmsprop, adam, lbfgs or newton."),
    ] = None
    learning_rate: Annotated[
        str | None,
        _optimiser(
            "A number, auto, shrink, halve, steepest or backtrack; 0.1,0.6,1.2 compares several."
        ),
    ] = None
    max_iter: Annotated[int | None, _optimiser("The most iterations, or epochs when batched.")] = (
        None
    )
    max_time: Annotated[float | None, _optimiser("The most seconds.")] = None
    tol: Annotated[float | None, _optimiser("The tolerance; 0 runs the whole budget.")] = None
    starts: Annotated[int | None, _optimiser("How many starting points to try.")] = None
    seed: Annotated[int, _optimiser("The same seed gives the same result.", min=0)] = 0
    dtype: Annotated[Literal["float64", "float32"], _optimiser("The arithmetic.")] = "float64"
    checkpoint: Annotated[
        Path | None, _optimiser("A file from which the same command resumes.")
    ] = None
    json: _Json = False
    plot: Annotated[Path | None, _output("Draw a picture in this file.")] = None
    report: Annotated[
        Path | None, _output("Write a page with the verdict and pictures to this HTML file.")
    ] = None

    @property
    def is_limited(self) -> bool:
        """Whether the user has set the budget."""
        return self.max_iter is not None or self.max_time is not None


@dataclass(kw_only=True)
class Modelling:
    """What to predict, from what, and with which model."""

    target: Annotated[str | None, _column("The column to predict.")] = None
    features: Annotated[Values, _column("Use only these, as in a,log(b),a:c.")] = None
    exclude: Annotated[Values, _column("Leave these out.")] = None
    categorical: Annotated[Values, _column("Take these as categories, as written.")] = None
    weight: Annotated[str | None, _column("The column of row weights.")] = None
    # A list, so that a second one is refused and does not replace the first.
    by: Annotated[Values, _column("Fit each of its values apart, and write CSV.")] = None
    cluster: Annotated[str | None, _column("Rows that share its value are not independent.")] = None
    impute: Annotated[
        bool,
        Option(
            "--impute",
            help="Fill gaps with the column's mean, or its commonest category.",
            rich_help_panel="Columns",
        ),
    ] = False
    formula: Annotated[str | None, _model('A curve, such as "y = a*exp(-b*t) + c".')] = None
    loss: Annotated[
        str | None,
        _model("squared, absolute, huber, quantile, poisson, gamma; logistic, softmax, hinge."),
    ] = None
    quantile: Annotated[float | None, _model("For the quantile loss; 0.5 by default.")] = None
    delta: Annotated[float | None, _model("Where the Huber loss turns linear; 1 by default.")] = (
        None
    )
    class_weight: Annotated[
        Literal["balanced"] | None, _model("Give each class the same total weight.")
    ] = None
    hidden: Annotated[str | None, _model("The sizes of hidden layers, as in 64,64.")] = None
    activation: Annotated[Literal["relu", "tanh"] | None, _model("Of the hidden layers.")] = None
    l1: Annotated[float, _model("Add L1 times the sum of |weight| to the mean loss.")] = 0.0
    l2: Annotated[
        float | None, _model("Add L2/2 times the sum of weight^2; a network picks its own.")
    ] = None
    holdout: Annotated[float, _model("The share of rows kept out of the fit, to judge it.")] = 0.0

    @property
    def grouping(self) -> str | None:
        """The column that puts the rows in groups, to be fitted apart or as clusters."""
        return self.by[0] if self.by else self.cluster


@dataclass(kw_only=True)
class Minimize(Optimising):
    """Minimise an expression, and show the steps."""

    expression: Annotated[str, Argument(help='The cost, such as "(w - 3)^2".')]
    l1: Annotated[float, Option(help="Add L1 times the sum of |parameter|.")] = 0.0
    l2: Annotated[float, Option(help="Add L2/2 times the sum of parameter^2.")] = 0.0


@dataclass(kw_only=True)
class Fit(Optimising, Reading, Modelling):
    """Fit a linear model, a network or a formula to a table."""

    file: Annotated[Path, Argument(help="A text, Parquet or spreadsheet file; - for a pipe.")]
    batch_size: Annotated[int | None, _optimiser("Rows per step.")] = None
    shuffle: Annotated[bool, _optimiser("Reshuffle the rows in every epoch.")] = True
    threads: Annotated[int | None, _optimiser("How many cores to use; all by default.")] = None
    errors: Annotated[
        Literal["sandwich", "likelihood", "least_squares", "none"],
        _output("The kind of standard errors."),
    ] = "sandwich"
    out: Annotated[Path | None, _output("Save the model in this file; with --by, the CSV.")] = None


@dataclass(kw_only=True)
class Predict(Reading):
    """Print a saved model's prediction for each row of a table, as CSV."""

    model_file: Annotated[Path, Argument(help="A model saved by talweg fit --out.")]
    file: Annotated[Path, Argument(help="A table with the model's columns; - for a pipe.")]
    probabilities: Annotated[bool, _output("Add each class's probability.", "--probabilities")] = (
        False
    )
    out: Annotated[Path | None, _output("Write to this file instead.")] = None
    json: _Json = False

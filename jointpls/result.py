"""What an analysis found, wherever it ran."""

import logging
import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jointpls.io.archive import damage_reported, file_chunks, read_result, zip_chunks
from jointpls.io.contents import MODEL, Content, Wide
from jointpls.io.folder import write_folder, write_zip
from jointpls.io.models import FittedModel, decode_model
from jointpls.notices import InputError, examples, quoted
from jointpls.progress import harmless
from jointpls.repeating import request_again
from jointpls.report.finished import Finished
from jointpls.report.headline import headline
from jointpls.report.text import summary_lines

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

PathLike = str | os.PathLike[str]
Part = Literal["up", "down", "signature"]


class Result:
    """The verdict, gene lists, tables, figures and model of one analysis.

    It comes from `analyse`, `Client.analyse` or `load`, and holds none of the input data.
    """

    def __init__(self, finished: Finished) -> None:
        self.finished = finished

    @property
    def id(self) -> str:
        """The job's id on a service, or else a random one."""
        return self.finished.id

    @property
    def verdict(self) -> str:
        """What was found and how far it can be trusted, in a few sentences."""
        return headline(self.finished).sentence

    @property
    def trust(self) -> str | None:
        """`supported`, `partly_supported`, `unsupported` or `untested`; None without a verdict."""
        return self.summary.get("trust")

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`: the settings as resolved, and the figures of merit."""
        return deepcopy(self.finished.summary)

    @property
    def warnings(self) -> list[dict[str, str]]:
        """All that was left out, guessed or mended, each with a `code` and a `message`."""
        return [dict(each) for each in self.finished.warnings]

    @property
    def methods(self) -> str:
        """What was done, as a paragraph for a manuscript."""
        from jointpls.report.methods import paragraph

        return paragraph(self.finished)

    @property
    def inputs(self) -> dict[str, dict[str, str]]:
        """The `name` and `sha256` of each input, by its field."""
        checksums, specs = self.summary["provenance"]["inputs"], self.finished.inputs
        return {
            place: {"name": spec.filename, "sha256": checksums[place]}
            for place, spec in specs.items()
        }

    @property
    def blocks(self) -> list[str]:
        """The names of its measured blocks, in the order of the request."""
        return self.finished.measured

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return sorted(path[:-4] for path in self.finished.contents if path.endswith(".csv"))

    @property
    def figures(self) -> list[str]:
        """The names that `figure` takes."""
        from jointpls.report.figures import available

        return list(available(self.finished))

    def genes(
        self, block: str | None = None, component: int | str = 1, part: Part | None = None
    ) -> list[str]:
        """A gene list, strongest first. Without a map, its genes are the features.

        Parameters
        ----------
        block : str, optional
            One of the `blocks`. Left out, the first.
        component : int or str
            Its number, from 1; or `"background"`, for all the genes that could have been listed.
            An association job has one list, which is number 1.
        part : "up", "down" or "signature", optional
            Only the genes of one direction, or those that the model selected too.
        """
        if self.finished.kind == "association" and component == 1:
            component = "significant"
        name = f"comp{component}" if str(component).isdigit() else component
        name = "_".join(filter(None, [block or self.blocks[0], str(name), part]))
        paths = (Path(path) for path in self.finished.contents if path.endswith(".txt"))
        _require("list_not_found", "gene list", name, sorted(path.stem for path in paths))
        return self.finished.table(f"gene_lists/{name}.txt")["gene"].to_pylist()

    def table(self, name: str) -> "pd.DataFrame":
        """A table with the columns of its CSV file. The frame is yours to change.

        Parameters
        ----------
        name : str
            One of the `tables`, such as `"x_loadings"`, or `"rna_loadings"` for a block `rna`.
        """
        import pandas as pd

        _require("table_not_found", "table", name := name.removesuffix(".csv"), self.tables)
        if isinstance(table := self.finished.contents[f"{name}.csv"], Wide):
            frame = pd.DataFrame(
                np.vstack(list(table.runs())), columns=table.column_ids.to_pylist()
            )
            frame.insert(0, "sample", table.sample_ids.to_pandas(), allow_duplicates=True)
            return frame
        assert isinstance(table, pa.Table)
        plain = (
            each.with_type(getattr(each.type, "value_type", each.type)) for each in table.schema
        )
        table = table.cast(pa.schema(plain))
        # A CSV file cannot tell empty text from a missing cell.
        columns = [
            pc.if_else(pc.equal(each, ""), None, each) if each.type == pa.string() else each
            for each in table.columns
        ]
        return pa.table(columns, names=table.column_names).to_pandas()

    def figure(self, name: str, **options: str | int) -> "go.Figure":
        """One of the `figures`, such as `"scores"`, as the report draws it.

        Parameters
        ----------
        name : str
        **options
            What it shows, as in `block="y"`, `component=2`, `against=3` or `colour="sex"`.
        """
        import plotly.graph_objects as go

        from jointpls.report import figures
        from jointpls.report.queries import BadParameter

        _require("figure_not_found", "figure", name, self.figures)
        asked = {
            option: f"comp{value}"
            if option in ("component", "against") and str(value).isdigit()
            else str(value)
            for option, value in options.items()
        }
        figure = figures.available(self.finished)[name]
        try:
            chosen = figures.choose(self.finished, figure, asked)
        except BadParameter as error:
            raise InputError("invalid_request", str(error)) from None
        return go.Figure(figures.view(self.finished, figure, chosen)["plotly"])

    def predict(self, x: Any = None, *, blocks: Any = None, **fields: Any) -> "Result":
        """Apply the model to new samples, on this machine. See the table `"predictions"`.

        Parameters
        ----------
        x : path, frame, AnnData, or array of shape (samples, features)
            Measured as the fitted block was, and before any of its preparation steps.
        blocks : dict or MuData
            In place of `x`, for a model of several blocks: whichever of them the new samples have,
            by name. A model of two blocks and no outcome predicts the second from the first.
        **fields
            `samples`, if the model has covariates or studies; and how the datasets are read.
        """
        from jointpls.local import analyse

        return analyse(x, blocks=blocks, **fields, model=self)

    def rerun(self, folder: PathLike = ".", **changes: Any) -> "Result":
        """Run the same request again, on this machine.

        Parameters
        ----------
        folder : path
            Where the input files are. They must have the same names and checksums as before.
        **changes
            Fields to change, or with None to leave out. Inputs that were not files go here.
            `blocks` changes only the blocks and the options that it names.
        """
        from jointpls.local import analyse

        return analyse(**request_again(self.finished, Path(folder).expanduser(), changes))

    def save(self, path: PathLike) -> None:
        """Write every file, with the report and the model, to a folder or to a `.zip`.

        An earlier result there is replaced. Raises InputError, and changes nothing, if that would
        overwrite any other file, one that has been edited since, or the fit of these predictions.

        Parameters
        ----------
        path : path
            A folder, which is made if need be; or a name that ends in `.zip`.
        """
        if _holds_the_fit_of(self, path := Path(path).expanduser()):
            raise InputError(
                "files_in_the_way", "The predictions would replace their fit. Choose another path."
            )
        for note in write_result(self, path):
            logging.getLogger(__name__).warning(note)

    def __reduce__(self) -> tuple[Any, ...]:
        contents = {path: _picklable(each) for path, each in self.finished.contents.items()}
        return Result, (replace(self.finished, contents=contents, saved={}),)

    def __repr__(self) -> str:
        notes = [f"Warning: {each['message']}" for each in self.warnings]
        return harmless("\n".join([*summary_lines(self.summary), *notes]))

    def _repr_html_(self) -> str:
        from jointpls.report.page import notebook_card

        return notebook_card(self.finished)


def load(path: PathLike) -> Result:
    """A result that was saved: by `Result.save` or `jointpls run`, or a job's `results.zip`.

    Parameters
    ----------
    path : path
        A folder or a zip. It is not needed again, and may be replaced.

    Raises
    ------
    InputError
        `not_a_result` or `newer_format`. A damaged table raises it only when it is used.
    """
    return Result(read_result(Path(path).expanduser()))


def write_result(result: Result, path: Path, inputs: Sequence[Path] = ()) -> list[str]:
    """`Result.save`, sparing the `inputs`. Returns notes on what became of earlier files."""
    finished = result.finished
    if path.suffix.lower() == ".zip" and not path.is_dir():
        write_zip(zip_chunks(finished), path)
        return []
    return write_folder(
        {name: file_chunks(finished, name) for name in finished.files}, path, inputs
    )


def model_of(result: Result) -> FittedModel:
    """Raises InputError unless this is a fit that holds its model."""
    if not result.finished.has(MODEL):
        is_fit = result.finished.kind == "fit"
        cause = "was saved without it. Download it again, or fit again" if is_fit else "is no fit"
        raise InputError("not_a_model", f"A prediction needs a fit's model, and this {cause}.")
    with damage_reported(MODEL):
        return decode_model(result.finished.text(MODEL))


def _holds_the_fit_of(result: Result, path: Path) -> bool:
    model = result.finished.request.get("model")
    try:
        return bool(model) and path.exists() and load(path).id == model
    except InputError:
        return False


def _picklable(content: Content) -> Content:
    if isinstance(content, Wide):
        return replace(content, runs=partial(iter, list(content.runs())))
    return content


def _require(code: str, what: str, name: str, names: Sequence[str]) -> None:
    if name not in names:
        nearest = get_close_matches(name[:100], names, n=1)
        advice = f"Did you mean {quoted(nearest[0])}? " if nearest else ""
        raise InputError(
            code,
            f"This result has no {what} {quoted(name)}. {advice}"
            f"It has {examples(names, shown=40) or 'none'}.",
        )

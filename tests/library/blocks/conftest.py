import pytest

from jointpls.data.sources import Source
from jointpls.notices import InputError
from jointpls.request.analyses import read_request
from jointpls.request.datasets import DatasetSpec
from jointpls.request.spec import JobSpec
from tests.library.blocks.assays import (
    MIRNA,
    PROTEIN,
    RNA,
    SHEET,
    Assembled,
)


@pytest.fixture
def asking(tmp_path_factory):
    """A request for three blocks. Each is a matrix, None, or a block's options with `data`."""

    def read(place, content, kind):
        scratch = tmp_path_factory.mktemp(place)
        (path := scratch / f"{place}.csv").write_bytes(bytes(content))
        return Source(path, DatasetSpec(kind=kind, filename=path.name)).read(scratch, 10**9)

    def ask(rna=RNA, mirna=MIRNA, protein=PROTEIN, sheet=None, flat=False, **fields):
        given = {"rna": rna, "mirna": mirna, "protein": protein}
        given = {"x": rna, "y": mirna} if flat else given
        blocks, datasets = {}, {}
        for name, own in given.items():
            if own is not None:
                own = own if isinstance(own, dict) else {"data": own}
                datasets[name] = read(name, own["data"], "matrix")
                blocks[name] = own | {"data": name}
                if "groups" in own:
                    datasets[f"{name}_groups"] = read("map", own["groups"], "groups")
                    blocks[name]["groups"] = "map"
        if sheet := sheet or (SHEET if fields.keys() & {"outcome", "study"} else None):
            datasets["samples"], fields["samples"] = read("sheet", sheet, "samples"), "sheet"
        fields |= {name: name for name in blocks} if flat else {"blocks": blocks}
        return read_request(JobSpec.model_validate(fields), datasets)

    return ask


@pytest.fixture
def assemble(asking):
    return lambda **request: Assembled(asking(**request))


@pytest.fixture
def refusal(assemble):
    def refusal(code, **request):
        with pytest.raises(InputError) as caught:
            assemble(**request)
        assert caught.value.code == code, caught.value
        return str(caught.value)

    return refusal

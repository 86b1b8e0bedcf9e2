"""Write a small home folder as this version stores it: python -m tests.storage.write_home

Every later version must be able to open it, so keep the archive of each release.
"""

import json
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tests import small_study
from tests.plink_files import bed_bytes
from tests.service_harness import Deployment
from tests.storage.acting import result_files, stop

ARCHIVES = Path(__file__).parents[1] / "data" / "homes"
SHEET = "sample,age\n" + "".join(
    f"{s},{30 + n * 7 % 40}\n" for n, s in enumerate(small_study.SAMPLES)
)
POSITIONS = (110, 150, 190, 310, 350, 390)
BIM = "".join(f"{1 + n // 3} rs{n} 0 {at} A G\n" for n, at in enumerate(POSITIONS))
FAM = "".join(f"{s} {s} 0 0 1 -9\n" for s in small_study.SAMPLES)
BED = bed_bytes(np.random.default_rng(0).binomial(2, 0.3, (len(small_study.SAMPLES), 6)))
UPLOADS = {
    "x": ("matrix", small_study.X),
    "y": ("matrix", small_study.Y),
    "samples": ("samples", SHEET.encode()),
    "x_groups": ("groups", small_study.GROUPS),
    "gene_sets": ("gene_sets", b"FIRST\tna\tGENE0\tGENE1\nSECOND\tna\tGENE2\tGENE3\n"),
    "regions": ("regions", b"chr1\t100\t200\tGENE0\nchr2\t300\t400\tGENE1\n"),
    "bim": ("regions", BIM.encode()),
    "fam": ("samples", FAM.encode()),
    "broken": ("matrix", small_study.BROKEN),
}


def fill(service):
    """Use the service, and return what it must answer from then on."""
    ids = {
        name: service.upload(content, kind, filename=f"study.{name}")
        for name, (kind, content) in UPLOADS.items()
    }
    states = {each: service.dataset(each)["state"] for each in ids.values()}
    inputs = {name: ids[name] for name in ("x", "y", "samples", "x_groups", "gene_sets")}
    steps = [{"step": "filter", "max_missing": 0.5}]
    settings = small_study.SETTINGS | {"keep_x": 1, "covariates": ["age"], "x_prepare": steps}
    fit = service.run(**inputs, **settings)
    failed = service.run(x=ids["broken"], y=ids["y"])
    ids["bed"] = service.upload(BED, "matrix", filename="study.bed", bim=ids["bim"], fam=ids["fam"])
    states[ids["bed"]] = service.dataset(ids["bed"])["state"]
    genetic = {"x": ids["bed"], "samples": ids["samples"], "x_groups": ids["regions"]}
    tested = service.run(kind="association", outcome="age", **genetic)
    prediction = {"kind": "predict", "model": fit["id"], "x": ids["x"], "samples": ids["samples"]}
    predicted = service.run(**prediction)
    states |= {job["id"]: job["state"] for job in (fit, failed, predicted, tested)}
    assert list(states.values()).count("failed") == 2, states
    texts = {
        f"/jobs/{job['id']}/files/{name}": content.decode()
        for job in (fit, predicted, tested)
        for name, content in result_files(service, job).items()
        if not name.endswith((".html", ".npz"))
    }
    for path in (f"/datasets/{each}/data.csv" for each in ids.values() if states[each] == "ready"):
        texts[path] = service.client.get(path).text
    return {
        "states": states,
        "texts": texts,
        "prediction": prediction,
        "predicted": predicted["id"],
    }


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with closing(Deployment(folder, embedded=True)) as deployment:
            service = deployment.serve()
            (folder / "expected.json").write_text(json.dumps(fill(service)))
            stop(service)
        with closing(sqlite3.connect(deployment.home / "jointpls.db")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        ARCHIVES.mkdir(exist_ok=True)
        with tarfile.open(ARCHIVES / f"{version('jointpls')}.tar.xz", "w:xz") as archive:
            for path in ("expected.json", "home/jointpls.db", "home/blobs"):
                archive.add(folder / path, path, filter=without_owner)


if __name__ == "__main__":
    main()

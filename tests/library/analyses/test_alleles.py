"""Whichever allele a file counts, the same samples predict alike, and effects name theirs."""

import csv
from pathlib import Path

import numpy as np
import pytest

from tests.library.analyses.lab import FIT_ONLY, Result, as_csv
from tests.plink_files import bed_bytes

FILES = Path(__file__).parents[2] / "data" / "faults" / "formats" / "plink"
TRAIT = {row[0]: row[1] for row in csv.reader((FILES / "trait.csv").read_text().splitlines())}
VCF = [line.split("\t") for line in (FILES / "all.vcf").read_text().splitlines()[3:]]
# Copies of G, of the samples that were not fitted.
NEW = np.array([[call.count("1") for call in row[209:]] for row in VCF[1:]]).T
BIM = (FILES / "train.bim").read_text()


def trio(service, stem="test", bed=None, bim=None):
    return service.upload(
        bed or FILES / f"{stem}.bed",
        "matrix",
        filename=f"{stem}.bed",
        bim=service.upload(bim.encode() if bim else FILES / f"{stem}.bim", "regions"),
        fam=service.upload(FILES / f"{stem}.fam", "samples"),
    )


def dataset(service, name):
    return (
        trio(service, name[:-4])
        if name.endswith(".bed")
        else service.upload(FILES / name, "matrix")
    )


def run_on_trait(service, x, **request):
    sheet = service.upload(FILES / "trait.csv", "samples")
    return Result(service, service.run(x=x, samples=sheet, outcome="trait", **request))


def fit(service, x, **request):
    return run_on_trait(service, x, components=1, keep_x="all", **FIT_ONLY, **request).job["id"]


def predict(service, model, x):
    return Result(service, service.run(kind="predict", model=model, x=x))


def predicted(result):
    values = result.column("predictions.csv", "trait")
    return np.array([values[f"S{number}"] for number in range(200, 400)])


@pytest.fixture(scope="module")
def model(service):
    return fit(service, trio(service, "train"))


@pytest.fixture(scope="module")
def expected(service, model):
    result = predict(service, model, trio(service, "test_aligned"))
    assert result.warnings == {}
    trait = [float(TRAIT[f"S{number}"]) for number in range(200, 400)]
    assert np.corrcoef(predicted(result), trait)[0, 1] == pytest.approx(0.90, abs=0.005)
    return predicted(result)


@pytest.mark.parametrize("fitted", ["train.bed", "train_p2.traw"])
@pytest.mark.parametrize("new", ["test.bed", "test_aligned.bed", "test_p2.raw", "all.vcf"])
def test_the_same_genotypes_predict_alike(service, expected, fitted, new):
    result = predict(service, fit(service, dataset(service, fitted)), dataset(service, new))
    assert predicted(result) == pytest.approx(expected)


def test_alleles_are_aligned_before_the_steps_are_replayed(service):
    model = fit(service, trio(service, "train"), x_prepare=[{"step": "filter", "top_variance": 8}])
    flipped, aligned = (
        predict(service, model, dataset(service, each))
        for each in ("test_p2.raw", "test_aligned.bed")
    )
    assert predicted(flipped) == pytest.approx(predicted(aligned))
    assert "counts the other allele for 12 variants" in flipped.warnings["alleles_aligned"]


def test_a_model_of_a_raw_file_knows_its_one_allele(service):
    model = fit(service, dataset(service, "test_p2.raw"))
    own, other = (
        predict(service, model, dataset(service, each)) for each in ("test_p2.raw", "test.bed")
    )
    assert predicted(other) == pytest.approx(predicted(own))


def with_alleles(text, **alleles):
    rows = [line.split() for line in text.splitlines()]
    return "".join(" ".join([*row[:4], *alleles.get(row[1], row[4:])]) + "\n" for row in rows)


def test_the_other_strand_and_a_variant_that_does_not_vary_are_aligned(service, model):
    calls = NEW.copy()
    calls[:, 2] = 2
    plain = predict(service, model, trio(service, bed=bed_bytes(calls), bim=BIM))
    calls[:, 1:3] = 2 - calls[:, 1:3]
    bim = with_alleles(BIM, rs1="CT", rs2="TC", rs3="0G")
    result = predict(service, model, trio(service, bed=bed_bytes(calls), bim=bim))
    assert predicted(result) == pytest.approx(predicted(plain))
    assert 'other strand for 2 variants: "rs1", "rs2"' in result.warnings["alleles_aligned"]


@pytest.mark.parametrize(
    ("fitted", "new"),
    [({}, {"rs2": "GT"}), ({"rs2": "AT"}, {"rs2": "AT", "rs1": "CT"})],
    ids=["other alleles", "strand in doubt"],
)
def test_what_cannot_be_aligned_is_named_and_not_used(service, fitted, new):
    model = fit(service, trio(service, "train", bim=with_alleles(BIM, **fitted)))
    result = predict(
        service, model, trio(service, bed=bed_bytes(NEW), bim=with_alleles(BIM, **new))
    )
    blank = bed_bytes(np.where(np.arange(12) == 1, np.nan, NEW))
    without = predict(service, model, trio(service, bed=blank, bim=with_alleles(BIM, **fitted)))
    assert predicted(result) == pytest.approx(predicted(without))
    assert '"rs2"' in result.warnings["alleles_unaligned"]
    assert [row["id"] for row in result.rows("left_out.csv")] == ["rs2"]


def test_variants_named_by_their_alleles_are_found_when_flipped(service, expected):
    bim = with_alleles(BIM, rs2="TA").replace("rs2", "rs1")
    model = fit(service, trio(service, "train", bim=bim))
    calls = np.where(np.arange(12) == 0, 2 - NEW, NEW)
    result = predict(
        service, model, trio(service, bed=bed_bytes(calls), bim=bim.replace("G A", "A G", 1))
    )
    assert predicted(result) == pytest.approx(expected)


def test_a_table_without_alleles_is_said_not_to_be_aligned(service, model, expected):
    rows = [[f"S{200 + n}", *calls] for n, calls in enumerate(NEW.tolist())]
    table = as_csv([["sample", *(row[2] for row in VCF[1:])], *rows])
    result = predict(service, model, service.upload(table, "matrix"))
    assert predicted(result) == pytest.approx(expected)
    assert "does not say which allele" in result.warnings["alleles_unknown"]


def test_effects_name_their_allele(service):
    by_g, by_a = (
        run_on_trait(service, dataset(service, name), kind="association")
        for name in ("train.bed", "train_p2.traw")
    )
    for path, beta in (("per_study.csv", "beta"), ("asset.csv", "beta_fixed")):
        for first, second in zip(by_g.rows(path), by_a.rows(path), strict=True):
            assert (first["effect_allele"], first["other_allele"]) == ("G", "A")
            assert (second["effect_allele"], second["other_allele"]) == ("A", "G")
            assert float(first[beta]) == pytest.approx(-float(second[beta]))


def stored(service, owner, name):
    (path,) = (path for path in service.deployment.home.rglob(name) if owner in path.parts)
    return path


def as_first_stored(service, name):
    """0.1.0 stored the same files, but for that of the alleles."""
    dataset_id = service.dataset(dataset(service, name))["id"]
    stored(service, dataset_id, "alleles.arrow").unlink()
    return dataset_id


def as_first_fitted(service, x):
    model = fit(service, x)
    with np.load(path := stored(service, model, "model.npz")) as arrays:
        kept = {name: arrays[name] for name in arrays if name != "block0.alleles"}
        assert len(kept) == len(arrays) - 1
    np.savez(path, **kept)
    return model


@pytest.mark.parametrize(
    ("fitted", "new"), [("train.bed", "test_p2.raw"), ("train_p2.traw", "test.bed")]
)
def test_older_datasets_and_models_recover_their_alleles_from_the_uploads(
    service, expected, fitted, new
):
    model = as_first_fitted(service, as_first_stored(service, fitted))
    result = predict(service, model, as_first_stored(service, new))
    assert predicted(result) == pytest.approx(expected)
    assert "alleles_unknown" not in result.warnings


def test_alleles_that_are_lost_are_said_to_be(service):
    x = as_first_stored(service, "train.bed")
    model = as_first_fitted(service, x)
    assert run_on_trait(service, x, kind="association").rows("asset.csv")[0]["effect_allele"] == "G"
    service.client.delete(f"/datasets/{service.dataset(x)['spec']['bim']}").raise_for_status()
    tests = run_on_trait(service, x, kind="association")
    assert tests.rows("asset.csv")[0]["effect_allele"] == ""
    assert ".bim has been deleted" in tests.warnings["alleles_unknown"]
    assert "The model's data" in predict(service, model, trio(service)).warnings["alleles_unknown"]


def raw(service, letters, calls=NEW):
    names = [f"rs{number + 1}_{letter}" for number, letter in enumerate(letters)]
    rows = [[0, f"S{200 + n}", 0, 0, 1, -9, *each] for n, each in enumerate(calls.tolist())]
    header = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE", *names]
    return service.upload(as_csv([header, *rows]), "matrix")


@pytest.mark.parametrize("files", ["bed raw", "raw bed", "raw raw"])
def test_one_letter_on_the_other_strand_puts_a_and_t_in_doubt(service, files):
    def genotypes(form, first, second):
        if form == "raw":
            return raw(service, first[0] + second[0] + "G" * 10)
        return trio(service, bed=bed_bytes(NEW), bim=with_alleles(BIM, rs1=first, rs2=second))

    fitted, new = files.split()
    model = fit(service, genotypes(fitted, "GA", "AT"))
    result = predict(service, model, genotypes(new, "CT", "TA"))
    assert [row["id"] for row in result.rows("left_out.csv")] == ["rs1", "rs2"]
    assert "strand cannot be told" in result.warnings["alleles_unaligned"]
    assert "alleles_aligned" not in result.warnings


def test_a_and_t_are_flipped_with_the_rest_between_two_raw_files(service):
    model = fit(service, own := raw(service, "A" * 12))
    result = predict(service, model, raw(service, "T" + "G" * 11, 2 - NEW))
    assert predicted(result) == pytest.approx(predicted(predict(service, model, own)))


def test_a_raw_file_that_is_on_the_other_strand_throughout(service, model, expected):
    result = predict(service, model, turned := raw(service, "C" * 12))
    assert predicted(result) == pytest.approx(expected)
    assert "other strand for 12 variants" in result.warnings["alleles_aligned"]
    of_raw = fit(service, raw(service, "G" * 12))
    assert "Check the strand" in predict(service, of_raw, turned).error("no_common_features")

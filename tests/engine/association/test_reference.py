"""Against R's glm and lm, ASSET and MetaSKAT, within the tolerances stated with their answers."""

import numpy as np
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose

from jointpls_engine.association import associate
from jointpls_engine.association.asset import meta_analyse
from jointpls_engine.association.regression import fit_nulls
from jointpls_engine.association.skat import MODELS, score_groups
from jointpls_engine.data.groups import Groups
from tests.engine.association import oracle


class Case:
    def __init__(self, folder, trait, adjust):
        self.folder, self.trait, self.adjust = folder, trait, adjust
        sheet = self.read("samples")
        self.genotypes = np.array(list(self.read("genotypes").values())[1:], float).T
        self.outcome = sheet[f"y_{trait}"].astype(float)
        self.names, studies = np.unique(sheet["study"], return_inverse=True)
        self.sizes = np.bincount(studies).tolist()
        self.cases = np.bincount(studies, self.outcome if trait == "binary" else studies * 0 + 0.5)
        self.covariates = np.c_[sheet["age"], sheet["sex"]] if adjust == "covariates" else None
        genes = np.unique(self.read("snp_to_gene")["gene"], return_inverse=True)[1]
        self.groups = Groups.from_labels(genes)

    def read(self, name, **where):
        table = pyarrow.csv.read_csv(self.folder / f"{name}.csv")
        columns = {key: table[key].to_numpy() for key in table.column_names}
        kept = np.ones(len(table), bool)
        for key, value in ({"trait": self.trait, "adjust": self.adjust} | where).items():
            kept &= columns.get(key, value) == value
        return {key: values[kept] for key, values in columns.items()}

    def per_study(self, column):
        return np.array([self.read("per_study", study=name)[column] for name in self.names]).T

    def run(self):
        return associate(self.genotypes, self.outcome, self.sizes, covariates=self.covariates)


@pytest.fixture(
    params=["binary none", "binary covariates", "continuous none", "continuous covariates"]
)
def case(shared, request):
    return Case(shared / "reference/association", *request.param.split())


def test_regressions_agree_with_r_and_separation_is_flagged(case):
    fits, binary = case.run().fits, case.trait == "binary"
    assert np.array_equal(fits.separated, case.per_study("separated") == 1)
    for name in ("beta", "se", "p"):
        theirs = case.per_study(f"{name}_mle" if binary else name)[~fits.separated]
        ours = getattr(fits, name)[~fits.separated]
        assert_allclose(ours, theirs, rtol=1e-6 if binary else 1e-9, atol=1e-13)


def test_asset_agrees_with_r_but_for_its_two_defects(case):
    beta, se, theirs = case.per_study("beta"), case.per_study("se"), case.read("asset")
    controls = case.sizes - case.cases
    ours = meta_analyse(beta, se, case.cases * controls / case.sizes)
    assert_allclose(ours.p_fixed, theirs["meta_p"], rtol=1e-10)
    assert_allclose(ours.beta, theirs["meta_beta"], rtol=1e-10)
    assert_allclose(ours.se**2, theirs["meta_var"], rtol=1e-10)
    columns = {"one_subset": ours.subset, "two_subset_pos": ours.positive}
    for column, subsets in (columns | {"two_subset_neg": ours.negative}).items():
        assert [";".join(case.names[each]) for each in subsets] == theirs[column].tolist()
    for as_in_r, p, tolerance in (
        (True, (theirs["one_p"], theirs["two_p"]), 1e-4),
        (False, (ours.p_one_sided, ours.p_two_sided), 1e-7),
    ):
        plain = [oracle.asset(z, case.cases, controls, as_in_r)[:2] for z in beta / se]
        assert_allclose(np.transpose(p), plain, rtol=tolerance)


def test_asset_from_genotypes_agrees_with_r_where_no_defect_matters(case):
    ours, theirs = case.run().meta, case.read("asset")
    finite = theirs["any_separated"] == 0
    assert_allclose(ours.p_fixed[finite], theirs["meta_p"][finite], rtol=1e-2)
    assert_allclose(ours.p_one_sided[finite], theirs["one_p"][finite], rtol=1e-2)


@pytest.mark.parametrize("weights", ["beta_1_25", "flat", "beta_1_25_per_study"])
def test_metaskat_agrees_with_r_and_with_precise_integration(case, weights):
    tests = score_groups(
        *(case.genotypes.T.__getitem__, case.groups, np.arange(len(case.groups))),
        fit_nulls(case.outcome, case.sizes, case.covariates),
        (1, 1) if weights == "flat" else (1, 25),
        pooled=not weights.endswith("per_study"),
    )
    if not case.read("metaskat", weights=weights)["gene"].size:
        pytest.skip("R was not asked this")
    for column, model in enumerate(MODELS):
        burden, skat, skato = (each[:, column] for each in tests)
        precise = case.read("metaskat_precise", weights=weights, model=model)
        assert_allclose(skat, precise["p_skat"], rtol=1e-4)
        assert_allclose(skato, precise["p_skato"], rtol=1e-4)
        r = case.read("metaskat", weights=weights, model=model)
        assert_allclose(burden, r["p_burden"], rtol=1e-6)
        converged = r["skat_converged"] == 1
        assert_allclose(skat[converged], r["p_skat"][converged], rtol=0, atol=2e-6)
        allowed = np.where(r["skato_fallback"] == 1, 1e-2 * r["p_skato"], 3e-4)
        assert np.where(r["p_skato"] == 1, skato > 0.76, abs(skato - r["p_skato"]) <= allowed).all()

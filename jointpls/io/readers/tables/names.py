"""What a column's name says about it."""

import re

_FEATURE = "feature|probe|probeset|cpg|cg|ilmn|snp|rs|variant|peak|site|variable|member"
_MOLECULE = "transcript|peptide|metabolite|compound|lipid|glycan|analyte|otu|asv|taxon"
_GENE = "gene|symbol|refgene|ucsc|hgnc|hugo|mgi|ensembl|entrez"
_SET = "group|pathway|geneset|set(?=id|name)|gs|term|module|cluster|category|class|go|kegg|reactome"
_SAMPLE = "sample|subject|patient|participant|individual|animal|mouse|donor|specimen|barcode|iid"
_NEUTRAL = "id|identifier|name|ref|accession|code|number|no|row|index|external|mz|marker|protein"


def _made_of(*words: str, including: str = "") -> re.Pattern[str]:
    # IDS is a gene.
    return re.compile(f"(?!ids$)(?=.*(?:{including}))(?:(?:{'|'.join(words)})s?)+")


_ID = _made_of(_FEATURE, _MOLECULE, _GENE, _SAMPLE, _NEUTRAL)
_ID_SUFFIX = re.compile(r"[ ._](id|Id|ID)$|[a-z]ID$")
_ROW_NUMBERS = re.compile(
    r"(?i)#|(s|sl|sr|serial|row)?[ ._]*(n[or]|num(ber)?)\.?|(row[ ._]?)?(index|idx)|row|obs"
)
_SAMPLES = _made_of(_SAMPLE, _NEUTRAL, including=_SAMPLE)
_FEATURES = _made_of(
    _FEATURE,
    _MOLECULE,
    _GENE,
    _NEUTRAL,
    "alignment|majority|group|uniprot",
    including=f"{_FEATURE}|{_MOLECULE}|{_GENE}|protein|alignment|uniprot|idref",
)
# What the columns of a map can hold, finest first.
_LEVELS = [
    _made_of(words, _NEUTRAL, including=words) for words in (f"{_FEATURE}|{_MOLECULE}", _GENE, _SET)
]


LABEL = "label|class|group|condition|batch"
UNITS = "units?|"  # Their row often has no name.
LINEAGE = (
    r"^(([a-z]{1,2}|D_\d+)__|(Bacteria|Archaea|Eukaryota|Fungi)(\(\d+\))?[;|]|Unassigned(;|$))"
)
# Samples that often have no number, and may well be unlike the others.
CONTROL = re.compile(
    r"(?i)blank|qc|pool|c(on)?tro?l|mock|ntc|water|buffer|standard|std|input|igg|^ref(erence)?$"
    "|^(wt|neg|pos|negative|positive|untreated|vehicle|dmso|normal|undetermined)$"
)
CHROMOSOME = "(cpg)?chr(om|m)?|chromosome((scaffold)?name)?|seqnames?|seqid|contig"


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name[:100]).lower()


def ends_in_id(name: str) -> bool:
    return bool(_ID_SUFFIX.search(name[-4:]))


def names_ids(name: str) -> bool:
    """`sample_id`, `Gene Symbol`, `ID_REF`, `StudyID` and the like."""
    return bool(_ID.fullmatch(plain(name))) or ends_in_id(name)


def names_row_numbers(name: str) -> bool:
    """`No.`, `index`, `#` and the like."""
    return bool(_ROW_NUMBERS.fullmatch(name))


def names_samples(name: str) -> bool:
    """`sample`, `Patient ID` and the like."""
    return bool(_SAMPLES.fullmatch(plain(name)))


def names_features(name: str) -> bool:
    """`gene`, `Protein IDs`, `Alignment ID` and the like."""
    return bool(_FEATURES.fullmatch(plain(name)))


def names_sets(name: str) -> bool:
    """`pathway`, `GO term` and the like. A mere `group` may as well be a gene."""
    return map_level(name) == 2 and "group" not in plain(name)


def map_level(name: str) -> int | None:
    """0 for a column of features, 1 for genes, 2 for sets of them; None if the name is silent."""
    return next(
        (level for level, words in enumerate(_LEVELS) if words.fullmatch(plain(name))), None
    )

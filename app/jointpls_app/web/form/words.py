"""What the form calls things, and how it explains them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

CHECK_NAME = "Check from the form"
TUNED = "Tuned for you"


@dataclass(frozen=True)
class Words:
    """Those of a block's option may hold its {block} (X, Y or a name), {number} and {ordinal}."""

    label: str
    help: str = ""
    blank: str = "None"  # what leaving it empty means, where the schema has no default
    by_question: Mapping[str, str] = field(default_factory=dict)  # other labels
    needed_for: tuple[str, ...] = ()  # questions
    later_help: str = ""  # for the blocks after the first, if it differs


QUESTIONS = {
    "blocks": Words(
        "Link two omics blocks",
        "Which features of one data set move together with which of the other?",
    ),
    "trait": Words(
        "Relate one block to a trait",
        "Which features tell the groups apart, or follow a measurement?",
    ),
    "several": Words(
        "Combine several blocks",
        "What do three assays or more share, with or without a trait?",
    ),
    "studies": Words(
        "Compare studies",
        "Which genes matter in several studies, even with opposite effects? By joint-sgPLS.",
    ),
    "association": Words(
        "Test each SNP across studies",
        "A p-value for every SNP and gene, in each study and combined.",
    ),
}
WITH_TRAIT = ("trait", "studies", "association")

MAIN_FIELDS = {
    "data": Words(
        "Measurements",
        "A table of numbers, either way round: CSV, Excel and more. For PLINK, drop the .bed, "
        ".bim and .fam together.",
        by_question={
            "blocks": "{ordinal} block ({block})",
            "several": "Block {number}",
            "association": "Genotypes",
            "predict": "New samples",
            "predict_named": "New samples of {block}",
        },
        needed_for=("blocks", "several", *WITH_TRAIT, "predict"),
        later_help="Other measurements on the same samples. They are matched by id, so their "
        "order does not matter.",
    ),
    "prepare": Words(
        "Prepare {block}", by_question=dict.fromkeys(WITH_TRAIT, "Prepare these values")
    ),
    "samples": Words(
        "Sample sheet",
        "A row for each sample: its id first, then columns such as diagnosis, study, age or sex.",
        needed_for=WITH_TRAIT,
    ),
    "outcome": Words("Trait", "What the features should explain.", needed_for=WITH_TRAIT),
    "study": Words("Study", "The cohort or batch of each sample.", needed_for=("studies",)),
    "subject": Words("Subject or family", "What repeated or related samples share."),
    "covariates": Words("Adjust for", "Effects to remove first, such as age and sex."),
    "groups": Words(
        "Genes of {block}'s features",
        "To select whole genes: a table of feature and gene, an array's manifest, or gene "
        "positions (BED, GTF).",
        by_question=dict.fromkeys(WITH_TRAIT, "Genes of the features")
        | {"several": "Genes of the features in {block}"},
        later_help="The same, for this block.",
    ),
    "gene_sets": Words(
        "Pathways to test",
        "A GMT file, as from Reactome or MSigDB. Shows which pathways the listed genes fall in.",
    ),
    "name": Words("Name", "To find this job again.", blank=""),
}
BLOCK_NAME = Words("Name of block {number}", "Its figures and files go by this name.")
OUTER_LEVEL = Words(
    "Pathways around the genes",
    "A GMT, or a table of gene and pathway. Pathways are selected first, then genes within them.",
)

_TRY = "Values to try, separated by commas."
ADVANCED = {
    "Data": {
        "scale": Words("Scale the features", "Gives each the same weight, whatever its units."),
        "missing": Words("Missing values", "What fills an empty cell."),
        "repair": Words(
            "Mend accidents",
            "Wild cells, failed specimens, copies of a sample and numbered plates.",
            "Automatic",
        ),
        "check_only": Words("Only prepare the data", "Gives the prepared tables, with no model."),
    },
    "Genes": {
        "window.bases": Words(
            "Distance to a gene in {block}",
            "With gene positions: how many bases away a feature may lie.",
        ),
        "window.around": Words("Distance in {block} is from", "For promoters, the gene's start."),
        "ungrouped": Words("Features in no gene", "What happens to those that the map omits."),
        "window.positions": Words(
            "Positions of the features in {block}",
            "With gene positions. Not needed for PLINK, or for ids such as chr1:100-200.",
        ),
        "genes": Words(
            "Gene names for {block}",
            "A map or positions that name the genes in the lists, without grouping the features.",
        ),
    },
    "Model": {
        "method": Words("Method", "Follows from your files unless you choose.", "Automatic"),
        "components": Words("Components", "How many separate patterns to look for.", TUNED),
        "mode": Words("Direction", "PLS methods: whether X predicts Y.", "Automatic"),
        "orthogonal": Words(
            "Patterns of {block} alone",
            "O2PLS methods: unshared patterns, such as batches, to set aside.",
            TUNED,
        ),
        "keep": Words(
            "How many to select in {block}",
            "Genes, or features without a map: a number, all, or one per component, as in 20, 10.",
            TUNED,
        ),
        "keep_outer": Words(
            "Pathways to select in {block}",
            "With pathways around the genes: a number or all, for each level that you added.",
            TUNED,
        ),
        "alpha": Words(
            "Selection inside genes",
            "0 keeps all of a gene's features; near 1, only its strongest.",
            "Automatic",
        ),
        "link": Words(
            "Weight of the links between blocks",
            "From 0, where only the trait counts, to 1, where the links count as much.",
            TUNED,
        ),
        "start": Words("Start from", "Where the search for each component begins.", "Automatic"),
        "weights": Words(
            "Weight of rare variants",
            "Two Beta parameters. 1, 25 favours rare variants; 1, 1 treats all alike.",
        ),
    },
    "Confidence": {
        "fdr": Words("False discovery rate", "The share of a list that may be false, as in 0.05."),
        "lists": Words(
            "List the genes that", "Tested, unless you say how many to select.", "Automatic"
        ),
        "set_sizes": Words("Sizes of pathways to test", "The least and most measured genes."),
        "bootstraps": Words("Resamples", "Show how stable each selection is. 0 skips them."),
        "permutations": Words("Shuffles", "Give the p-value. 0 skips them."),
        "seed": Words("Random seed", "The same seed gives the same result."),
    },
    "Tuning": {
        "cv": Words("Cross-validate", "Switch it off only if you have set the whole model above."),
        "cv.performance": Words("Measure performance", "On held-out samples. Off is much faster."),
        "cv.rule": Words("Prefer the selection that", "Chooses among the candidates.", "Automatic"),
        "cv.folds": Words("Folds", "The parts that the samples are split into.", "Automatic"),
        "cv.repeats": Words("Repeats", "More splits give a steadier choice.", "Automatic"),
        "cv.components": Words("Components to try", _TRY, "Automatic"),
        "cv.orthogonal": Words("Patterns of {block} alone to try", _TRY, "Automatic"),
        "cv.keep": Words("Selection sizes to try in {block}", _TRY, "Automatic"),
        "cv.keep_outer": Words("Pathway counts to try in {block}", _TRY, "Automatic"),
        "cv.alpha": Words("Selection inside genes to try", _TRY, "Automatic"),
        "cv.link": Words("Weights of the links to try", _TRY, "Automatic"),
    },
}
FIELDS = MAIN_FIELDS | {name: own for each in ADVANCED.values() for name, own in each.items()}

CHOICES = {
    "mean": "The feature's mean",
    "low_rank": "An estimate from similar features",
    "drop": "Leave them out",
    "keep": "Keep each by itself",
    "gene": "The whole gene",
    "tss": "The gene's start (TSS)",
    "pls": "PLS: no selection",
    "spls": "sPLS: selects features",
    "gpls": "gPLS: selects genes",
    "sgpls": "sgPLS: genes, and features in them",
    "joint_sgpls": "joint-sgPLS: across studies",
    "o2pls": "O2PLS: no selection",
    "so2pls": "SO2PLS: selects features",
    "go2pls": "GO2PLS: selects genes",
    "block_spls": "Block sPLS: any number of blocks",
    "block_o2pls": "Block O2PLS: sets their own patterns aside",
    "regression": "X predicts Y (regression)",
    "canonical": "Both alike (canonical)",
    "one_se": "Is smallest and nearly the best",
    "best": "Does best",
    "stability": "Repeats best",
    "all": "All of them",
    "copies": "Only copies",
    "none": "None",
    "tested": "Pass the test",
    "selected": "The model selects",
    "dense": "The dense solution, as in the papers",
    "sparse": "Scores that are found to be related",
    "cpm": "Counts per million",
    "rpkm": "Per million and kilobase",
}

STEPS = {
    "filter": Words("Filter features", "Leaves out those that fail a limit. Set at least one."),
    "counts": Words("Normalise read counts", "Corrects for sequencing depth, as edgeR does."),
    "logit": Words("Betas to M-values", "Spreads out proportions near 0 and 1."),
    "log": Words("Take log2", "Evens out skewed intensities."),
    "median_quotient": Words("Correct for dilution", "Scales each sample to the median sample."),
    "clr": Words("Centred log-ratio", "For shares of a whole, such as microbiome counts."),
    "prune": Words("Prune near-copies", "Leaves out features that repeat a neighbour."),
}
STEP_OPTIONS = {
    "unit": Words("Unit"),
    "tmm": Words("Correct for composition (TMM)"),
    "log": Words("Then take log2"),
    "lengths": Words("Feature lengths", "Only for per kilobase: a table of feature and length."),
    "offset": Words("Add first", "1, if there are zeros."),
    "max_missing": Words("Missing in at most", "A share, such as 0.1.", "No limit"),
    "min_mean": Words("Mean of at least", "In the values' units.", "No limit"),
    "min_maf": Words("Allele frequency of at least", "For genotypes.", "No limit"),
    "top_variance": Words("Keep the most variable", "A share, or a number.", "All"),
    "r2": Words("Squared correlation from"),
}
PRESETS: dict[str, tuple[str, list[dict[str, Any]]]] = {
    "none": ("Use as they are", []),
    "counts": ("RNA-seq counts", [{"step": "filter", "min_mean": 5}, {"step": "counts"}]),
    "betas": ("Methylation beta values", [{"step": "logit"}]),
    "genotypes": (
        "Genotypes",
        [{"step": "filter", "max_missing": 0.05, "min_maf": 0.01}, {"step": "prune"}],
    ),
    "intensities": ("Metabolite or glycan peaks", [{"step": "median_quotient"}, {"step": "log"}]),
    "compositions": ("Microbiome counts", [{"step": "clr", "offset": 1}]),
}

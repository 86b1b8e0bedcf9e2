"""The papers that a methods paragraph may cite, by how it cites them."""

GU, BROC = "Gu et al., 2021", "Broc et al., 2021"
TRYGG, LE_CAO, LIQUET = "Trygg and Wold, 2003", "Lê Cao et al., 2008", "Liquet et al., 2016"
BHATTACHARJEE, LEE = "Bhattacharjee et al., 2012", "Lee et al., 2013"
BENJAMINI, WU = "Benjamini and Hochberg, 1995", "Wu and Smyth, 2012"
SINGH, TENENHAUS, WOLPERT = "Singh et al., 2019", "Tenenhaus et al., 2014", "Wolpert, 1992"

REFERENCES = {
    BENJAMINI: "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical "
    "and powerful approach to multiple testing. Journal of the Royal Statistical Society B "
    "57:289-300.",
    BHATTACHARJEE: "Bhattacharjee S, Rajaraman P, Jacobs KB, et al. (2012). A subset-based "
    "approach improves power and interpretation for the combined analysis of genetic association "
    "studies of heterogeneous traits. American Journal of Human Genetics 90:821-835. "
    "doi:10.1016/j.ajhg.2012.03.015",
    BROC: "Broc C, Truong T, Liquet B (2021). Penalized partial least squares for pleiotropy. "
    "BMC Bioinformatics 22:86. doi:10.1186/s12859-021-03968-1",
    GU: "Gu Z, el Bouhaddani S, Pei J, et al. (2021). Statistical integration of two omics "
    "datasets using GO2PLS. BMC Bioinformatics 22:131. doi:10.1186/s12859-021-03958-3",
    LE_CAO: "Lê Cao K-A, Rossouw D, Robert-Granié C, Besse P (2008). A sparse PLS for variable "
    "selection when integrating omics data. Statistical Applications in Genetics and Molecular "
    "Biology 7:35. doi:10.2202/1544-6115.1390",
    LEE: "Lee S, Teslovich TM, Boehnke M, Lin X (2013). General framework for meta-analysis of "
    "rare variants in sequencing association studies. American Journal of Human Genetics "
    "93:42-53. doi:10.1016/j.ajhg.2013.05.010",
    LIQUET: "Liquet B, Lafaye de Micheaux P, Hejblum BP, Thiébaut R (2016). Group and sparse group "
    "partial least square approaches applied in genomics context. Bioinformatics 32:35-42.",
    SINGH: "Singh A, Shannon CP, Gautier B, et al. (2019). DIABLO: an integrative approach for "
    "identifying key molecular drivers from multi-omics assays. Bioinformatics 35:3055-3062.",
    TENENHAUS: "Tenenhaus A, Philippe C, Guillemot V, et al. (2014). Variable selection for "
    "generalized canonical correlation analysis. Biostatistics 15:569-583.",
    TRYGG: "Trygg J, Wold S (2003). O2-PLS, a two-block (X-Y) latent variable regression (LVR) "
    "method with an integral OSC filter. Journal of Chemometrics 17:53-64. doi:10.1002/cem.775",
    WOLPERT: "Wolpert DH (1992). Stacked generalization. Neural Networks 5:241-259.",
    WU: "Wu D, Smyth GK (2012). Camera: a competitive gene set test accounting for inter-gene "
    "correlation. Nucleic Acids Research 40:e133. doi:10.1093/nar/gks461",
}


def cited_in(text: str) -> list[str]:
    return [reference for citation, reference in REFERENCES.items() if citation in text]

# Times one piece of work on matrices already in memory: Rscript peers.R FOLDER WORK NAME=VALUE...
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
work <- arguments[2]
pairs <- strsplit(arguments[-(1:2)], "=")
given <- setNames(lapply(pairs, function(pair) as.numeric(strsplit(pair[2], ",")[[1]])),
                  sapply(pairs, `[`, 1))

numbers <- function(name) {
  path <- file.path(folder, name)
  if (file.exists(path)) readBin(path, "double", file.size(path) / 8)
}
block <- function(name) {
  values <- matrix(numbers(name), given$samples)
  dimnames(values) <- list(seq_len(nrow(values)), paste0(name, seq_len(ncol(values))))
  values
}
x <- block("x")
y <- block("y")
x_groups <- numbers("x_groups")
y_groups <- numbers("y_groups")

if (grepl("joint", work)) {
  source(Sys.getenv("JOINT_SGPLS_R"))
  studies <- numbers("studies") + 1
  joint <- list(X = shift(x, 2, studies), Y = shift(y, 2, studies), groupX = rep(x_groups + 1, 2),
                subgroupX = rep(seq_len(ncol(x)), 2), da = TRUE, group_obs = studies,
                structured = TRUE, n_study = 2)
} else if (work == "association") {
  invisible(lapply(c("ASSET", "MetaSKAT"), loadNamespace))
  studies <- split(seq_len(nrow(x)), numbers("studies"))
  cases <- lapply(studies, function(rows) y[rows, 2])
} else if (grepl("blocks", work)) {
  owners <- rep(paste0("block", seq_along(given$widths)), given$widths)
  blocks <- lapply(split(seq_len(ncol(x)), owners), function(columns) x[, columns])
  classes <- factor(y[, 1])
  for_each_block <- function(value) lapply(blocks, function(block) value)
  diablo <- function(keep) {
    mixOmics::block.splsda(blocks, classes, ncomp = given$components, keepX = keep,
                           design = given$link)
  }
  invisible(loadNamespace("mixOmics"))
} else {
  x <- scale(x)
  y <- scale(y)
  invisible(loadNamespace(if (work == "tune_spls") "mixOmics" else "OmicsPLS"))
}

works <- with(given, list(
  o2m = function() {
    OmicsPLS::o2m(x, y, components, x_orthogonal, y_orthogonal, sparse = !is.null(given$keep_x),
                  groupx = x_groups, groupy = y_groups, keepx = given$keep_x,
                  keepy = given$keep_y)$W.
  },
  crossval_components = function() {
    table <- OmicsPLS::crossval_o2m_adjR2(x, y, components, x_orthogonal, y_orthogonal, 5)
    unlist(table[which.min(table$MSE), c("n", "nx", "ny")])
  },
  crossval_sparsity = function() {
    found <- OmicsPLS::crossval_sparsity(x, y, components, x_orthogonal, y_orthogonal, 5,
                                         keep_x, keep_y)
    found$Best[seq_len(components)]
  },
  tune_spls = function() {
    mixOmics::tune.spls(x, y, keep_x, keep_y, components, folds = 5, measure = "cor")$choice.keepX
  },
  tune_blocks = function() {
    mixOmics::tune.block.splsda(blocks, classes, ncomp = components, folds = 5, design = link,
                                test.keepX = for_each_block(keep))$choice.keepX
  },
  fit_blocks = function() {
    unlist(diablo(for_each_block(rep(keep, components)))$loadings[names(blocks)])
  },
  tune_joint = function() {
    tune_sgspls(c(joint, ncomp = 0), cbind(alpha, 1 - alpha, 0), keep_x, folds = 5,
                scale_resp = FALSE, progressBar = FALSE)$parameters$keepX
  },
  fit_joint = function() {
    settings <- list(ncomp = 1, keepX = keep_x, subgroup_sparsity_x = alpha, scale.y = TRUE)
    do.call(sgspls, c(joint, settings))$weights$X
  },
  association = function() {
    fits <- lapply(studies, function(rows) apply(x[rows, ], 2, function(snp) {
      coef(summary(glm(y[rows, 2] ~ snp, family = binomial())))[2, 1:2]
    }))
    field <- function(row) sapply(fits, function(fit) fit[row, ])
    counts <- sapply(cases, sum)
    asset <- ASSET::h.traits(colnames(x), names(studies), field(1), field(2), counts,
                             lengths(cases) - counts, meta = TRUE)
    null <- MetaSKAT::Meta_Null_Model(cases, lapply(cases, function(each) "intercept"),
                                      length(cases), out_type = "D")
    genes <- sapply(split(seq_len(ncol(x)), x_groups), function(snps) {
      MetaSKAT::MetaSKAT_wZ(x[, snps, drop = FALSE], null, is.separate = TRUE,
                            method = "optimal")$p.value
    })
    c(asset$Meta$pval, asset$Subset.1sided$pval, genes)
  }
))

set.seed(1)
seconds <- c()
while (length(seconds) < 3 && sum(seconds) < 6) {
  seconds <- c(seconds, system.time(answer <- suppressMessages(works[[work]]()))[["elapsed"]])
}
if (work == "tune_blocks") {
  # Outside the time: the mean of the blocks' scores in the model that it chose.
  scores <- lapply(diablo(answer)$variates[names(blocks)], scale)
  aligned <- lapply(scores, function(own) sweep(own, 2, sign(diag(cor(own, scores[[1]]))), "*"))
  answer <- c(unlist(answer), Reduce(`+`, aligned))
}
writeBin(c(median(seconds), as.numeric(answer)), file.path(folder, "answer"))

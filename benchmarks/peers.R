# Times one piece of work on matrices already in memory: Rscript peers.R FOLDER WORK NAME=VALUE...
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
pairs <- strsplit(arguments[-(1:2)], "=")
given <- setNames(lapply(pairs, function(pair) as.numeric(strsplit(pair[2], ",")[[1]])),
                  sapply(pairs, `[`, 1))

numbers <- function(name) {
  path <- file.path(folder, name)
  if (file.exists(path)) readBin(path, "double", file.size(path) / 8)
}
block <- function(name) {
  values <- scale(matrix(numbers(name), given$samples))
  dimnames(values) <- list(seq_len(nrow(values)), paste0(name, seq_len(ncol(values))))
  values
}
x <- block("x")
y <- block("y")
x_groups <- numbers("x_groups")
y_groups <- numbers("y_groups")

works <- list(
  o2m = function() {
    OmicsPLS::o2m(x, y, given$components, given$x_orthogonal, given$y_orthogonal,
                  sparse = !is.null(given$keep_x), groupx = x_groups, groupy = y_groups,
                  keepx = given$keep_x, keepy = given$keep_y)$W.
  }
)

invisible(loadNamespace("OmicsPLS"))
seconds <- c()
while (length(seconds) < 5 && sum(seconds) < 10) {
  seconds <- c(seconds, system.time(answer <- suppressMessages(works[[arguments[2]]]()))[["elapsed"]])
}
writeBin(c(median(seconds), as.numeric(answer)), file.path(folder, "answer"))

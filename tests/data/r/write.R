# Writes the files of this folder. They were made with R 4.2.2 in a UTF-8 locale.
values <- matrix(c(1.5, NA, 3, 4, 0.1, 6), 2, dimnames = list(c("a", "b"), c("g1", "g2", "é")))
saveRDS(values, "matrix.rds")
saveRDS(values, "matrix_xz.rds", compress = "xz")
saveRDS(values, "matrix_bzip2_version2.rds", compress = "bzip2", version = 2)
saveRDS(values, "matrix_ascii.rds", ascii = TRUE)
saveRDS(as.data.frame(values), "frame.rds", compress = FALSE)
saveRDS(data.frame(sample = c("a", "b"), values, row.names = NULL), "frame_with_ids.rds")
save(values, file = "one.RData")

sheet <- data.frame(
  id = c(101L, 102L, 103L),
  diet = factor(c("fat", NA, "lean"), levels = c("lean", "fat")),
  fasted = c(TRUE, NA, FALSE),
  day = as.Date(c("2024-09-02", NA, "1969-12-31")),
  litter = as.character(1:3),
  dose = as.numeric(1:3),
  age = c(30L, NA, 41L),
  site = iconv(c("Köln", "Köln", NA), "UTF-8", "latin1")
)
saveRDS(sheet, "sheet.rds")
saveRDS(list(counts = values, samples = sheet), "list.rds")
saveRDS(unname(values), "unnamed.rds")
saveRDS(data.frame(g1 = c(3, 4), g2 = c(5, 6)), "no_ids.rds")
setClass("Experiment", representation(assay = "matrix"))
saveRDS(new("Experiment", assay = values), "s4.rds")

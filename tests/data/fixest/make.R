# Writes expected.json, with fixest 0.14. Run it in this folder.
library(fixest)
Sys.setenv(TZ = "Europe/Berlin")
data <- readRDS("../cases/r_types.rds")
data$day <- as.Date(data$t, tz = "Europe/Berlin")
fit <- function(formula) {
  table <- coeftable(feols(as.formula(formula), data, "hetero", fixef.tol = 1e-10, notes = FALSE))
  table <- table[rownames(table) != "(Intercept)", 1:2, drop = FALSE]
  fitted <- startsWith(rownames(table), "fit_")
  unname(as.matrix(if (any(fitted)) table[fitted, , drop = FALSE] else table))
}
lines <- sapply(readLines("formulas.txt"), function(formula) {
  paste0(jsonlite::toJSON(formula, auto_unbox = TRUE), ": ", jsonlite::toJSON(fit(formula), digits = I(10)))
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "expected.json")

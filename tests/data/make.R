# Writes the fixtures that only R can: Rscript make.R, with haven and bit64.
clean <- data.frame(wage = c(1.5, NA, -1234.25), age = c(30, 41, 52), city = c("Köln", "Oslo", "Köln"))
haven::write_sas(clean, "clean.sas7bdat")
system("gzip -nf clean.sas7bdat")

odd <- data.frame(falling = 3:1, sorted = sort(c(2, 1, 3)))
odd$series <- ts(c(5, 6, 7), start = 1990)
odd$id <- bit64::as.integer64(c("900000000000000001", NA, "900000000000000002"))
odd$day <- as.Date(c("1970-01-02", NA, "1969-12-31"))
odd$moment <- as.POSIXct(c("1970-01-02 12:00", NA, "1970-01-01 00:00"), tz = "UTC")
odd$wait <- as.difftime(c(1, 2, NA), units = "weeks")
odd$city <- structure(iconv(c("Köln", NA, "Oslo"), "UTF-8", "latin1"), label = "Place of birth")
odd$kind <- addNA(factor(c("a", NA, "b")))
odd$owns <- haven::labelled(c(1, 2, NA), c(Yes = 1, No = 2))
odd$lists <- I(list(1:2, "a", NULL))
odd$matrix <- matrix(1:6, 3)
odd$complex <- c(1i, 2, 3)
helper <- function(x) x
save(odd, helper, file = "odd.RData")

"""What continuous integration runs: the matrix of cases, one job of it, and the linters."""

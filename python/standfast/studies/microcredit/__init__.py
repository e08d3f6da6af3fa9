"""The microcredit study: linear response variational Bayes on seven randomised trials."""

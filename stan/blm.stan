// A linear model whose weights share the noise variance:
//   y ~ normal(x * weights, variance), weights ~ normal(0, variance), variance ~ inverse-gamma.
data {
  int<lower=1> N;
  int<lower=1> K;
  matrix[N, K] x;
  vector[N] y;
  vector<lower=0>[N] counts; // how many identical rows each row stands for
  real<lower=0> prior_shape;
  real<lower=0> prior_scale;
  real<lower=0> learning_rate; // the power of the likelihood
  int<lower=0, upper=1> use_prior; // 0 gives maximum likelihood
  
  // The coordinates leave the posterior as it is, but change a normal approximation to it.
  int<lower=0, upper=1> scaled; // 1 measures the weights in sigmas
  real<lower=0> weight_unit; // and 0 in this unit
  real log_variance_centre;
  real<lower=0> log_variance_unit;
}
transformed data {
  real total = learning_rate * sum(counts);
  vector[N] roots = sqrt(learning_rate * counts);
  matrix[N, K] counted_x = diag_pre_multiply(roots, x);
  vector[N] counted_y = roots .* y;
}
parameters {
  real<offset=log_variance_centre, multiplier=log_variance_unit> log_variance;
  vector<multiplier=(scaled ? exp(log_variance / 2) : weight_unit)>[K] weights;
}
model {
  real sigma = exp(log_variance / 2);
  vector[N] residual = counted_y - counted_x * weights;
  target += -(total * (log(2 * pi()) + log_variance) + dot_self(residual) / square(sigma)) / 2;
  if (use_prior) {
    // The inverse of the variance is gamma, so its logarithm has this density.
    target += prior_shape * (log(prior_scale) - log_variance) - prior_scale / square(sigma)
              - lgamma(prior_shape);
    target += normal_lpdf(weights | 0, sigma);
  }
}


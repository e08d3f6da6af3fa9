// A network with one hidden layer of ReLU units, whose weights share the noise variance:
//   y ~ normal(f(x), variance), weights ~ normal(0, variance), variance ~ inverse-gamma.
// A column of ones in x gives the hidden units their biases.
data {
  int<lower=1> N;
  int<lower=1> K;
  int<lower=1> width;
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
  
  // Rounds ReLU's corner over this distance, so that an optimiser does not stall on it.
  real<lower=0> rounding;
}
transformed data {
  real total = learning_rate * sum(counts);
  vector[N] roots = sqrt(learning_rate * counts);
  // ReLU commutes with a positive factor, so each row can take its count here, once.
  matrix[N, K] counted_x = diag_pre_multiply(roots, x);
  vector[N] counted_y = roots .* y;
}
parameters {
  real<offset=log_variance_centre, multiplier=log_variance_unit> log_variance;
  // The bias, then a weight for each hidden unit.
  vector<multiplier=(scaled ? exp(log_variance / 2) : weight_unit)>[width + 1] outgoing;
  matrix<multiplier=(scaled ? exp(log_variance / 2) : weight_unit)>[K, width] hidden;
}
model {
  real sigma = exp(log_variance / 2);
  matrix[N, width] inputs = counted_x * hidden;
  matrix[N, width] units;
  if (rounding > 0) {
    units = (inputs + sqrt(square(inputs) + square(rounding))) * 0.5;
  } else {
    units = (inputs + abs(inputs)) * 0.5;
  }
  real squares = dot_self(counted_y - roots * outgoing[1] - units * outgoing[2 : ]);
  target += -(total * (log(2 * pi()) + log_variance) + squares / square(sigma)) / 2;
  if (use_prior) {
    // The inverse of the variance is gamma, so its logarithm has this density.
    target += prior_shape * (log(prior_scale) - log_variance) - prior_scale / square(sigma)
              - lgamma(prior_shape);
    target += normal_lpdf(outgoing | 0, sigma);
    target += normal_lpdf(to_vector(hidden) | 0, sigma);
  }
}


// The pooled effect of microcredit on business profit: the model of Giordano,
// Broderick, Meager, Huggins and Jordan (2016), on sufficient statistics.
functions {
  // The log density of n normal outcomes that have this mean and sample sd.
  real arm_lpdf(real y_mean, int n, real y_sd, real location, real sigma) {
    return n * normal_lpdf(y_mean | location, sigma)
           - (n - 1) * square(y_sd / sigma) / 2;
  }
}
data {
  int<lower=1> K; // sites
  int<lower=1> N; // arms: one for each site and treatment
  array[N] int<lower=1, upper=K> site;
  array[N] int<lower=0, upper=1> treated;
  array[N] int<lower=1> n;
  vector[N] y_mean;
  vector<lower=0>[N] y_sd;
  real mu0;
  real tau0;
  real<lower=0> lambda_11;
  real lambda_12;
  real<lower=0> lambda_22;
  real<lower=0> a;
  real<lower=0> b;
  real<lower=0> eta;
  real<lower=0> c;
  real<lower=0> d;
}
transformed data {
  vector[2] center = [mu0, tau0]';
  cov_matrix[2] Lambda = [[lambda_11, lambda_12], [lambda_12, lambda_22]];
}
parameters {
  real mu; // profit without credit
  real tau; // the effect of credit
  vector<lower=0>[2] scale; // how far mu and tau vary between sites
  corr_matrix[2] R;
  array[K] vector[2] effects; // mu and tau of each site
  vector<lower=0>[K] precision;
}
transformed parameters {
  vector[K] sigma = inv_sqrt(precision);
}
model {
  [mu, tau]' ~ multi_normal_prec(center, Lambda);
  scale ~ gamma(c, d);
  R ~ lkj_corr(eta);
  effects ~ multi_normal([mu, tau]', quad_form_diag(R, scale));
  precision ~ gamma(a, b);
  for (i in 1 : N) {
    real location = effects[site[i], 1] + treated[i] * effects[site[i], 2];
    y_mean[i] ~ arm(n[i], y_sd[i], location, sigma[site[i]]);
  }
}

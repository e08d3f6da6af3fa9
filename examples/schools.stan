// The effect of coaching on SAT scores in eight schools (Rubin, 1981).
data {
  int<lower=1> J;
  vector[J] y; // each school's estimated effect
  vector<lower=0>[J] sigma; // and its standard error
}
parameters {
  real mu; // the average effect
  real<lower=0> tau; // how far the schools differ
  vector[J] theta;
}
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 10);
  theta ~ normal(mu, tau);
  y ~ normal(theta, sigma);
}

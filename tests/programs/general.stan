// One program for the tests that run CmdStan, so that it is compiled once. The data picks the parts.
data {
  int D;
  vector[D] mu;
  matrix[D, D] Sigma;
  int N;
  vector[N] y;
  int L;
  real log_median;
  real log_sd;
  int S;
  array[3] int counts;
  real concentration;
  int flat;
  int broken;
}
parameters {
  vector[D] x;
  array[L] real<lower=0> w;
  array[S] simplex[3] p;
  vector[flat] unused;
}
model {
  if (broken) {
    reject("broken on purpose");
  }
  x ~ multi_normal(mu, Sigma);
  y ~ normal(x[1], 1);
  w ~ lognormal(log_median, log_sd);
  for (s in 1 : S) {
    p[s] ~ dirichlet(rep_vector(concentration, 3));
    counts ~ multinomial(p[s]);
  }
}
generated quantities {
  matrix[D, D] squares = x * x';
}

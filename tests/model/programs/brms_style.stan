// A varying-intercept regression, written the way that brms writes one.
functions {
  real partial_log_lik_lpmf(array[] int seq, int start, int end, data vector Y, data matrix Xc,
                            vector b, real Intercept, real sigma, data array[] int J_1,
                            vector r_1_1) {
    real ptarget = 0;
    int N = end - start + 1;
    vector[N] mu = rep_vector(0.0, N);
    mu += Intercept;
    for (n in 1 : N) {
      mu[n] += r_1_1[J_1[n + start - 1]];
    }
    ptarget += normal_id_glm_lpdf(Y[start : end] | Xc[start : end], mu, b, sigma);
    return ptarget;
  }
}
data {
  int<lower=1> N;
  vector[N] Y;
  int<lower=1> K;
  matrix[N, K] X;
  int<lower=1> Kc;
  int grainsize;
  int<lower=1> N_1;
  int<lower=1> M_1;
  array[N] int<lower=1> J_1;
  int prior_only; // should the likelihood be ignored?
}
transformed data {
  matrix[N, Kc] Xc;
  vector[Kc] means_X;
  array[N] int seq = linspaced_int_array(N, 1, N);
  for (i in 2 : K) {
    means_X[i - 1] = mean(X[ : , i]);
    Xc[ : , i - 1] = X[ : , i] - means_X[i - 1];
  }
}
parameters {
  vector[Kc] b;
  real Intercept;
  real<lower=0> sigma;
  vector<lower=0>[M_1] sd_1;
  array[M_1] vector[N_1] z_1;
}
transformed parameters {
  vector[N_1] r_1_1;
  real lprior = 0;
  r_1_1 = sd_1[1] * z_1[1];
  lprior += normal_lpdf(b | 0, 0.5);
  lprior += student_t_lpdf(Intercept | 3, 0.2, 2.5);
  lprior += student_t_lpdf(sigma | 3, 0, 2.5) - 1 * student_t_lccdf(0 | 3, 0, 2.5);
  lprior += student_t_lpdf(sd_1 | 3, 0, 1) - 1 * student_t_lccdf(0 | 3, 0, 1);
}
model {
  if (!prior_only) {
    target += reduce_sum(partial_log_lik_lpmf, seq, grainsize, Y, Xc, b, Intercept, sigma, J_1,
                         r_1_1);
  }
  target += lprior;
  target += std_normal_lpdf(z_1[1]);
}
generated quantities {
  real b_Intercept = Intercept - dot_product(means_X, b);
}

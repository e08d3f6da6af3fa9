// A multi-site experiment: each site's true effect is normal around tau, and is
// estimated with a known standard error. The true effects are integrated out.
functions {
  real half_normal_lpdf(real y, real sigma) {
    return std_normal_lpdf(y / sigma) + log(2) - log(sigma);
  }
  // The posterior mean and sd of tau, given the spread between sites.
  real tau_width(vector se, real spread, real tau_sd) {
    real information = sum(inv(square(se) + square(spread)));
    return inv_sqrt(inv_square(tau_sd) + information);
  }
  real tau_center(vector effect, vector se, real spread, real tau_mean,
                  real tau_sd) {
    return square(tau_width(se, spread, tau_sd))
           * (tau_mean / square(tau_sd)
              + sum(effect ./ (square(se) + square(spread))));
  }
}
data {
  int<lower=1> K;
  array[K] int<lower=1> site;
  vector[K] effect; // the treated mean less the control mean
  vector<lower=0>[K] se;
  real tau_mean;
  real<lower=0> tau_sd;
  real<lower=0> spread_scale;
}
transformed data {
  real unit = exp(mean(log(se)));
}
parameters {
  // The sampler sees no units, and no funnel between the two parameters.
  real<lower=0> spread_in_se;
  real<offset=tau_center(effect, se, unit * spread_in_se, tau_mean, tau_sd),
       multiplier=tau_width(se, unit * spread_in_se, tau_sd)> tau;
}
transformed parameters {
  real spread = unit * spread_in_se;
}
model {
  tau ~ normal(tau_mean, tau_sd);
  spread ~ half_normal(spread_scale);
  effect ~ normal(tau, sqrt(square(se) + square(spread)));
}
generated quantities {
  real new_site = normal_rng(tau, spread);
  vector[K] own = square(spread) ./ (square(se) + square(spread));
  array[K] real site_effect = normal_rng(tau + own .* (effect - tau),
                                         sqrt(own) .* se);
}

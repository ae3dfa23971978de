# Constants, some of which depend on the precision.
helpers:
  is_double: eps < 1e-10
  ln_2: 0.6931471805599453
  ln_2_error: 2.3190468138462996e-17 if is_double else -1.9046542e-09
  log2_e: 1.4426950408889634
  two_over_root_pi: 1.1283791670955126
  log10_e: 0.4342944819032518
  log10_2: 0.3010299956639812

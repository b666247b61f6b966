# The PMTA paper's models, cleaning (its section 4.1) and context features. See docs/models.md.
models: [pmta_paper, additive_hazard, simple_probability, time_aware, logistic_regression]
cleaning:
  min_touches: 2
  reconversion_days: 7
max_touches: 20
features:
  context: true
fit:
  sample: 0.1

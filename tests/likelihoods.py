"""Models of data that statsmodels ships, with the log-likelihoods that Stata reports for them."""

import numpy as np
import statsmodels.api as sm


def _columns(module):
    data = module.load_pandas()
    return np.array(data.exog, float), np.array(data.endog, float)


LIKELIHOODS = {
    "poisson": (*_columns(sm.datasets.randhie), sm.Poisson, -62419.588535),
    "softmax": (*_columns(sm.datasets.anes96), sm.MNLogit, -1461.922747),
    "logistic": (*_columns(sm.datasets.spector), sm.Logit, -12.889633),
}

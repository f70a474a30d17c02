from sklearn.utils.estimator_checks import parametrize_with_checks

from kdsl.svm.classifier import KernelSVC
from kdsl.svm.regressor import KernelRidgeRegressor, KernelSVR


def expected_failures(estimator):
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    exact = isinstance(estimator, KernelRidgeRegressor)
    return {} if exact else dict.fromkeys(names, "equal only within the solver's tolerance")


@parametrize_with_checks(
    [KernelSVC(), KernelSVR(), KernelRidgeRegressor()], expected_failed_checks=expected_failures
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)

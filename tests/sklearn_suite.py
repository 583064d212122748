"""A pytest plugin that points scikit-learn's own, installed tests at gpupca's estimators."""

import re

import pytest
import sklearn.decomposition
from threadpoolctl import threadpool_limits

import gpupca
from gpupca.backends import available_devices

ESTIMATORS = "PCA", "IncrementalPCA", "TruncatedSVD"
# Test name, as a regular expression, and why it must fail.
EXPECTED_FAILURES = {
    r"test_sparse_pca_solver_error\[.*": "every solver takes sparse input",
    r"test_pca_validation\[arpack-2-.*": "'arpack' can return every component",
    r"test_n_components_none\[data.-arpack-3\]": "'arpack' can return every component",
    r"test_pca_validation\[(arpack-0|randomized-0|auto-3)-.*": "pins the error's text",
    r"test_n_components_mle_error\[.*": "pins the error's text",
    r"test_pca_svd_solver_auto\[.*": "pins a private attribute, and another rule for 'auto'",
    r"test_pca_score\[.*": "wants whitening to lower the likelihood, which it leaves unchanged",
    r"test_pca_score3": "fits n_components=0",
    r"test_incremental_pca_sparse\[.*": "wants partial_fit to refuse sparse input",
    r"test_incremental_pca_validation": "pins the error's text, and wants a short batch refused",
    r"test_incremental_pca_set_params": "wants n_components to be fixed between batches",
    r"test_incremental_pca_partial_fit_float_division": "assigns n_samples_seen_",
    r"test_too_many_components\[arpack-55\]": "'arpack' can return every component",
}
# The 216 cases of this test take a minute. These twelve have each value of each parameter.
SPARSE_SAMPLE = re.compile(
    r"test_pca_sparse\[\d+-("
    r"1-\w+-csr_\w+-1-0.01|10-\w+-csc_\w+-2-0.1|100-\w+-cs._array-10-0.3)\]"
)


def pytest_addoption(parser):
    parser.addoption("--every-sparse-case", action="store_true")


def pytest_configure():
    for name in ESTIMATORS:
        setattr(sklearn.decomposition, name, getattr(gpupca, name))


def pytest_collection_finish():
    # scikit-learn's conftest has set a thread for each core, which crawls beside other tests.
    threadpool_limits(1)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--every-sparse-case"):
        items[:] = [
            item
            for item in items
            if item.originalname != "test_pca_sparse" or SPARSE_SAMPLE.fullmatch(item.name)
        ]
    has_gpu = "cuda" in available_devices()
    for item in items:
        imported = [name for name in ESTIMATORS if hasattr(item.module, name)]
        assert imported
        assert all(getattr(item.module, name) is getattr(gpupca, name) for name in imported)
        if "-cupy-" in item.name and not has_gpu:
            item.add_marker(pytest.mark.skip(reason="needs a real GPU"))
        for pattern, reason in EXPECTED_FAILURES.items():
            if re.fullmatch(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

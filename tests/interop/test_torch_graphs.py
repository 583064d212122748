"""Scores of tensors that torch is differentiating, tracing or compiling."""

import pickle

import numpy as np
import pytest
from reference import with_decay

import gpupca

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings(r"ignore:.*torch\.jit\.\w+` is deprecated")

X = torch.from_numpy(with_decay(np.random.default_rng(0), 60, 5, 1) + 3)
METHODS = [
    "transform",
    "inverse_transform",
    "hotelling_t2",
    "reconstruction_error",
    "log_likelihood",
]


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, rows):
        return self.function(rows)


def compiled(function, _=None):
    return torch.compile(Calling(function), fullgraph=True, backend="aot_eager")


def make_fx(function, rows):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(lambda rows: function(rows))(rows)


RECORDERS = {
    "trace": lambda function, rows: torch.jit.trace(Calling(function), rows),
    "compile": compiled,
    "export": lambda function, rows: torch.export.export(Calling(function), (rows,)).module(),
    "make_fx": make_fx,
    "vmap": lambda function, _: torch.vmap(function),
}


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "options", [{}, {"whiten": True, "scale": True}, {"whiten": "zca"}], ids=str
)
def test_values_and_derivatives(method, options):
    model = gpupca.fit(X, 3, **options)
    function = getattr(model, method)
    rows = (model.transform(X) if method == "inverse_transform" else X)[:6].unflatten(0, (2, 3))
    for part in rows, rows[0, 0], rows[:0]:
        torch.testing.assert_close(function(part.clone().requires_grad_()), function(part))
    assert torch.autograd.gradcheck(
        function, rows[0].clone().requires_grad_(), check_forward_ad=True
    )


@pytest.mark.parametrize("recorder", RECORDERS)
@pytest.mark.parametrize("face", ["model", "fit", "partial_fit"])
def test_a_graph_uses_its_input(recorder, face):
    fitted = gpupca.fit(X, 3) if face == "model" else getattr(gpupca.PCA(3), face)(X)
    likelihood = fitted.log_likelihood if face == "model" else fitted.score_samples

    def function(rows):
        scores = fitted.transform(rows)
        return scores, fitted.inverse_transform(scores), likelihood(rows)

    if face == "fit":
        fitted.mean_[0] += 1  # an edit that is first noticed while torch is recording
    found = RECORDERS[recorder](function, X[:4])(X[4:8])
    torch.testing.assert_close(found, function(X[4:8]))
    torch.testing.assert_close(found, function(X[4:8].clone().requires_grad_()))
    pickle.dumps(fitted)


def test_compiled_code_follows_refits_and_edits():
    pca = gpupca.PCA(2).fit(X)
    function = compiled(pca.transform)
    for change in (
        lambda: None,
        lambda: pca.fit(X[:20]),
        lambda: pca.components_[0].neg_(),
        lambda: pca.components_[1].neg_(),
    ):
        change()
        torch.testing.assert_close(function(X), pca.transform(X))


@pytest.mark.parametrize("rows", [X, X.numpy()], ids=["torch", "numpy"])
@pytest.mark.parametrize("name", ["components_", "mean_"])
def test_compiled_code_refuses_an_edit_that_it_cannot_follow(rows, name):
    pca = gpupca.PCA(2).fit(rows)
    function = compiled(pca.transform)
    function(X)
    kept = getattr(pca, name)
    torch.testing.assert_close(pca.transform(X), function(X))
    kept *= -1
    with pytest.raises(RuntimeError, match="edited after compiling"):
        function(X)
    setattr(pca, name, kept)
    torch.testing.assert_close(function(X), pca.transform(X))


def test_two_models_in_one_graph():
    first, second = gpupca.fit(X, 2), gpupca.fit(X[:20], 2)
    found = compiled(lambda rows: first.transform(rows) - second.transform(rows))(X)
    torch.testing.assert_close(found, first.transform(X) - second.transform(X))


@pytest.mark.parametrize("wrap", [Calling, lambda f: torch.compile(Calling(f), backend="eager")])
def test_fit_transform_holds_the_fit_constant(wrap):
    pca, rows = gpupca.PCA(2), X.clone().requires_grad_()
    wrap(pca.fit_transform)(rows).sum().backward()
    torch.testing.assert_close(rows.grad, pca.components_.sum(0).expand_as(X))


def test_a_fit_inside_a_functional_gradient():
    pca = gpupca.PCA(2)
    found = torch.func.grad(lambda rows: pca.fit_transform(rows).sum() + pca.mean_.sum())(X)
    torch.testing.assert_close(found, pca.components_.sum(0).expand_as(X))
    torch.testing.assert_close(pca.mean_, X.mean(0))


def test_functional_gradients_after_inference_mode():
    model = gpupca.fit(X, 2)
    with torch.inference_mode():
        torch.vmap(model.transform)(X)
    torch.testing.assert_close(torch.func.jacrev(model.transform)(X[0]), model.components)
    model.transform(X.clone().requires_grad_()).sum().backward()


@pytest.mark.parametrize(("dtype", "mean"), [(torch.float32, 1e5), (torch.float64, 1e13)])
def test_a_large_mean_and_autocast_cost_no_digits(dtype, mean):
    rows = (X + mean).to(dtype)
    model = gpupca.fit(rows, 3)
    moved = rows.double() - mean
    exact = (moved - moved.mean(0)) @ model.components.double().T
    traced = RECORDERS["trace"](model.transform, rows)
    with torch.autocast("cpu"):
        for found in model.transform(rows.requires_grad_()), traced(rows):
            assert (found - exact).abs().max() <= 8 * torch.finfo(dtype).eps * exact.abs().max()


@pytest.mark.parametrize("fitted", [torch.float32, torch.float64])
@pytest.mark.parametrize("given", [torch.bfloat16, torch.float32, torch.float64, torch.int32])
def test_dtypes_are_those_of_the_usual_path(fitted, given):
    model, rows = gpupca.fit(X.to(fitted), 2), X.to(given)
    torch.testing.assert_close(torch.vmap(model.transform)(rows), model.transform(rows))


def test_bad_input():
    model, rows = gpupca.fit(X, 2), X.clone().requires_grad_()
    with pytest.raises(ValueError, match="X has 1 features"):
        model.transform(rows[:, :1])
    with pytest.raises(ValueError, match="Z has 5 columns"):
        model.inverse_transform(rows)
    with pytest.raises(ValueError, match="Complex"):
        model.transform(rows * 1j)
    with pytest.raises(ValueError, match="out cannot carry gradients"):
        model.transform(rows, out=torch.empty(60, 2))
    with pytest.raises(RuntimeError, match="unflatten"):
        RECORDERS["trace"](model.transform, X)(X[:, :1])

"""`Model.to_torch`, and accumulators in a network's hooks."""

import copy
import io
import pickle

import numpy as np
import pytest
from reference import with_decay

import gpupca

torch = pytest.importorskip("torch")

SPREAD = torch.from_numpy(with_decay(np.random.default_rng(0), 60, 5, 1))
SPREAD /= SPREAD.std()
FAR = (SPREAD + 1e5).float()  # one float32 would hold its mean to only 0.004


def assert_exact(found, model, rows):
    """To the rounding of the result's own dtype."""
    exact = model.transform(rows.double())
    assert (found - exact).abs().max() <= 4 * torch.finfo(found.dtype).eps * exact.abs().max()


@pytest.fixture(scope="module")
def model():
    return gpupca.fit(FAR, 3, scale=True, whiten=True)


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"whiten": "zca"}], ids=str)
def test_a_loaded_models_layer_equals_it(options, tmp_path):
    rows = SPREAD + 1e12
    gpupca.fit(rows, 3, **options).save(tmp_path / "model.npz")
    model = gpupca.load(tmp_path / "model.npz")
    layer, batch = model.to_torch(), rows.unflatten(0, (6, 10))
    assert isinstance(layer, torch.nn.Module)
    assert not list(layer.parameters())
    torch.testing.assert_close(layer(batch), model.transform(batch), rtol=0, atol=1e-10)
    found = layer.inverse_transform(layer(batch))
    torch.testing.assert_close(found, model.inverse_transform(layer(batch)), rtol=1e-15, atol=0)


def test_it_is_made_from_a_model_on_a_gpu(cupy):
    model = gpupca.fit(cupy.asarray(FAR.numpy()), 3)
    assert_exact(model.to_torch().cpu()(FAR), model, FAR)


@pytest.mark.parametrize("fitted", [torch.float32, torch.float64])
@pytest.mark.parametrize("given", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_it_returns_its_inputs_dtype_and_multiplies_in_float32_if_it_can(fitted, given):
    from torch.overrides import TorchFunctionMode

    products = []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ == "matmul":
                products.append(args[0].dtype)
            return function(*args, **(kwargs or {}))

    rows = (SPREAD + 30).to(given)
    model = gpupca.fit((SPREAD + 30).to(fitted), 3)
    with Watch():
        found = model.to_torch()(rows)
    assert (found.dtype, products) == (given, [torch.promote_types(given, torch.float32)])
    assert_exact(found.to(fitted) if given == torch.float64 else found, model, rows)


@pytest.mark.parametrize("fitted", [torch.float32, torch.float64])
@pytest.mark.parametrize("cast", ["half", "bfloat16", "float", "double"])
def test_casting_a_network_and_autocast_cost_no_digits(fitted, cast):
    model = gpupca.fit(FAR.to(fitted), 3, whiten=True)
    network = getattr(torch.nn.Sequential(model.to_torch()), cast)()
    wide = torch.float64 if cast == "double" else torch.float32
    assert {buffer.dtype for buffer in network.buffers()} == {wide}
    with torch.autocast("cpu"):
        found = network(FAR)
    assert found.dtype == torch.float32
    assert_exact(found, model, FAR)


def test_it_moves(model):
    layer = model.to_torch().to("meta", torch.bfloat16)
    assert {(each.device.type, each.dtype) for each in layer.buffers()} == {("meta", torch.float32)}
    assert layer(FAR.to("meta")).shape == (60, 3)
    layer.to_empty(device="cpu").load_state_dict(model.to_torch().state_dict())
    assert_exact(layer(FAR), model, FAR)


def test_buffers_that_were_rounded_some_other_way_are_refused(model):
    layer = model.to_torch()
    with pytest.raises(TypeError, match=r"cast to torch\.bfloat16"):
        layer.load_state_dict({name: each.bfloat16() for name, each in layer.state_dict().items()})
    for buffer in layer.buffers():
        buffer.data = buffer.half()
    with pytest.raises(TypeError, match=r"cast to torch\.float16"):
        layer(FAR)


def test_a_network_trains_through_it():
    with torch.inference_mode():
        model = gpupca.fit(SPREAD, 3, whiten=True)
        layer = model.to_torch()
    rows = SPREAD.clone().requires_grad_()
    layer(rows).square().sum().backward()
    torch.testing.assert_close(rows.grad, 2 * model.transform(SPREAD) @ model.affine()[0].T)


def saved(layer):
    file = io.BytesIO()
    torch.save(layer, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def exported(layer):
    program = torch.export.export(layer, (FAR[:4],), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    return program.module()


@pytest.mark.parametrize(
    "convert",
    [
        lambda layer: torch.compile(layer, fullgraph=True, backend="aot_eager"),
        exported,
        torch.vmap,
        copy.deepcopy,
        saved,
    ],
    ids=["compile", "export", "vmap", "deepcopy", "save"],
)
def test_every_form_of_it_is_exact_under_autocast(model, convert):
    converted = convert(model.to_torch())
    with torch.autocast("cpu"):
        found = converted(FAR)
    assert found.dtype == torch.float32
    assert_exact(found, model, FAR)


def test_a_pickle_names_only_the_public_class(model):
    stored = pickle.dumps(model.to_torch(), 2)
    assert stored.count(b"gpupca") == stored.count(b"gpupca\nTorchLayer") == 1


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_onnx(model):
    pytest.importorskip("onnxscript")
    runtime = pytest.importorskip("onnxruntime")
    program = torch.onnx.export(
        model.to_torch().eval(), (FAR[:4],), dynamic_shapes=[{0: "rows"}], verbose=False
    )
    session = runtime.InferenceSession(program.model_proto.SerializeToString())
    (found,) = session.run(None, {"x": FAR.numpy()})
    assert found.dtype == np.float32
    assert_exact(torch.from_numpy(found), model, FAR)


def test_bad_input(model):
    with pytest.raises(ValueError, match="X has 1 features"):
        model.to_torch()(FAR[:, :1])
    with pytest.raises(ValueError, match="Z has 5 columns"):
        model.to_torch().inverse_transform(FAR)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # torch's own, after any graph break
def test_an_accumulator_in_a_hook_of_a_compiled_network():
    torch.compiler.reset()
    network = torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
    batches, mask = SPREAD.float().reshape(10, 2, 3, 5), torch.tensor([[1, 1, 0], [1, 1, 1]])
    expected = gpupca.fit(network[:2](batches)[:, mask > 0].flatten(0, 1))
    accumulator, graphs = gpupca.Accumulator(), []

    def hook(module, inputs, output):
        accumulator.update(output, mask)

    network[1].register_forward_hook(hook)
    compiled = torch.compile(network, backend=lambda graph, _: graphs.append(graph) or graph)
    compiled(batches[0]).sum().backward()
    first = len(graphs)
    for batch in batches[1:]:
        compiled(batch).sum().backward()
    assert len(graphs) == first
    assert accumulator.n_samples == 50
    torch.testing.assert_close(accumulator.fit().singular_values, expected.singular_values)

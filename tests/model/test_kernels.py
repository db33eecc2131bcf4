import numpy as np
import pytest
import torch
import torch.nn.functional as F

from sproutlm.model import hardware, logprobs
from sproutlm.model.attention import attend
from sproutlm.model.batch import windows
from sproutlm.model.kernels import dropout, rms_norm, rotate
from tests.parts import SHAPES, flat_gradient, logits, model, needs_compiler, relative_error

BATCH = windows(np.random.default_rng(0).integers(0, 320, (7, 49)), 1 / 336)
TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 5e-2, torch.float16: 1e-2}


def plain_log_probs(built, temperature=1.0):
    scores = built.logits(built(BATCH.tokens)).flatten(0, 1) / temperature
    return -F.cross_entropy(scores, BATCH.targets, reduction="none")


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_chunked_loss_equals_plain_cross_entropy(shape, dtype, monkeypatch):
    monkeypatch.setitem(logprobs.CHUNK_LOGITS, "cpu", 1)
    plain, fast = model(**SHAPES[shape]), model(**SHAPES[shape])
    fast.dtype = dtype
    expected, found = -plain_log_probs(plain).mean(), logprobs.cross_entropy(fast, BATCH)
    (expected * 64).backward()
    (found * 64).backward()
    assert relative_error(found.detach(), expected.detach()) < TOLERANCE[dtype]
    assert relative_error(flat_gradient(fast), flat_gradient(plain)) < TOLERANCE[dtype]


def test_chunked_log_probabilities_carry_any_gradient(monkeypatch):
    monkeypatch.setitem(logprobs.CHUNK_LOGITS, "cpu", 1)
    plain, fast, weights = model(), model(), torch.linspace(-2, 3, 336)
    expected, found = plain_log_probs(plain, 0.7), logprobs.token_log_probs(fast, BATCH, 0.7)
    (expected.sin() * weights).sum().backward()
    (found.sin() * weights).sum().backward()
    torch.testing.assert_close(found, expected)
    assert relative_error(flat_gradient(fast), flat_gradient(plain)) < 1e-5


def test_the_logits_of_the_whole_batch_are_never_made(monkeypatch):
    monkeypatch.setitem(logprobs.CHUNK_LOGITS, "cpu", 1)
    with torch.profiler.profile(record_shapes=True) as profile:
        logprobs.cross_entropy(model(), BATCH).backward()
    rows = [
        shape[0] for event in profile.events() for shape in event.input_shapes if len(shape) == 2 and shape[1] == 320
    ]
    assert max(rows) == 128 < len(BATCH.targets)


def test_columns_that_only_align_the_vocabulary_get_no_probability():
    scores, targets = torch.randn(4, 64), torch.tensor([0, 1, 2, 3])
    found, errors = logprobs._score_chunk(scores.clone(), targets, 50, 1.0)
    torch.testing.assert_close(found, -F.cross_entropy(scores[:, :50], targets, reduction="none"))
    assert not errors[:, 50:].any()


@pytest.mark.parametrize("length", [5, 48, 128, 256, 600])
@pytest.mark.parametrize("kv_heads", [4, 2])
def test_matmul_attention_equals_the_fused_kernel(kv_heads, length):
    torch.manual_seed(0)
    inputs = [torch.randn(2, heads, length, 16).bfloat16().requires_grad_() for heads in (4, kv_heads, kv_heads)]
    expected = F.scaled_dot_product_attention(*(x.double() for x in inputs), is_causal=True, enable_gqa=True)
    found, upstream = attend(*inputs, None, 0.0), torch.randn(expected.shape)
    assert relative_error(found.detach(), expected.detach()) < 1e-2
    gradients = [torch.autograd.grad((output * upstream).sum(), inputs) for output in (found, expected)]
    assert max(map(relative_error, *gradients)) < 2e-2


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("size", [0.0, 1e-3, 1.0, 300.0])
def test_rms_norm_equals_torchs(dtype, size):
    torch.manual_seed(0)
    x, gain = (torch.randn(3, 5, 96) * size).to(dtype).requires_grad_(), torch.randn(96, requires_grad=True)
    found, expected = rms_norm(x, gain, 1e-5), F.rms_norm(x.double(), (96,), gain.double(), 1e-5)
    assert torch.equal(found, rms_norm(x.detach(), gain, 1e-5))
    upstream = torch.randn(x.shape)
    results = [(y.detach(), *torch.autograd.grad((y * upstream).sum(), (x, gain))) for y in (found, expected)]
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).double().norm() <= TOLERANCE[dtype] * theirs.double().norm()


def test_rotating_is_multiplying_by_a_complex_number():
    torch.manual_seed(0)
    x, angles, upstream = torch.randn(2, 5, 3, 8, requires_grad=True), torch.randn(1, 5, 1, 4), torch.randn(2, 5, 3, 8)
    turned = torch.complex(*x.chunk(2, dim=-1)) * (1j * angles).exp()
    expected = torch.cat((turned.real, turned.imag), dim=-1)
    found = rotate(x, angles.cos().tile(2), torch.cat((-angles.sin(), angles.sin()), dim=-1))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, upstream) for y in (found, expected)))


@needs_compiler
def test_the_compiled_model_equals_the_plain_one():
    plain, fast = model(**SHAPES["qwen3"]), model(**SHAPES["qwen3"])
    fast.dtype = torch.bfloat16
    fast.is_compiled = True
    expected, found = -plain_log_probs(plain).mean(), logprobs.cross_entropy(fast, BATCH)
    expected.backward()
    found.backward()
    assert relative_error(found.detach(), expected.detach()) < 1e-2
    assert relative_error(flat_gradient(fast), flat_gradient(plain)) < 5e-2
    assert fast.state_dict().keys() == plain.state_dict().keys()


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=needs_compiler)])
def test_dropout_drops_its_share_evenly_and_keeps_the_mean(compiled):
    torch.manual_seed(0)
    ones = torch.ones(50_001, 7, requires_grad=True)
    dropped = (torch.compile(dropout) if compiled else dropout)(ones, 0.2)
    assert dropped.unique().tolist() == [0, 1.25]
    assert [float((dropped.flatten()[lane::4] == 0).float().mean()) for lane in range(4)] == pytest.approx(
        [0.2] * 4, abs=0.005
    )
    assert torch.equal(torch.autograd.grad(dropped.sum(), ones)[0], dropped)


@pytest.mark.parametrize("shape", SHAPES)
def test_packed_matrices_give_the_plain_logits(shape):
    ids = list(range(10, 50))
    packed = hardware.for_inference(model(**SHAPES[shape]), torch.device("cpu"), "bf16")
    assert relative_error(logits(packed, ids), logits(model(**SHAPES[shape]), ids)) < 3e-2


def test_rope_angles_are_exact_in_a_bf16_model():
    built = hardware.for_inference(model(max_positions=4096), torch.device("cpu"), "bf16")
    torch.testing.assert_close(built.cos[:, 0].double(), torch.arange(4096).double().cos(), atol=2**-8, rtol=0)


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "fp32"), ((7, 5), "fp16"), ((8, 0), "bf16")])
def test_auto_precision_follows_the_gpu(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert hardware.choose_dtype("auto", torch.device("cuda")) == hardware.DTYPES[precision]


@pytest.mark.parametrize(("features", "precision"), [({"avx2": True}, "fp32"), ({"amx_bf16": True}, "bf16")])
def test_auto_precision_follows_the_cpu(monkeypatch, features, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert hardware.choose_dtype("auto", torch.device("cpu")) == hardware.DTYPES[precision]

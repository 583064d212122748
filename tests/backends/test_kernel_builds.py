"""NVRTC builds every kernel for each generation of GPU, and what it makes of them is held."""

import json
import re

import pytest
from cupy_backends.cuda.libs import nvrtc
from emulator.cache import cached

from gpupca.backends.cuda import kernels

FILES = sorted({file for file, _ in kernels.instantiations()})
# The grids count on this many threads fitting in a multiprocessor's 65536 registers.
RESIDENT_THREADS = {
    r"gram_narrow<.*": 512,
    r"gram_blocked<.*, 64>": 384,
    r"gram_blocked<.*, 128>": 512,
    r"project<.*": 384,
}
# A whole lane's share in one instruction.
WIDE_ACCESSES = {
    r"project<float,.*": "ld.global.v4.f32",
    r"project<double,.*": "ld.global.v2.f64",
    r"project<b?float16,.*": "ld.global.v4.u16",
    r"project<unsigned char,.*": "ld.global.v4.u8",
    r"split_digits<.*": "st.global.v4.u32",
}
MATRIX_PRODUCTS = {75: "shfl.sync.idx", 80: "mma.sync.aligned.m8n8k4", 90: "mma.sync.aligned.m16n8"}
# These share their code with one above, so one type of each kernel stands for the rest.
LATER = {86: 80, 89: 80, 100: 90, 120: 90}
STANDING_IN = r"\w+<(float, (float|32|128)(, 4)?|float|[3-5]|[1-9]\d\d)>"
WHOLE = {75: ("gram.cu", "project.cu"), 80: ("gram.cu",), 90: FILES}  # elsewhere, those stand-ins

pytestmark = pytest.mark.skipif(
    nvrtc.getVersion() != (13, 0), reason="registers are held for the test extra's NVRTC"
)


def describe(code, names, options):
    """Each kernel's registers, bytes of local memory, and kinds of PTX instruction."""
    program = nvrtc.createProgram(code, "kernels.cu", [], [])
    for name in names:
        nvrtc.addNameExpression(program, name)
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    log, ptx, facts = nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode(), {}
    for name in names:
        symbol = nvrtc.getLoweredName(program, name)
        usage = rf"properties for {symbol}\n.*?(\d+) bytes stack frame.*?Used (\d+) registers"
        local, registers = map(int, re.search(usage, log, re.S).groups())
        body = ptx.split(f".entry {symbol}(")[1].split(".entry ")[0].replace(".nc.", ".")
        facts[name] = registers, local, sorted(set(re.findall(r"\b[a-z]+(?:\.\w+)+", body)))
    nvrtc.destroyProgram(program)
    return facts


def built(file, architecture):
    names = [name for source, name in kernels.instantiations() if source == file]
    if file not in WHOLE.get(architecture, ()):
        names = [name for name in names if re.fullmatch(STANDING_IN, name)] or names[:1]
    target = f"--gpu-architecture=sm_{architecture}"
    inputs = (
        kernels.source(file),
        names,
        [*kernels.OPTIONS, "-ftz=true", target, "--ptxas-options=-v"],  # CuPy adds -ftz
    )
    path = cached(inputs, ".json", lambda path: path.write_text(json.dumps(describe(*inputs))))
    return json.loads(path.read_text())


def matching(table, name):
    return [value for pattern, value in table.items() if re.fullmatch(pattern, name)]


@pytest.mark.parametrize("architecture", [*MATRIX_PRODUCTS, *LATER])
@pytest.mark.parametrize("file", FILES)
def test_kernels_build_as_intended(file, architecture):
    facts, product = (
        built(file, architecture),
        MATRIX_PRODUCTS[LATER.get(architecture, architecture)],
    )
    assert {name: local for name, (_, local, _) in facts.items() if local} == {}, "bytes spilled"
    for name, (registers, _, instructions) in facts.items():
        for threads in matching(RESIDENT_THREADS, name):
            assert registers * threads <= 65536, name
            assert any(i.startswith(product) for i in instructions), name
        assert set(matching(WIDE_ACCESSES, name)) <= set(instructions), name
        assert not [i for i in instructions if re.match(r"(atom|red)\..*f(32|64)", i)], name
        assert "cvt.ftz.f64.f32" not in instructions, f"{name} flushes subnormal input"


def test_every_rule_applies_to_some_kernel():
    names = [name for _, name in kernels.instantiations()]
    for pattern in (*RESIDENT_THREADS, *WIDE_ACCESSES):
        assert any(re.fullmatch(pattern, name) for name in names), pattern

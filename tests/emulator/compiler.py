"""Build CUDA C++ into a shared library with g++."""

import ctypes
import re
import subprocess
from functools import cache
from pathlib import Path

from .cache import cached

_COMMAND = "g++ -x c++ - -O1 -shared -fPIC -fno-strict-aliasing -fcf-protection=none -w"
_COMMAND += " -fno-exceptions -fno-gnu-unique -fvisibility=hidden -fsanitize=alignment"
_MMA = re.compile(
    r'asm volatile\(\s*"mma\.sync\.aligned\.m(\d+)n8k(\d+)\.row\.col\.f64([^;]*);"(.*?)\);', re.S
)
# x86-64's float64 arithmetic, comparisons and conversions, and an increment that leaves the flags.
_FLOAT64 = re.compile(
    r"^\t(v?((add|sub|mul|div|sqrt|min|max|u?comi|cmp\w+)[sp]d|cvt\w*[sp]d\w*)\t"
    r"|(call|jmp)\t(fma|fmax|fmin|sqrt|frexp|ldexp|rint)\b)",
    re.M,
)
_COUNT = (
    "\tmovq float64_count(%rip), %r11\n\tleaq 1(%r11), %r11\n\tmovq %r11, float64_count(%rip)\n"
)
_ENTRIES = """
EXPORTED const char* signature_{number}() {{ return emulator::signature(&{name}); }}
EXPORTED const char* launch_{number}(unsigned* shape, void** all) {{
    return emulator::launch([](void** passed) {{ emulator::call(&{name}, passed); }}, shape, all);
}}
"""


@cache
def build(code, names, options, counting=False):
    """For each kernel's name: its C++ parameter types, a launcher, and its float64 count's reader.

    That count stays zero unless the build is `counting`.
    """
    if not any(option.startswith("-DMMA_ARCH") for option in options):
        options = (*options, "-DMMA_ARCH=900")
    command = [*_COMMAND.split(), *(o for o in options if o.startswith(("-D", "--std")))]
    text = Path(__file__).with_name("device.hpp").read_text("utf-8") + _translate(code)
    text += "".join(_ENTRIES.format(number=i, name=name) for i, name in enumerate(names))

    def compile_to(path):
        if not counting:
            return _run([*command, "-o", path], text)
        assembly = _run([*command, "-ffixed-r11", "-S", "-o", "-"], text)
        counted = _FLOAT64.sub(lambda found: _COUNT + found[0], assembly)
        return _run(
            [*["assembler" if word == "c++" else word for word in command], "-o", path], counted
        )

    # PyDLL keeps the GIL, so that launches from several threads take turns.
    library = ctypes.PyDLL(
        cached((command, text, counting and _FLOAT64.pattern), ".so", compile_to)
    )
    return {name: _entry(library, number) for number, name in enumerate(names)}


def _run(command, text):
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(f"g++ cannot build the kernels:\n{done.stderr.decode()[:4000]}")
    return done.stdout.decode()


def _entry(library, number):
    describe, launch = library[f"signature_{number}"], library[f"launch_{number}"]
    describe.restype = launch.restype = ctypes.c_char_p
    library.take_float64_count.restype = ctypes.c_long
    types = re.search(r"Types = \{(.*)\}", describe().decode())[1].split(", ")
    return types, launch, library.take_float64_count


def _translate(code):
    """Rewrite the three things that a macro cannot."""
    dynamic = r"extern __shared__ (?:__align__\(\d+\) )?([\w ]+) (\w+)\[\];"
    code = re.sub(dynamic, r"\1* const \2 = (\1*)emulator::dynamic_shared;", code)
    code = re.sub(r"__shared__ ([^;]+);", _static_shared, code)
    return _MMA.sub(_mma, code)


def _static_shared(match):
    names = re.findall(r"(\w+)\s*(?:,|$)", re.sub(r"\[[^]]*\]", "", match[1]))
    spoil = f"emulator::spoil(serial, {', '.join(names)});"
    return f"static {match[1]}; {{ static long serial; {spoil} }}"


def _mma(match):
    m, k, template, constraints = match.groups()
    operands = re.findall(r'"[+=]?d"\s*\(((?:[^()]|\([^()]*\))*)\)', constraints)
    d, a, b, c = (
        [operands[int(number)] for number in re.findall(r"%(\d+)", group)]
        for group in re.findall(r"\{(.*?)\}", template, re.S)
    )
    d, a, b, c = ("{" + ", ".join(group) + "}" for group in ([f"&{x}" for x in d], a, b, c))
    return f"emulator::mma<{m}, {k}>({d}, {{{a}, {b}}}, {c});"

"""Models as firmware has them. What is written is judged by a C++ compiler where there is one."""

import contextlib
import random
import re
import shutil
import subprocess

import pytest

import convlab as cl
from convlab.cli import main
from convlab.formats.containers.c_array import find_array
from convlab.formats.files import decode, encode
from tests.litert import operator_names

MODEL = encode(cl.example("causal"), "model.tflite")
N = len(MODEL)


def elements(spell="0x{:02x}".format, per_row=12, data=MODEL):
    rows = (", ".join(map(spell, data[at : at + per_row])) for at in range(0, len(data), per_row))
    return "\n  " + ",\n  ".join(rows) + "\n"


HEX = elements()
XXD = f"unsigned char m[] = {{{HEX}}};\nunsigned int m_len = {N};\n"
STYLES = {
    "xxd": XXD,
    "windows": "\ufeff// größer\r\n" + XXD.replace("\n", "\r\n"),
    "comments": f'/* not {{0, 1}} " */\n// m[] = {{{HEX.replace(chr(10), "")}}};\n'
    + 'const char* note = "// }";\n'
    + XXD.replace(",\n", ",  // a row, {0x00}\n", 3).replace("0x54", "/* T */ 0x54", 1),
    "aligned": f"#define ALIGNED __attribute__((aligned(4)))\nextern const unsigned char m[{N}];\n"
    f"alignas(8) const unsigned char m[{N}] ALIGNED = {{{elements('0x{:02X}'.format, 16)},}};\n"
    f"const int m_len = {N}u;\nconst int arena_size = 2048, labels[] = {{1, 2, 3}};\n",
    "decimal": f"#define MODEL_SIZE {N}\nstatic const unsigned char m[MODEL_SIZE] =\n"
    f"{{{elements(str, N).strip()}}};\nconst long m_len{{MODEL_SIZE}};",
    "signed": f"const signed char m[] = {{{elements(lambda n: str(n - 256 * (n > 127)))}}};\n"
    "const unsigned m_len = sizeof(m);\n",
    "octal": XXD.replace(HEX, elements("0{:o}".format)),
    "std::array": f"#include <array>\nnamespace {{ constexpr std::array<unsigned char, {N}> m"
    f"{{{{{elements('{:#x}'.format)}}}}}; }}\nconstexpr unsigned m_len = {N:#x};\n",
}
PRINTER = """
#include <cstdio>
#include "{file}"
int main() {{ return sizeof {name} != fwrite(&{name}[0], 1, {name}_len, stdout); }}
"""


def compiled(path, name="m"):
    """The bytes that a program finds in the array, as many as the length variable says."""
    (path.parent / "main.cc").write_text(PRINTER.format(file=path.name, name=name))
    subprocess.run(["c++", "-std=c++17", "main.cc"], cwd=path.parent, check=True)
    return subprocess.check_output([path.parent / "a.out"])


def skeleton(text):
    """The text without the elements of the model."""
    array = find_array(text)
    return text[: array.start] + text[array.end :]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("style", STYLES)
def test_the_repaired_bytes_go_back_into_the_same_text(style, tmp_path):
    text, out = STYLES[style].encode(), tmp_path / "out.cc"
    assert find_array(text).data == MODEL
    repaired = cl.optimize(decode(text, "in.CC"), check=False).graph
    cl.save(repaired, out)
    wanted, written = encode(repaired, "out.tflite"), out.read_bytes()
    assert len(wanted) != N and find_array(written).data == wanted
    assert skeleton(written) == re.sub(b"%d|%#x" % (N, N), b"%d" % len(wanted), skeleton(text))
    assert written.count(b"\r\n") in (0, written.count(b"\n"))
    if shutil.which("c++"):
        assert compiled(out) == wanted


@pytest.mark.parametrize("style", ["xxd", "windows"])
def test_an_unchanged_model_gives_the_same_text(style):
    assert find_array(text := STYLES[style].encode()).holding(MODEL) == text


@pytest.mark.parametrize("suffix", [".c", ".cc", ".h"])
def test_a_new_array_is_named_after_its_file(suffix, tmp_path):
    cl.save(cl.example("causal"), path := tmp_path / f"2-d net{suffix}")
    assert (find_array(path.read_bytes()).name, find_array(path.read_bytes()).data) == (
        "g_2_d_net",
        MODEL,
    )
    if shutil.which("c++"):
        assert compiled(path, "g_2_d_net") == MODEL
        subprocess.run(
            ["cc", "-xc", "-std=c11", "-Werror", "-c", "-", "-o", tmp_path / "c.o"],
            input=f'#include "{path}"',
            text=True,
            check=True,
        )


def test_one_of_two_arrays_is_repaired(tmp_path, capsys):
    source, out = tmp_path / "two.h", tmp_path / "out.h"
    source.write_text(XXD + XXD.replace(" m", " second"))
    assert main(["explain", str(source)]) == 2
    assert "['m', 'second']; pick one with `--function`" in capsys.readouterr().err
    assert main(["optimize", str(source), "--function=second", "-o", str(out)]) == 0
    assert out.read_text().startswith(XXD)
    repaired = operator_names(find_array(out.read_bytes(), "second").data)
    assert "SPACE_TO_BATCH_ND" in set(operator_names(MODEL)) - set(repaired)


def test_lengths_that_are_stale_or_stated_elsewhere():
    with pytest.warns(cl.ConvlabWarning, match=f"m has {N} bytes, but the file states 77"):
        array = find_array(XXD.replace(f"= {N};", "= 77;").encode())
    assert array.holding(MODEL) == XXD.encode()
    with pytest.warns(cl.ConvlabWarning, match=f"now has 3 bytes.*states its length as {N}"):
        find_array(XXD.partition("unsigned int")[0].encode()).holding(b"abc")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XXD[:900], "the array m has no end"),
        (
            XXD.replace(HEX, elements(data=MODEL[:400])).replace(str(N), "400"),
            "truncated or damaged",
        ),
        (XXD.replace(",\n", ",\n  ...\n", 1), "line 4: expected a byte of m, found '... 0x"),
        (XXD.replace(",\n", ", 256,\n", 1), "line 2: expected a byte of m, found '256'"),
        (XXD.replace(",\n", ",,\n", 1), "line 2: expected a byte of m, found ''"),
        (XXD.replace(",\n", "\n", 1), "expected a byte of m"),
        (XXD + XXD, "pick one"),
        ("extern const unsigned char m[];\nextern const int m_len;", "open the .cc or .c file"),
        ("const float weights[] = {0.5, 1, 2, 3, 4, 5, 6, 7};", "TFL3 at bytes 4 to 7; found none"),
        (XXD.encode("utf-16").decode("latin-1"), "save it as UTF-8"),
        *((opening * 50_000, "found none") for opening in ("/*", "{1", '"\\', "{ ", "extern ")),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_read(text, message):
    with pytest.raises(cl.ConvlabError, match=re.escape(message)):
        decode(text.encode("latin-1"), "model.cc")


@pytest.mark.filterwarnings("ignore::convlab.ConvlabWarning")
def test_mutated_text_loads_or_is_refused():
    rng, loaded = random.Random(0), 0
    for style in rng.choices(list(STYLES.values()), k=200):
        at = rng.choice([rng.randrange(200), len(style) - rng.randrange(1, 90)])
        text = style[:at] + rng.choice([*'{};"/*[]=,-09x\n', ""]) + style[at + rng.randrange(3) :]
        with contextlib.suppress(cl.ConvlabError):
            assert encode(decode(text.encode(), "a.cc"), "b.cc")
            loaded += 1
    assert 0 < loaded < 200

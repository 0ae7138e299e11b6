import dataclasses
import re

import numpy as np
import pytest

from bundle.models import COMPILERS, SPEC, build_and_run, export, random_graph
from front_end.signals import make_spec, voice
from stapes_core.errors import StapesError
from stapes_firmware import classifier
from stapes_firmware.front_end.sources import array_definition
from stapes_firmware.library import library_sources
from stapes_firmware.toolchain import clang, write_sources

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
CLANG = COMPILERS["clang"]


def library_files(folder):
    return sorted(file.name for file in folder.glob("stapes_*.c"))


@pytest.mark.parametrize("flags", [[], ["-O2", *STRICT]], ids=["plain", "strict"])
def test_the_known_answer_test_passes(folder, cc, flags):
    done = build_and_run(folder / "c", [*cc, *flags])
    assert (done.returncode, done.stdout[:4]) == (0, b"PASS")


@pytest.mark.parametrize("position", [0, 1, 2, -1])
def test_the_known_answer_test_sees_one_weight_off_by_one(folder, position):
    graph = random_graph()
    op = graph.ops[position]
    weights = op.inputs[1].data.copy()
    weights.flat[weights.size // 2] ^= 1
    inputs = (op.inputs[0], dataclasses.replace(op.inputs[1], data=weights), op.inputs[2])
    ops = tuple(dataclasses.replace(op, inputs=inputs) if o is op else o for o in graph.ops)
    write_sources(library_sources(SPEC, dataclasses.replace(graph, ops=ops)), folder / "c")
    done = build_and_run(folder / "c", CLANG)
    assert (done.returncode, done.stdout[:4]) == (1, b"FAIL")


def test_the_known_answer_test_sees_another_front_end(folder):
    other = SPEC.model_copy(update={"sample_rate_hz": 16000})
    write_sources(library_sources(other, random_graph()), folder / "c")
    assert b"front end" in build_and_run(folder / "c", CLANG).stdout


def test_labels_stay_text(tmp_path, cc):
    labels = [
        *('"; int x = "', "*/ /*", "??/", "end\\", "two\nlines\r", "%s%n", "{{ 7 * 7 }}", "```"),
        *("é1a", "نعم", "七", "🙂", "stapes_model", ""),
    ]
    folder = export(tmp_path, random_graph(labels=len(labels)), labels) / "c"
    (folder / "main.c").write_text("""
        #include <stdio.h>
        #include "stapes_labels.h"
        int main(void) {
            for (int i = 0; i < STAPES_MODEL_LABEL_COUNT; i++) printf("%s|", stapes_labels[i]);
        }\n""")
    done = build_and_run(folder, [*cc, *STRICT], ["main.c", "stapes_labels.c"])
    assert done.stdout.decode().split("|")[:-1] == labels


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_readmes_example_names_the_label(folder, language):
    clip = voice(np.random.default_rng(5), SPEC.clip_samples, 500)
    example = re.search(r"```c\n(.*?)```", (folder / "README.md").read_text("utf-8"), re.DOTALL)[1]
    main = "main.c" if language == "c" else "main.cpp"
    (folder / "c" / main).write_text(f"""{example}{array_definition("clip", clip)}
        #include <stdio.h>
        int main(void) {{
            const char *label = NULL;
            start_clip();
            for (const int16_t *pcm = clip; !label; pcm += 100) label = on_samples(pcm, 100);
            printf("%s", label);
        }}\n""")
    command = [*CLANG, "-Wall", "-Wextra", "-Werror", "-fno-exceptions"]
    done = build_and_run(folder / "c", command, [main, *library_files(folder / "c")])
    best = classifier.logits(SPEC, random_graph(), clip[None]).argmax()
    assert done.stdout.decode() == ("low", "mid", "high")[best]


def test_two_models_link_together_and_keep_their_contract(tmp_path):
    specs = {
        "wake": make_spec(clip_samples=3001, fft_size=128, hop_samples=300, normalization="none"),
        "stapes_2": make_spec(clip_samples=3001, fft_size=1024, normalization="band_mean"),
    }
    clip = voice(np.random.default_rng(1), 3100, 2000)
    head, body, expected = array_definition("clip", clip), "", b""
    for prefix, spec in specs.items():
        graph = random_graph(spec)
        write_sources(library_sources(spec, graph, prefix), tmp_path)
        expected += 4 * classifier.logits(spec, graph, clip[None, :3001]).tobytes()
        head = f'#include "{prefix}_model.h"\n{head}'
        body += f"""
            static {prefix}_model_t {prefix};
            for (int again = 0; again < 2; again++) {{
                {prefix}_model_reset(&{prefix});
                if ({prefix}_model_push(&{prefix}, NULL, 0) != 0) return 1;
                if ({prefix}_model_push(&{prefix}, clip, 3000) != 3000) return 2;
                if ({prefix}_model_classify(&{prefix})) return 3;
                if ({prefix}_model_push(&{prefix}, clip + 3000, 100) != 1) return 4;
                fwrite({prefix}_model_classify(&{prefix}), 1, 3, stdout);
                if ({prefix}_model_push(&{prefix}, clip, 100) != 0) return 5;
                fwrite({prefix}_model_classify(&{prefix}), 1, 3, stdout);
            }}"""
    (tmp_path / "main.c").write_text(f"#include <stdio.h>\n{head}int main(void) {{{body}}}\n")
    done = build_and_run(tmp_path, [*CLANG, *STRICT])
    assert (done.returncode, done.stdout) == (0, expected)


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m4", "cortex-m33"])
def test_it_compiles_without_warnings_for_cortex_m(folder, cpu):
    files = sorted(file.name for file in (folder / "c").glob("stapes_*.[cS]"))
    target = ["--target=arm-none-eabi", f"-mcpu={cpu}", "-ffreestanding"]
    clang(*target, *STRICT, "-c", *files, cwd=folder / "c")
    assert len([*(folder / "c").glob("*.o")]) == len(files)


def test_a_network_of_another_shape_is_refused():
    with pytest.raises(StapesError, match="49 frames of 32 bands"):
        library_sources(make_spec(), random_graph())
